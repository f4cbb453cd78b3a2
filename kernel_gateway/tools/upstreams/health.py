"""What can be said of a server, and of a call that it did not answer."""

from dataclasses import dataclass
from typing import Literal

from kernel_gateway.errors import CallError


@dataclass(frozen=True)
class Health:
    """Whether a server can be called, and if not, why.

    A server that is down is tried again; one that is off is not. `reason` has no secrets and no full stop.
    """

    state: Literal["starting", "ready", "down", "off"]
    reason: str = ""


class UnsentError(CallError):
    """The request never left the gateway."""


class UnknownOutcomeError(CallError):
    """The request may have reached the server, and may have had its effect."""
