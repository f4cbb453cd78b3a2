"""The settings with which one remote caller reaches a `per_caller` server. They hold no credential but its own."""

import hashlib
from itertools import pairwise
from pathlib import Path

from kernel_gateway.config.http import Http
from kernel_gateway.config.oauth import OAuth
from kernel_gateway.config.secrets import names_credential, secrets_of
from kernel_gateway.config.servers import Account, Listed, Server
from kernel_gateway.config.settings import Settings
from kernel_gateway.config.shared_paths import unlisted_shared_path
from kernel_gateway.config.variables import expand, named_secrets, variables_in
from kernel_gateway.errors import ConfigError

_OWN_HOME = "${callerHome}"


def account_of(http: Http, caller: str, server: str) -> Account | None:
    """Returns a caller's credentials for a server. Only the entry under its own name can have them."""
    return entry.servers.get(server) if (entry := http.callers.get(caller)) else None


def account_folder(state_dir: Path, caller: str) -> Path:
    """Returns the folder of a caller's logins and homes. It is named by a digest: a JWT's subject can be any text."""
    return state_dir / "accounts" / _digest(caller)


def home_folder(state_dir: Path, caller: str, server: str) -> Path:
    """Returns the home folder of a caller's own process of a local server."""
    return account_folder(state_dir, caller) / f"home-{_digest(server)}"


def signs_in(server: Server) -> bool:
    """Tells whether a person can sign in to a server, and so needs no entry for it."""
    return server.url is not None and server.oauth.needs_login


def settings_for(caller: str, name: str, server: Server, http: Http, state_dir: Path) -> Server:
    """Returns a server's settings without its own credentials, and with those of a caller's entry.

    Variables are not yet expanded. Raises ConfigError, which quotes no value, if the caller cannot connect.
    """
    account, key = account_of(http, caller, name), _key(server)
    table = f"[http.callers.{_quoted(caller)}.servers.{_quoted(name)}]"
    if account is None and not signs_in(server):
        raise ConfigError(
            f"each caller needs an account of its own for it, and this one has none. The gateway's operator can give "
            f"it one, as `{key}` in the table {table} of the gateway's config"
        )
    bare = _without_credentials(server)
    if secrets_of(expand(bare.model_copy(update={"oauth": OAuth()}))) or named_secrets(bare) or _names_key_file(bare):
        raise ConfigError(
            f"it has a credential in its {'url' if server.url else 'args'}, which every caller would share. The "
            f"gateway's operator must move that to each caller's `{key}`"
        )
    own = _values(server, account)
    shared = {each: value for each, value in _values(server, server).items() if each not in own}
    shared = {each: value for each, value in shared.items() if not _is_credential(bare, each, value)}
    personal = {each for entry in http.callers.values() for each in _values(server, entry.servers.get(name))}
    if doubtful := sorted(personal & shared.keys()):
        raise ConfigError(
            f"another caller has its own {', '.join(doubtful)}, so the server's may be a credential. The gateway's "
            f"operator must set it in {table} too, or take it out of the server's `{key}`"
        )
    home = home_folder(state_dir, caller, name) if server.command else None
    cwd = server.cwd or (_OWN_HOME if home else None)
    common = bare.model_copy(update={key: shared, "home": home, "cwd": cwd})
    if home and (setting := unlisted_shared_path(common)):
        raise ConfigError(
            f"its {setting} names a path that every caller's process could write, so they would share the data there. "
            f"The gateway's operator must put that path in {_OWN_HOME}, or list it in the server's `shared_paths`"
        )
    return common.model_copy(update={key: shared | own})


def own_part(caller: str, name: str, server: Server, http: Http, state_dir: Path) -> Server:
    """Returns a server's settings with only a caller's own variables or headers, to find its credentials in.

    It checks nothing, so it must never be connected with. Unlike `settings_for`, it reads no other caller's entry.
    """
    own = _values(server, account_of(http, caller, name))
    home = home_folder(state_dir, caller, name) if server.command else None
    return _without_credentials(server).model_copy(update={_key(server): own, "home": home})


def withheld_from_callers(server: Server) -> list[str]:
    """Returns the names of the settings in a server's own entry that remote callers do not get."""
    bare = _without_credentials(server)
    names = [name for name, value in _values(server, server).items() if _is_credential(bare, name, value)]
    others = {"envFile": server.env_file, "inheritEnv": server.inherit_env, "oauth": not server.oauth.needs_login}
    return names + [name for name, is_set in others.items() if is_set]


def check_accounts(settings: Settings) -> None:
    """Raises ConfigError for an account that would not be used, since its caller might act as somebody else."""
    for caller, entry in settings.http.callers.items():
        for name, account in entry.servers.items():
            where = f"http.callers.{_quoted(caller)}.servers.{_quoted(name)}"
            if (server := settings.servers.get(name)) is None:
                raise ConfigError(f"{where}: there is no such server. There are: {', '.join(settings.servers)}")
            if not server.per_caller:
                raise ConfigError(f"{where}: that server is shared by all callers. Set its per_caller = true.")
            if account.env if server.url else account.headers:
                kind = "url" if server.url else "command"
                raise ConfigError(f"{where}: a server with a {kind} takes only `{_key(server)}`.")


def check_caller(http: Http, caller: str) -> None:
    """Raises ConfigError if nobody can call by a name."""
    if not http.can_call(caller):
        raise ConfigError(f"There is no caller '{caller}'. There are: {', '.join(http.caller_names)}.")


def _key(server: Server) -> str:
    return "headers" if server.url else "env"


def _values(server: Server, table: Server | Account | None) -> dict[str, str]:
    """Returns the headers or the variables in a table, whichever a server takes. A header's case means nothing."""
    if table is None:
        return {}
    return {name.strip().lower(): value for name, value in table.headers.items()} if server.url else table.env


def _without_credentials(server: Server) -> Listed:
    """Returns a server's settings with no variables or headers, and no grant of the gateway's own."""
    listed = server if isinstance(server, Listed) else Listed.model_construct(**dict(server), workspace=Path.cwd())
    oauth = server.oauth if server.oauth.needs_login else OAuth()
    return listed.model_copy(update={"env": {}, "headers": {}, "env_file": None, "inherit_env": (), "oauth": oauth})


def _is_credential(bare: Server, name: str, value: str) -> bool:
    if _is_in_own_home(value):
        return False
    if any(map(names_credential, (name, *variables_in(value)))):  # before expanding, since it need not be set
        return True
    alone = bare.model_copy(update={_key(bare): {name: value}, "oauth": OAuth()})
    return bool(secrets_of(expand(alone)) or named_secrets(alone))


def _names_key_file(server: Server) -> bool:
    """Tells whether an argument gives the path of a credential, as `--token-file /etc/token` does."""
    words = [word for argument in server.args for word in argument.split("=", 1)]
    return any(
        flag.startswith("-") and names_credential(flag) and any(mark in value for mark in "/\\.")
        for flag, value in pairwise(words)
        if not _is_in_own_home(value)
    )


def _is_in_own_home(value: str) -> bool:
    """Tells whether a value is a path in the caller's home folder, and so another file for each caller."""
    rest = value.removeprefix(_OWN_HOME)
    return rest != value and ".." not in rest and "$" not in rest


def _quoted(key: str) -> str:
    """Returns a name as a key in TOML."""
    return key if key.isascii() and key.replace("-", "_").isidentifier() else f'"{key}"'


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]
