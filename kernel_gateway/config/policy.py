"""The `[policy]` table."""

from typing import Literal

from pydantic import Field

from kernel_gateway.config.section import Section


class Policy(Section):
    allow: tuple[str, ...] = ("*",)
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    validation: Literal["warn", "strict"] = "warn"
    max_calls_per_cell: int = Field(strict=True, default=10_000, ge=0)
