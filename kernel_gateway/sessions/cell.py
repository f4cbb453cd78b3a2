"""One cell while it runs: its clock, and all that it has produced so far."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import anyio
from mcp_types import ElicitRequest, ElicitResult

from kernel_gateway.errors import CallError, ProtocolError
from kernel_gateway.hosts.interface import Died, Display, Done, Output
from kernel_gateway.sessions.cell_questions import CellQuestions
from kernel_gateway.sessions.notices.notice import Notice, fact
from kernel_gateway.sessions.output.collect import Outputs
from kernel_gateway.sessions.output.picture_filter import PictureFilter, Withheld
from kernel_gateway.system.ticker import Ticker
from kernel_gateway.tools.context import CallToApprove, CellCalls, Decision
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chunk
from kernel_gateway.wire.launch import Limit

GRACE_SECONDS = 2

_TICK_SECONDS = 0.1
_ASLEEP_SECONDS = 0.5  # a tick that is this late means that the machine was not running
_MAX_NOTICES = 10
_REVEAL_ADVICE = "After %reveal, a notebook shows every picture."


@dataclass(frozen=True)
class InterruptSchedule:
    """How to stop code that runs on: interrupt it every `every_seconds`, and kill its kernel after `grace_seconds`.

    Interrupts are repeated, because a signal that comes just before the code starts is lost.
    """

    every_seconds: float = GRACE_SECONDS / 4
    grace_seconds: float = GRACE_SECONDS


class Cell:
    """Code that has been given to a kernel. The kernel's driver feeds it events until it has an `outcome`."""

    def __init__(
        self,
        code: str,
        inputs: CellInputs,
        timeout: float,
        *,
        max_pause: float = 0,
        questions: CellQuestions | None = None,
        on_output: Callable[[Output], None] | None = None,
        read_line: Callable[[str, bool], Awaitable[str | None]] | None = None,
        pictures: PictureFilter | None = None,
        interrupts: InterruptSchedule | None = None,
    ) -> None:
        self.code = code
        self.inputs = inputs
        self.timeout = timeout
        self.interrupts = interrupts or InterruptSchedule()
        self.read_line = read_line  # asks a person, if one is following the cell
        self.outputs = Outputs(has_view=inputs.has_view)
        self.calls = CellCalls()
        self.notices: list[Notice] = []
        self.waits_for: Counter[str] = Counter()  # the tools of its calls that wait for approval
        self.started = anyio.current_time()
        self.limits_hit: set[Limit] = set()
        self.has_withheld_picture = False
        self.timed_out = False
        self.was_stopped = False
        self.outcome: Done | Died | None = None
        self.ended = asyncio.Event()
        self._questions = questions
        self._open_questions: set[anyio.CancelScope] = set()
        self._on_output = on_output
        self._pictures = pictures
        self._audit_entries = 0
        self._deadline = math.inf
        self._woken: asyncio.Future[None] | None = None
        self._spare_seconds = max_pause
        self._pauses = 0
        self._paused_at = 0.0

    @property
    def is_chore(self) -> bool:
        return self.inputs.chore is not None

    @property
    def questions(self) -> CellQuestions:
        assert self._questions is not None  # only a chore has none, and it can make no call
        return self._questions

    @property
    def has_open_question(self) -> bool:
        """Whether a server's question is waiting for a person."""
        return bool(self._open_questions)

    def may_ask_for(self, op: str) -> bool:
        """Tells whether its kernel may make this kind of request while it runs."""
        return True

    def show(self, output: Output) -> None:
        allowed = self._pictures.filtered(output) if isinstance(output, Display) and self._pictures else output
        if not isinstance(allowed, Withheld):
            self.outputs.add(allowed)
        else:
            self.has_withheld_picture = True
        notebook = self.inputs.notebook
        if isinstance(watched := output if notebook and notebook.reveals else allowed, Withheld):
            advice = _REVEAL_ADVICE if notebook else ""
            self.tell(fact(watched.reason, f"{watched.advice} {advice}"))
        elif self._on_output is not None:
            self._on_output(watched)

    def take(self, chunk: Chunk) -> None:
        """Takes data that the kernel sent up. Raises ProtocolError, since only a chore may be sent any."""
        raise ProtocolError("a malformed message")

    def tell(self, *notices: Notice) -> None:
        """Adds notices to its reply."""
        self.notices = list(dict.fromkeys([*self.notices, *notices]))[:_MAX_NOTICES]

    def note_limits(self, limits: Iterable[Limit]) -> None:
        self.limits_hit.update(limits)

    def count_audit_entry(self, most: int) -> None:
        """Counts one more entry in the audit log. Raises CallError past the limit."""
        self._audit_entries += 1
        if self._audit_entries > most:
            raise CallError(f"This cell has made or been refused {most} calls, and can make no more.")

    async def approve(self, call: CallToApprove) -> Decision:
        """Asks a person about a call, with the clock paused. Raises CallError if no answer can be had."""
        self.waits_for[call.tool] += 1
        try:
            with self.paused():
                return await self.questions.approve(call)
        finally:
            self.waits_for -= Counter([call.tool])

    async def elicit(self, request: ElicitRequest) -> ElicitResult:
        """Puts a server's question to a person, with the clock paused. Raises CallError if no answer can be had.

        A question can arrive in its connection's task, which would not be cancelled with the cell.
        """
        if self.outcome is None:
            with self.paused(), anyio.CancelScope() as scope:
                self._open_questions.add(scope)
                try:
                    return await self.questions.elicit(request)
                finally:
                    self._open_questions.remove(scope)
        raise CallError("its cell has ended.")

    def end(self, outcome: Done | Died) -> None:
        if self.outcome is None:
            self.overrule(outcome)

    def overrule(self, outcome: Done | Died) -> None:
        """Ends it with this outcome in place of any other, as when its kernel was ended before anyone heard that."""
        self.outcome = outcome
        self.ended.set()
        self._wake()
        for question in self._open_questions:
            question.cancel()

    def stop(self, notice: Notice | None = None) -> None:
        """Has the cell interrupted, as its timeout would."""
        if notice and not self.was_stopped:
            self.notices.append(notice)
        self.was_stopped = True
        self._wake()

    def start_clock(self) -> None:
        self._deadline = anyio.current_time() + self.timeout

    async def wait(self) -> None:
        """Waits until it ends, is stopped or times out. Time for which the machine was asleep does not count."""
        if self.outcome is None and not self.was_stopped:
            self._woken = asyncio.get_running_loop().create_future()
            with Ticker(min(self.timeout, _TICK_SECONDS), self._check_clock):
                await self._woken
        self.timed_out = self.outcome is None and not self.was_stopped

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stops the clock for the block, for `max_pause` in all. Other threads of the cell run on."""
        if not self._pauses:
            self._paused_at = anyio.current_time()
            self._deadline += self._spare_seconds
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self._spare_seconds = max(0, self._spare_seconds - (anyio.current_time() - self._paused_at))
                self._deadline -= self._spare_seconds

    def _check_clock(self, late: float) -> None:
        if late > _ASLEEP_SECONDS:
            self._deadline += late
            self._paused_at += late
        if anyio.current_time() >= self._deadline:
            self._wake()

    def _wake(self) -> None:
        if self._woken is not None and not self._woken.done():
            self._woken.set_result(None)
