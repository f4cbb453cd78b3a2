"""The settings that a session ran under, for other processes: they may have another config file, or none."""

from typing import Any

from msgspec import Struct

from kernel_gateway.config.pii import NOT_PERSONAL, Pii
from kernel_gateway.config.settings import Limits, Settings
from kernel_gateway.errors import JournalError
from kernel_gateway.journal.journal import Journal

_NOTE = "terms"


class RecordedSettings(Struct, frozen=True):
    """The settings of a session's last cell. `masking` is the last `[pii]` table that was not off."""

    retention_days: float = 0
    is_masked: bool = True
    masking: dict[str, Any] | None = None

    def pii(self, fallback: Pii) -> Pii:
        """Returns the recorded `[pii]` settings, or `fallback` if the session has never masked."""
        try:
            return fallback if self.masking is None else Pii.model_validate(self.masking)
        except ValueError:
            raise JournalError(
                "The session was masked by [pii] settings that this version lacks. Upgrade it."
            ) from None


def of(journal: Journal) -> RecordedSettings:
    """Returns the settings that a journal's session last ran under."""
    return journal.note(_NOTE, RecordedSettings) or RecordedSettings()


def days_to_keep(configured: float | None, recorded: float) -> float:
    """Returns how long a session is kept. A process that was given no time must not cut a longer one short."""
    return configured or max(recorded, Limits().retention_days)


def record(journal: Journal, settings: Settings, *, has_config_file: bool) -> None:
    """Notes the settings that a session now runs under.

    A command that was given no config file only adds to the masking, since the session's own gateway may have one.
    """
    before, is_masked = of(journal), settings.pii.mode != "off"
    masking = settings.pii.model_dump(mode="json", exclude_defaults=True) if is_masked else before.masking
    if not has_config_file and before.masking and is_masked:
        masking = _beyond_defaults(before.masking) | (masking or {})
    days = days_to_keep(settings.limits.given_retention_days, before.retention_days)
    journal.set_note(_NOTE, RecordedSettings(days, is_masked, masking))


def _beyond_defaults(masking: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings of a `[pii]` table that mask more than the defaults do."""
    stricter = {key: masking[key] for key in ("mode", "patterns", "reveal_to") if key in masking}
    return stricter | {
        "fields": {name: kind for name, kind in masking.get("fields", {}).items() if kind != NOT_PERSONAL}
    }
