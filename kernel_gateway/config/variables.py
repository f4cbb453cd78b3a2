"""`${NAME}` in a server's settings, so that secrets can stay out of the file."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from kernel_gateway.config.secrets import is_secret, is_secret_name
from kernel_gateway.config.servers import Listed, Server
from kernel_gateway.errors import ConfigError

_REFERENCE = re.compile(
    r"\$\{(?:(?P<source>input|config|command):(?P<key>[^{}]+)"
    r"|(?P<env>env:)?(?P<name>[A-Za-z_]\w*|/)(?::-(?P<default>[^}]*))?)\}"
)
_NO_CREDENTIAL = ("", "bearer", "basic", "token")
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
    """Returns the values of the variables that a server uses and whose names say that they are credentials."""
    found = ((it["key"] or it["name"], _value(_place(server), it)) for it in _references(server))
    return {value for name, value in found if value and is_secret_name(name) and is_secret(name, value)}


def expand_path(server: Server, path: str) -> str:
    """Expands a path in a server's settings, relative to its workspace.

    Raises ConfigError if a variable has no value.
    """
    place = _place(server)
    return str(place.workspace / os.path.expanduser(_REFERENCE.sub(partial(_value, place), path)))


def expand_text(text: str) -> str:
    """Expands the variables in a setting that is not a server's. Raises ConfigError if one has no value."""
    return _REFERENCE.sub(partial(_value, _place(None)), text)


def _place(server: Server | None) -> Listed:
    return server if isinstance(server, Listed) else Listed.model_construct(workspace=Path.cwd())


def _references(server: Server) -> Iterator[re.Match[str]]:
    for text in (server.command, *server.args, *server.env.values(), server.url, *server.headers.values()):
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
    if not reference["env"] and name in (predefined := _predefined(place.workspace)):
        return predefined[name]
    value = os.environ.get(name, "")
    if value.strip():
        return value
    if reference["default"] is None:
        raise ConfigError(f"the environment variable {name} is {'empty' if name in os.environ else 'not set'}")
    return reference["default"]


def _predefined(workspace: Path) -> dict[str, str]:
    return {
        **dict.fromkeys(("workspaceFolder", "workspaceRoot"), str(workspace)),
        **dict.fromkeys(("pathSeparator", "/"), os.sep),
        "workspaceFolderBasename": workspace.name,
        "userHome": os.path.expanduser("~"),
    }


def _input(place: Listed, reference: re.Match[str]) -> str:
    if reference["source"] != "input":
        raise ConfigError(f"only VS Code can resolve {reference[0]}; use an environment variable in its place")
    variable = "KERNEL_GATEWAY_INPUT_" + re.sub(r"\W", "_", reference["key"]).upper()
    if value := os.environ.get(variable) or place.inputs.get(reference["key"]):
        return value
    raise ConfigError(f"{reference[0]} has no value; give it one in the environment variable {variable}")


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
