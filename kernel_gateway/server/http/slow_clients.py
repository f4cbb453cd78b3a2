"""Bounds on connections that have no request under way. Anyone can open those, and uvicorn would keep them for ever."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

KEEP_ALIVE_SECONDS = 75  # longer than proxies and clients keep theirs, so that they are the ones to close
HEADER_SECONDS = 10
MAX_WAITING = 2048


class BoundedConnection(H11Protocol):
    """An HTTP connection that is dropped if it waits too long for a request, or if too many are waiting."""

    def __init__(self, waiting: dict["BoundedConnection", asyncio.TimerHandle], **arguments: Any) -> None:
        """Makes a connection. `waiting` is shared by all, and has the one that has waited longest first."""
        super().__init__(**arguments)
        self._waiting = waiting

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait(HEADER_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def handle_events(self) -> None:
        super().handle_events()
        if self.cycle is not None and not self.cycle.response_complete:
            self._stop_waiting()

    def on_response_complete(self) -> None:
        self._wait(KEEP_ALIVE_SECONDS + HEADER_SECONDS)
        super().on_response_complete()

    def _wait(self, seconds: float) -> None:
        self._stop_waiting()
        self._waiting[self] = self.loop.call_later(seconds, self._drop)
        if len(self._waiting) > MAX_WAITING:
            next(iter(self._waiting))._drop()

    def _stop_waiting(self) -> None:
        if timer := self._waiting.pop(self, None):
            timer.cancel()

    def _drop(self) -> None:
        self._stop_waiting()
        self.transport.abort()
