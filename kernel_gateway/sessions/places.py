"""Which sessions are awake, within limits.live_sessions."""

from typing import Protocol

from kernel_gateway.errors import SessionError


class Sleeper(Protocol):
    last_used: float

    @property
    def is_busy(self) -> bool: ...

    async def hibernate(self) -> bool: ...


class Places:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._taken: set[Sleeper] = set()

    def try_take(self, session: Sleeper) -> bool:
        if len(self._taken) < self._limit:
            self._taken.add(session)
        return session in self._taken

    async def take(self, session: Sleeper) -> None:
        """Hibernates the least recently used session if it must."""
        refused: set[Sleeper] = set()
        while not self.try_take(session):
            if not (idle := [other for other in self._taken - refused if not other.is_busy]):
                raise SessionError(
                    f"All {self._limit} live sessions (limits.live_sessions) are busy. Try again in a few seconds."
                )
            oldest = min(idle, key=lambda other: other.last_used)
            if not await oldest.hibernate():
                refused.add(oldest)

    def leave(self, session: Sleeper) -> None:
        self._taken.discard(session)
