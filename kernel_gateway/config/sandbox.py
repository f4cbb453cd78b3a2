"""The `[sandbox]` table."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from kernel_gateway.config.destinations import Destination
from kernel_gateway.config.section import Section


def _check_rule(text: str) -> str:
    try:
        return str(Destination.parse_rule(text))
    except ValueError:
        raise ValueError(f'{text!r} is not "host", "*.host", "host:port" or "*" (write no scheme or path)') from None


_Path = Annotated[str, Field(pattern=r"^[^\x00]+$")]


class Mount(Section):
    source: _Path
    target: _Path | None = None
    writable: bool = Field(strict=True, default=False)


class Sandbox(Section):
    preload: tuple[str, ...] = ()
    mounts: tuple[Mount, ...] = ()
    network: tuple[Annotated[str, AfterValidator(_check_rule)], ...] = ()
    tier: Literal["auto", "namespaces", "landlock"] = "auto"
    max_landlock_abi: int | None = Field(strict=True, default=None, ge=1)
