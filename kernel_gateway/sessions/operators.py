"""What sessions know of the operators: the people at the control socket, who approve calls and borrow sessions."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

# Reads the settings again, with these environment variables. Returns the lines of a report, or raises ConfigError.
Reload = Callable[[Mapping[str, str]], list[str]]


class ControlEndpoint(Protocol):
    """The gateway's control socket."""

    @property
    def home(self) -> object:
        """How to find this gateway, or start another like it."""

    def is_watched(self) -> bool:
        """Tells whether an operator is looking for calls to approve."""

    async def reclaim(self, handle: str) -> bool:
        """Asks any other gateway that has the session to let it go, and waits. Returns False if one refuses."""


class Operators:
    """Holds the control socket while it is open. A gateway may have none."""

    def __init__(self) -> None:
        self._endpoint: ControlEndpoint | None = None
        self._reload: Reload | None = None

    def offer_reload(self, reload: Reload) -> None:
        self._reload = reload

    def reload(self, variables: Mapping[str, str]) -> list[str] | None:
        """Reloads the settings for an operator. Returns None if this gateway is not one that can."""
        return self._reload(variables) if self._reload else None

    @property
    def endpoint(self) -> ControlEndpoint | None:
        return self._endpoint

    @contextmanager
    def reachable_at(self, endpoint: ControlEndpoint) -> Iterator[None]:
        self._endpoint = endpoint
        try:
            yield
        finally:
            self._endpoint = None
