"""One upstream server's settings."""

from typing import Literal

from pydantic import Field

from kernel_gateway.config.section import Seconds, Section


class Server(Section):
    command: str = Field(min_length=1)
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    type: Literal["stdio"] = "stdio"
    timeout: Seconds | None = None
    disabled: bool = False
