"""Which measurements of a kernel's memory are worth a report."""

import time
from collections.abc import Callable

from kernel_gateway.wire.launch import Usage

_PAUSE_SECONDS = 0.25
_LEAST_BYTES, _LEAST_SHARE = 2**20, 0.02


class Gauge:
    def __init__(self) -> None:
        self._reported = 0
        self._due = 0.0

    def read(self, measure: Callable[[], int]) -> Usage | None:
        if (now := time.monotonic()) < self._due:
            return None
        self._due = now + _PAUSE_SECONDS
        if abs((memory := measure()) - self._reported) < max(_LEAST_BYTES, _LEAST_SHARE * self._reported):
            return None
        self._reported = memory
        return Usage(memory)
