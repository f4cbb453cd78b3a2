"""Shares this machine's processors among callers, however many kernels and threads each has running."""

import os
from collections import Counter
from typing import Protocol

_LEAST_CHANGE = 0.1


class Weighted(Protocol):
    """A kernel whose weight with the scheduler can be set."""

    def share(self, among: int) -> None:
        """Makes each of its running threads one of that many that share a weight. From then on it reports them."""


class CpuShares:
    """Tells each busy kernel how many threads its caller has running, while callers compete for the processors."""

    def __init__(self) -> None:
        self._processors = len(os.sched_getaffinity(0))
        self._callers: dict[Weighted, str] = {}
        self._kernels = Counter[str]()  # by caller
        self._told: dict[Weighted, int] = {}
        self._busy: dict[Weighted, int] = {}

    def add(self, kernel: Weighted, caller: str) -> None:
        self._callers[kernel] = caller
        self._kernels[caller] += 1
        if len(self._kernels) > 1:
            for each in self._callers.keys() - self._told.keys():
                self._tell(each, 1)
            self._divide()

    def remove(self, kernel: Weighted) -> None:
        if (caller := self._callers.pop(kernel, None)) is not None:
            self._kernels -= Counter([caller])
            self._told.pop(kernel, None)
            self._busy.pop(kernel, None)
            self._divide()

    def note_busy(self, kernel: Weighted, threads: int) -> None:
        if threads:
            self._busy[kernel] = threads
        else:
            self._busy.pop(kernel, None)
            self._tell(kernel, 1)
        self._divide()

    def _divide(self) -> None:
        running = Counter[str]()
        for kernel, threads in self._busy.items():
            running[self._callers[kernel]] += threads
        is_contested = len(self._kernels) > 1 and running.total() >= self._processors
        for kernel in self._busy:
            self._tell(kernel, running[self._callers[kernel]] if is_contested else 1)

    def _tell(self, kernel: Weighted, among: int) -> None:
        if abs(among - self._told.get(kernel, 0)) > among * _LEAST_CHANGE:
            self._told[kernel] = among
            kernel.share(among)
