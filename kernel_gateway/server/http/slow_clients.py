"""Bounds on connections that send no request, or read no reply. uvicorn would keep them for ever."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from kernel_gateway.system.sockets import DROPS_UNREAD

KEEP_ALIVE_SECONDS = 75  # longer than proxies and clients keep theirs, so that they are the ones to close
HEADER_SECONDS = 10
UNREAD_SECONDS = 60
MAX_WAITING = 2048


class BoundedConnection(H11Protocol):
    """An HTTP connection that is dropped if it waits too long for a request, or if too many are waiting."""

    def __init__(self, waiting: dict["BoundedConnection", asyncio.TimerHandle], **arguments: Any) -> None:
        """Makes a connection. `waiting` is shared by all, and has the one that has waited longest first."""
        super().__init__(**arguments)
        self._waiting = waiting
        self._unread: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait(HEADER_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        self._stop_watching()
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        super().pause_writing()
        if not DROPS_UNREAD:
            self._watch_reading(before=float("inf"))

    def resume_writing(self) -> None:
        self._stop_watching()
        super().resume_writing()

    def handle_events(self) -> None:
        super().handle_events()
        if self.cycle is not None and not self.cycle.response_complete:
            self._stop_waiting()

    def on_response_complete(self) -> None:
        self._wait(KEEP_ALIVE_SECONDS + HEADER_SECONDS)
        super().on_response_complete()

    def _watch_reading(self, before: float) -> None:
        """Drops the connection once what waits to be sent has stopped shrinking."""
        if (unsent := self.transport.get_write_buffer_size()) < before:
            self._unread = self.loop.call_later(UNREAD_SECONDS, self._watch_reading, unsent)
        else:
            self._drop()

    def _stop_watching(self) -> None:
        if self._unread is not None:
            self._unread.cancel()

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
