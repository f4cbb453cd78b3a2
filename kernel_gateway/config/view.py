"""The `[view]` table."""

from typing import Literal

from pydantic import Field, StrictBool

from kernel_gateway.config.pii import Pii
from kernel_gateway.config.tables import Section

Ability = Literal["reveal", "downloads", "uploads"]


class ViewSettings(Section):
    """The `[view]` table: whether a client with MCP Apps shows cells, and what a person can do there."""

    enabled: StrictBool = True
    reveal: StrictBool | Literal["auto"] = "auto"
    downloads: StrictBool | Literal["auto"] = "auto"
    uploads: StrictBool | Literal["auto"] = "auto"
    file_mb: int = Field(strict=True, default=10, ge=1, le=40)

    def allows(self, ability: Ability, pii: Pii) -> bool:
        """Tells whether the view may do something that moves real values. "auto" allows it unless they are sealed."""
        return getattr(self, ability) is True or (getattr(self, ability) == "auto" and pii.mode != "sealed")
