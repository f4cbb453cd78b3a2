"""Who has a session now, who is waiting for it, and when it was last used."""

import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio


class Turns:
    """Gives a session to one user at a time, in order. Background work gets it only while no user wants it."""

    def __init__(self) -> None:
        self.users = 0  # who have the turn, or wait for it
        self.last_used = anyio.current_time()
        self._lock = anyio.Lock(fast_acquire=True)
        self._background: anyio.CancelScope | None = None
        self._used = anyio.Event()

    @property
    def is_taken(self) -> bool:
        """Whether a user or background work has the turn."""
        return self._lock.locked()

    @contextmanager
    def wanted(self) -> Iterator[None]:
        """Counts as a user for the block, so that background work gives way and no more of it starts."""
        self.users += 1
        if self._background is not None:
            self._background.cancel()
        try:
            yield
        finally:
            self.users -= 1

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        """Waits for a user's turn."""
        with self.wanted():
            async with self._lock:
                yield

    @asynccontextmanager
    async def take_in_background(self, patience: float = math.inf) -> AsyncIterator[bool]:
        """Yields whether the turn came that soon, with no user waiting. The block is cancelled when a user comes."""
        try:
            self._lock.acquire_nowait()
        except anyio.WouldBlock:
            has_turn = False
            with anyio.move_on_after(patience):
                await self._lock.acquire()
                has_turn = True
            if not has_turn:
                yield False
                return
        try:
            with anyio.CancelScope() as self._background:
                yield not self.users
        finally:
            self._background = None
            self._lock.release()

    def note_use(self) -> None:
        self.last_used = anyio.current_time()
        self._used.set()

    async def is_used_before(self, deadline: float, since: float) -> bool:
        """Waits until the deadline for a use that is later than `since`. Only one task may wait."""
        if self.last_used == since:
            self._used = anyio.Event()
            with anyio.move_on_at(deadline):
                await self._used.wait()
        return self.last_used != since
