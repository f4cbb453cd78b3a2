"""What an install has to tell."""

from collections.abc import Sequence
from dataclasses import dataclass, field

_MAX_LISTED = 12


@dataclass
class Report:
    """What an install did. `installed` is for the audit log, and `notices` are for the model."""

    installed: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def add(self, pins: Sequence[str], first: Sequence[str] = ()) -> None:
        """Records installed packages, and adds a notice. A long list is cut, so those named in `first` lead it."""
        if pins:
            self.installed += pins
            shown = sorted(pins, key=lambda pin: pin.partition("==")[0] not in first)[:_MAX_LISTED]
            more = f" and {len(pins) - len(shown)} more" if len(pins) > len(shown) else ""
            self.notices.append(f"Installed {', '.join(shown)}{more}.")
