"""One cell while it runs: its clock, and all that it has produced so far."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import anyio

from kernel_gateway.hosts.interface import Died, Done, Output
from kernel_gateway.sessions.output.collect import Outputs
from kernel_gateway.sessions.recorder import Recorder
from kernel_gateway.tools.context import Ask, CellCalls
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.launch import Limit

GRACE_SECONDS = 2

_TICK_SECONDS = 0.1
_ASLEEP_SECONDS = 0.5  # a tick that is this late means that the machine was not running


class Watcher(Protocol):
    """Follows a cell as it runs. Its outputs come as the kernel sent them."""

    def begin(self, cell: "Cell", recorder: Recorder) -> None: ...

    def add(self, output: Output) -> None: ...


class Cell:
    # Interrupts are repeated, because a signal that comes just before the code starts is lost.
    interrupt_seconds = GRACE_SECONDS / 4
    grace_seconds: float = GRACE_SECONDS

    def __init__(self, code: str, inputs: CellInputs, timeout: float, max_pause: float = 0) -> None:
        self.code = code
        self.inputs = inputs
        self.timeout = timeout
        self.ask: Ask | None = None
        self.watcher: Watcher | None = None
        self.outputs = Outputs()
        self.calls = CellCalls()
        self.entries = 0  # in the audit log
        self.notices: list[str] = []
        self.limits_hit: set[Limit] = set()
        self.clock = anyio.CancelScope()
        self.timed_out = False
        self.was_stopped = False
        self.outcome: Done | Died | None = None
        self.ended = anyio.Event()
        self._spare_seconds = max_pause
        self._pauses = 0
        self._paused_at = 0.0

    def may_ask_for(self, op: str) -> bool:
        return True

    def show(self, output: Output) -> None:
        self.outputs.add(output)
        if self.watcher is not None:
            self.watcher.add(output)

    def end(self, outcome: Done | Died) -> None:
        if self.outcome is None:
            self.outcome = outcome
            self.ended.set()

    def overrule(self, death: Died) -> None:
        """Replaces its outcome, when its kernel was ended before anyone heard that."""
        self.outcome = death
        self.ended.set()

    def stop(self, notice: str = "") -> None:
        """As a timeout would."""
        if notice and not self.was_stopped:
            self.notices.append(notice)
        self.was_stopped = True
        self.clock.cancel()

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Cancels the block at the timeout, without counting time for which the machine was asleep."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def tick(due: float) -> None:
            nonlocal timer
            if (late := loop.time() - due) > _ASLEEP_SECONDS:
                self.clock.deadline += late
                self._paused_at += late
            timer = loop.call_at(due := loop.time() + _TICK_SECONDS, tick, due)

        timer = loop.call_at(first := loop.time() + _TICK_SECONDS, tick, first)
        try:
            with self.clock:
                yield
        finally:
            timer.cancel()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The clock stands still meanwhile, for `max_pause` in all: other threads of the cell run on."""
        if not self._pauses:
            self._paused_at = anyio.current_time()
            self.clock.deadline += self._spare_seconds
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self._spare_seconds = max(0, self._spare_seconds - (anyio.current_time() - self._paused_at))
                self.clock.deadline -= self._spare_seconds
