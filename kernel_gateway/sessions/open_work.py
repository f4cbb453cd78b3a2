"""Counts the work that is under way, so that what it needs is not closed beneath it."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio


class OpenWork:
    """The blocks that have begun and not ended."""

    def __init__(self) -> None:
        self._count = 0
        self._none_left = anyio.Event()

    @contextmanager
    def counted(self) -> Iterator[None]:
        if not self._count:
            self._none_left = anyio.Event()
        self._count += 1
        try:
            yield
        finally:
            self._count -= 1
            if not self._count:
                self._none_left.set()

    async def wait_until_done(self) -> None:
        while self._count:
            await self._none_left.wait()
