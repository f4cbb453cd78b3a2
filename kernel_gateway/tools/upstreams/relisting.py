"""When to fetch a server's tool list again."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

_PAUSE_SECONDS = 0.2
_MAX_PAUSE_SECONDS = 60
_RELIST_SECONDS = 5


class RelistSchedule:
    """When a server's tools are to be listed again, and the calls that wait for the new list.

    It is apart from `ToolList` because the transport, which asks for listings, opens before there is a client.
    """

    def __init__(self) -> None:
        self._requested = anyio.Event()
        self._relisted: anyio.Event | None = None  # while an announced change has yet to be fetched
        self._pause = 0.0

    def request(self) -> None:
        """Asks for the tools to be listed again, which also shows whether the server is still there."""
        self._requested.set()

    def tools_changed(self) -> None:
        """Asks for a listing that calls will wait for, because the server has announced a change."""
        self._relisted = self._relisted or anyio.Event()
        self.request()

    async def wait_until_current(self) -> None:
        """Waits briefly for an announced change to be fetched, unless the server announces changes without pause."""
        notifies_constantly = self._pause > _PAUSE_SECONDS
        if self._relisted and not notifies_constantly:
            with anyio.move_on_after(_RELIST_SECONDS):
                await self._relisted.wait()

    def close(self) -> None:
        """Releases the calls that wait for a new list, since none will come."""
        if self._relisted:
            self._relisted.set()

    @asynccontextmanager
    async def next_listing(self, within: float | None) -> AsyncIterator[None]:
        """Enters when a listing is asked for or `within` seconds have passed, and releases waiting calls on leaving."""
        with anyio.move_on_after(within):
            await self._requested.wait()
        self._requested, awaited = anyio.Event(), self._relisted
        yield
        if awaited:
            self._relisted = anyio.Event() if self._requested.is_set() else None
            awaited.set()
        # A listing can itself ask for the next, by failing or by making the server announce a change.
        self._pause = min(2 * self._pause or _PAUSE_SECONDS, _MAX_PAUSE_SECONDS) if self._requested.is_set() else 0
        await anyio.sleep(self._pause)
