"""The settings that a session ran under, for other processes: they may have another config file, or none."""

from typing import Any

from msgspec import Struct

from kernel_gateway.config.pii import Pii
from kernel_gateway.config.settings import Limits, Settings
from kernel_gateway.errors import JournalError
from kernel_gateway.journal.journal import Journal

_NOTE = "terms"


class Terms(Struct, frozen=True):
    """Those of its last cell. `masking` is the last `[pii]` table that was not off."""

    retention_days: float = 0
    is_masked: bool = True
    masking: dict[str, Any] | None = None

    def kept_for(self, days: float) -> float:
        """Under that `retention_days`. A command that was given no config file must not cut a longer time short."""
        return max(days, self.retention_days) if days == Limits().retention_days else days

    def pii(self, fallback: Pii) -> Pii:
        try:
            return fallback if self.masking is None else Pii.model_validate(self.masking)
        except ValueError:
            raise JournalError(
                "The session was masked by [pii] settings that this version lacks. Upgrade it."
            ) from None


def of(journal: Journal) -> Terms:
    return journal.note(_NOTE, Terms) or Terms()


def record(journal: Journal, settings: Settings) -> None:
    """Defaults replace nothing, since a command may simply have been given no config file."""
    before, is_masked = of(journal), settings.pii.mode != "off"
    masking = settings.pii.model_dump(mode="json", exclude_defaults=True) if is_masked else None
    if not masking and before.masking is not None:
        masking = before.masking
    journal.set_note(_NOTE, Terms(before.kept_for(settings.limits.retention_days), is_masked, masking))
