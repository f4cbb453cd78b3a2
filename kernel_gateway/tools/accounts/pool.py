"""The connections that callers have of their own: how many may be open, and when each is closed."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio

from kernel_gateway.config.settings import Limits
from kernel_gateway.errors import CallError
from kernel_gateway.tools.upstreams.supervised import SupervisedUpstream

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 1


class OwnConnection:
    """One caller's connection to one server. `is_current` tells whether its credentials are still that caller's."""

    def __init__(self, caller: str, upstream: SupervisedUpstream, is_current: Callable[[], bool]) -> None:
        self.caller = caller
        self.upstream = upstream
        self.is_current = is_current
        self.last_used = anyio.current_time()
        self.closed = anyio.Event()
        self._waiting = 0

    @property
    def is_busy(self) -> bool:
        """Whether it is starting, or a request is waiting for it or has been sent on it."""
        if connection := self.upstream.current:
            return bool(self._waiting or connection.messages.requests.count)
        return bool(self._waiting) or self.upstream.health.state == "starting"

    def note_use(self) -> None:
        self.last_used = anyio.current_time()

    @contextmanager
    def awaited(self) -> Iterator[None]:
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1
            self.note_use()

    def close(self) -> None:
        self.upstream.stop()
        self.closed.set()


class ConnectionPool:
    """Runs the callers' connections, and closes one that is idle, outdated or in the way. It never closes a busy one.

    Where there are several callers, each may have half of the places.
    """

    def __init__(self, limits: Limits, has_many_callers: Callable[[], bool]) -> None:
        self._most = limits.account_connections
        self._idle_seconds = limits.account_idle_seconds
        self._has_many_callers = has_many_callers
        self._open: list[OwnConnection] = []
        self._running = anyio.Semaphore(self._most)  # a new process waits for the end of the one that made room
        self._added, self._to_run = anyio.create_memory_object_stream[OwnConnection](math.inf)  # bounded by `_open`

    async def run(self) -> None:
        with self._added, self._to_run:
            async with anyio.create_task_group() as tasks:
                async for connection in self._to_run:
                    tasks.start_soon(self._hold, connection)
                    tasks.start_soon(self._watch, connection)

    def add(self, connection: OwnConnection) -> None:
        """Starts a connection, and closes another to make room if it must. Raises CallError if none can be closed."""
        counts, caller = Counter(each.caller for each in self._open), connection.caller
        share = max(1, self._most // 2) if self._has_many_callers() else self._most
        if counts[caller] >= share:
            self._make_room([each for each in self._open if each.caller == caller], counts, "this caller may have")
        elif len(self._open) >= self._most:
            self._make_room(self._open, counts, "the gateway may have")
        self._open.append(connection)
        self._added.send_nowait(connection)

    def close(self, connection: OwnConnection) -> None:
        if connection in self._open:
            self._open.remove(connection)
            connection.close()

    def _make_room(self, among: list[OwnConnection], counts: Counter[str], whose: str) -> None:
        """Closes the least recently used idle connection of the caller that has most."""
        if not (idle := [each for each in among if not each.is_busy]):
            raise CallError(
                f"all the connections that {whose} are in use (limits.account_connections). Try again when a call ends"
            )
        self.close(min(idle, key=lambda each: (-counts[each.caller], each.last_used)))

    async def _hold(self, connection: OwnConnection) -> None:
        try:
            async with self._running:
                await connection.upstream.run()
        except Exception:  # it must not end the service for other callers
            logger.exception("A caller's connection to '%s' failed", connection.upstream.name)
            self.close(connection)

    async def _watch(self, connection: OwnConnection) -> None:
        while not connection.closed.is_set():
            if connection.is_busy:
                connection.note_use()
            elif anyio.current_time() - connection.last_used >= self._idle_seconds or not connection.is_current():
                self.close(connection)
            with anyio.move_on_after(min(_CHECK_SECONDS, self._idle_seconds / 2)):
                await connection.closed.wait()
