"""A callback that repeats on the event loop, for less than a task of its own would cost."""

import asyncio
from collections.abc import Callable


class Ticker:
    """Calls `tick` at intervals during a block, with the seconds by which that call is late."""

    def __init__(self, seconds: float, tick: Callable[[float], object]) -> None:
        self._seconds = seconds
        self._tick = tick
        self._loop = asyncio.get_running_loop()

    def __enter__(self) -> None:
        self._due = self._loop.time() + self._seconds
        self._timer = self._loop.call_at(self._due, self._repeat)

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    def _repeat(self) -> None:
        self._tick(self._loop.time() - self._due)
        self.__enter__()
