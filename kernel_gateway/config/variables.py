"""`${NAME}` in a server's settings, so that secrets can stay out of the file."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from kernel_gateway.config.environment import inherited_secrets
from kernel_gateway.config.secrets import is_secret, is_secret_name
from kernel_gateway.config.servers import Listed, Server
from kernel_gateway.errors import ConfigError

_REFERENCE = re.compile(
    r"\$\{(?:(?P<source>(?:input|config|command|workspaceFolder):|user_config\.|\{ *inputs\.)(?P<key>[^{}]+)"
    r"|(?P<env>env:)?(?P<name>[A-Za-z_]\w*|/)(?::-(?P<default>[^}]*))?)\}"
)
_PROJECT_NAMES = ("workspaceFolder", "workspaceRoot", "workspaceFolderBasename", "CLAUDE_PROJECT_DIR")
_NO_CREDENTIAL = ("", "bearer", "basic", "token")
_HOW_TO_PASS = " (if the client has it, name it in `env_vars` or `env` of the gateway's entry, as `setup` does)"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def expand(server: Server) -> Server:
    """Returns a server's settings with their variables expanded, ready to connect with.

    Raises ConfigError, which quotes no value, if the server has to stay off.
    """
    place = _place(server)
    if place.problem:
        raise ConfigError(place.problem)
    _require_values(place, server)
    text = partial(_REFERENCE.sub, partial(_value, place))
    env = _read_env_file(expand_path(server, server.env_file)) if server.env_file else {}
    env |= {name: text(value) for name, value in server.env.items()}
    oauth = {name: text(value) for name, value in server.oauth if isinstance(value, str)}
    return server.model_copy(
        update={
            "command": server.command and os.path.expanduser(text(server.command)),
            "args": tuple(map(text, server.args)),
            "env": {name: value for name, value in env.items() if value or not is_secret_name(name)},
            "cwd": expand_path(server, server.cwd) if server.cwd else None,
            "url": server.url and text(server.url).strip(),
            "headers": _checked({name.strip(): text(value).strip() for name, value in server.headers.items()}),
            "oauth": server.oauth.model_copy(update=oauth),
        }
    )


def named_secrets(server: Server) -> set[str]:
    """Returns the values of the variables that a server uses and that are credentials."""
    found = ((it["key"] or it["name"], _value(_place(server), it)) for it in _references(server))
    named = {value for name, value in found if value and is_secret_name(name) and is_secret(name, value)}
    return named | inherited_secrets(server)


def variables_of(server: Server) -> set[str]:
    """Returns the names of the environment variables that a server's settings refer to."""
    return variables_in(" ".join(reference[0] for reference in _all_references(server)))


def variables_in(text: str) -> set[str]:
    """Returns the names of the environment variables that a text refers to."""
    own = _predefined(Path(), None)
    return {it["name"] for it in _REFERENCE.finditer(text) if it["name"] and (it["env"] or it["name"] not in own)}


def inputs_of(server: Server) -> dict[str, str]:
    """Returns the references that only a client can resolve, by the variable that can give each its value."""
    return {_input_variable(it): it[0] for it in _all_references(server) if it["source"]}


def awaits_input(server: Server) -> bool:
    """Tells whether a server needs an input that its client would ask for, while another program runs the gateway."""
    return any(os.environ.get(variable) == reference for variable, reference in inputs_of(server).items())


def uses_project(server: Server) -> bool:
    """Tells whether a server's settings depend on which project is open."""
    is_relative = any(
        not (os.path.isabs(it) or it.startswith(("~", "$"))) for it in (server.cwd, server.env_file) if it
    )
    return is_relative or any(it["name"] in _PROJECT_NAMES for it in _all_references(server))


def expand_path(server: Server, path: str) -> str:
    """Expands a path in a server's settings, relative to its folder.

    Raises ConfigError if a variable has no value.
    """
    place = _place(server)
    return str(
        (place.folder or place.workspace or Path.cwd())
        / os.path.expanduser(_REFERENCE.sub(partial(_value, place), path))
    )


def expand_text(text: str) -> str:
    """Expands the variables in a setting that is not a server's. Raises ConfigError if one has no value."""
    return _REFERENCE.sub(partial(_value, _place(None)), text)


def _place(server: Server | None) -> Listed:
    return server if isinstance(server, Listed) else Listed.model_construct(workspace=Path.cwd())


def _references(server: Server) -> Iterator[re.Match[str]]:
    for text in (server.command, *server.args, *server.env.values(), server.url, *server.headers.values()):
        yield from _REFERENCE.finditer(text or "")


def _all_references(server: Server) -> Iterator[re.Match[str]]:
    yield from _references(server)
    for text in (server.cwd, server.env_file, *(value for _, value in server.oauth if isinstance(value, str))):
        yield from _REFERENCE.finditer(text or "")


def _require_values(place: Listed, server: Server) -> None:
    """Raises ConfigError if any variable has no value. It names them all, so that one restart is enough."""
    problems: dict[str, None] = {}
    for reference in _references(server):
        try:
            _value(place, reference)
        except ConfigError as error:
            problems[str(error)] = None
    if problems:
        raise ConfigError("; ".join(problems))


def _value(place: Listed, reference: re.Match[str]) -> str:
    if reference["source"]:
        return _input(place, reference)
    name = reference["name"]
    if not reference["env"] and name in (predefined := _predefined(place.workspace or Path(), place.home)):
        if place.workspace or name not in _PROJECT_NAMES:
            return predefined[name]
        if reference["default"] is None:
            raise ConfigError(
                f"{reference[0]} means the open project, and none is known; start the gateway in the project's folder, "
                "or name that in the environment variable KERNEL_GATEWAY_PROJECT"
            )
    value = os.environ.get(name, "")
    if value.strip() and value != f"${name}":  # Gemini CLI passes on the reference itself if it has no value
        return value
    if reference["default"] is None:
        advice = "" if name in os.environ or not place.imported else _HOW_TO_PASS
        raise ConfigError(f"the environment variable {name} is {'empty' if name in os.environ else 'not set'}{advice}")
    return reference["default"]


def _predefined(workspace: Path, home: Path | None) -> dict[str, str]:
    return {
        **dict.fromkeys(("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"), str(workspace)),
        **dict.fromkeys(("pathSeparator", "/"), os.sep),
        "workspaceFolderBasename": workspace.name,
        "userHome": os.path.expanduser("~"),
        "callerHome": str(home or os.path.expanduser("~")),
    }


def _input(place: Listed, reference: re.Match[str]) -> str:
    if reference["source"] not in ("input:", "user_config."):
        client = "Continue" if "inputs" in reference["source"] else "VS Code"
        raise ConfigError(f"only {client} can resolve {reference[0]}; use an environment variable in its place")
    variable = _input_variable(reference)
    if (value := os.environ.get(variable) or place.inputs.get(reference["key"])) and value != reference[0]:
        return value
    raise ConfigError(f"{reference[0]} has no value; give it one in the environment variable {variable}")


def _input_variable(reference: re.Match[str]) -> str:
    return "KERNEL_GATEWAY_INPUT_" + re.sub(r"\W", "_", reference["key"]).upper()


def _read_env_file(path: str) -> dict[str, str]:
    from dotenv import dotenv_values

    try:
        with open(path, encoding="utf-8-sig") as file:
            values = dotenv_values(stream=file, interpolate=False)
    except OSError as error:
        raise ConfigError(f"its envFile {path} cannot be read ({error.strerror})") from None
    except UnicodeDecodeError:
        raise ConfigError(f"its envFile {path} is not UTF-8") from None
    return {name: value for name, value in values.items() if value is not None}


def _checked(headers: dict[str, str]) -> dict[str, str]:
    """Returns the headers, without any whose credential is empty.

    Raises ConfigError for one that HTTP does not allow, since the HTTP library's own error would quote the value.
    """
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ConfigError("one of its headers has a name that HTTP does not allow")
        if not (value.isascii() and value.isprintable()):
            raise ConfigError(f"its header {name} has a line break or a character outside ASCII")
    return {
        name: value for name, value in headers.items() if not (is_secret_name(name) and value.lower() in _NO_CREDENTIAL)
    }
