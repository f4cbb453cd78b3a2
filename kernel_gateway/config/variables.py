"""`${NAME}` in a server's settings, so that secrets can stay out of the file."""

import os
import re

from kernel_gateway.config.servers import Server
from kernel_gateway.errors import ConfigError

_REFERENCE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")


def expand(server: Server) -> Server:
    return server.model_copy(
        update={
            "command": os.path.expanduser(_expand(server.command)),
            "args": tuple(map(_expand, server.args)),
            "env": {name: _expand(value) for name, value in server.env.items()},
            "cwd": server.cwd and os.path.expanduser(_expand(server.cwd)),
        }
    )


def _expand(text: str) -> str:
    return _REFERENCE.sub(_value, text)


def _value(reference: re.Match[str]) -> str:
    name, default = reference.groups()
    value: str | None = os.environ.get(name) or default
    if value is None:
        raise ConfigError(f"the environment variable {name} is not set")
    return value
