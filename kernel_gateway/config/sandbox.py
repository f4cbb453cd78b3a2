"""The `[sandbox]` table."""

from typing import Literal

from pydantic import Field

from kernel_gateway.config.section import Section


class Sandbox(Section):
    preload: tuple[str, ...] = ()
    tier: Literal["auto", "namespaces", "landlock"] = "auto"
    max_landlock_abi: int | None = Field(strict=True, default=None, ge=1)
