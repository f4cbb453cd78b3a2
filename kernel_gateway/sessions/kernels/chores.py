"""The gateway's side of a chore: work such as saving variables, which a kernel does between cells."""

from collections.abc import Callable

from kernel_gateway.errors import SessionError
from kernel_gateway.hosts.interface import Died, Done
from kernel_gateway.hosts.links.jupyter_messages import decode
from kernel_gateway.sessions.cell import Cell, InterruptSchedule
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chore, ChoreReport, Chunk

CHORE_SECONDS = 300

Sink = Callable[[Chunk], None]

_MAX_REPORT_BYTES = 2**20
_INTERRUPT_SECONDS = 0.02
_GRACE_SECONDS = 30  # one that is busy in C code for a while must not cost the session its variables
_ABOUT_CODE = ("complete", "inspect", "variables")


class ChoreError(SessionError):
    """A chore failed. The message is a reason, to follow "because". `raised` names any exception in the kernel."""

    def __init__(self, reason: str, raised: str | None = None) -> None:
        super().__init__(reason)
        self.raised = raised


class ChoreTimeoutError(ChoreError):
    """A chore ran out of time."""


def reason(error: OSError | ChoreError) -> str:
    """Words a failure so that it can follow "because"."""
    return f"of an error on the gateway's disk ({error.strerror})" if isinstance(error, OSError) else str(error)


class ChoreRun(Cell):
    """A chore while it runs. To its kernel it is cell 0, which can call no tool. What it sends up goes to `sink`."""

    def __init__(
        self,
        chore: Chore,
        timeout: float = CHORE_SECONDS,
        *,
        sink: Sink | None = None,
        grace_seconds: float = _GRACE_SECONDS,
    ) -> None:
        interrupts = InterruptSchedule(_INTERRUPT_SECONDS, max(grace_seconds, _INTERRUPT_SECONDS))
        super().__init__("", CellInputs(0, chore=chore), timeout, interrupts=interrupts)
        self._sink = sink
        self._failure: str | None = None
        self._report: ChoreReport | None = None
        self._done: Done | None = None

    def may_ask_for(self, op: str) -> bool:
        """Allows only the names and signatures of tools, for a person who is typing."""
        return op == "describe" and self.inputs.chore is not None and self.inputs.chore.name in _ABOUT_CODE

    def take(self, chunk: Chunk) -> None:
        if chunk.is_last:
            self._report = decode(bytes(chunk.data[:_MAX_REPORT_BYTES]), ChoreReport)
            if self._done is not None:
                super().end(self._done)
        elif self._sink is not None and not self.was_stopped:
            try:
                self._sink(chunk)
            except (OSError, ChoreError) as error:
                self._failure = reason(error)
                self.stop()

    def end(self, outcome: Done | Died) -> None:
        """Ends the chore once it has its report too, which comes up another socket than `Done`."""
        if isinstance(outcome, Died) or self._report is not None:
            super().end(outcome)
        else:
            self._done = outcome

    def report(self) -> ChoreReport:
        """Returns the kernel's report. Raises ChoreError if the chore failed."""
        if isinstance(self.outcome, Died):
            raise ChoreError(f"the kernel {self.outcome.cause}")
        if self.timed_out:
            raise ChoreTimeoutError(f"that took more than {self.timeout:g} s")
        if self._failure or self._report is None or self._report.error:
            raised = self._report.error if self._report else None
            raise ChoreError(self._failure or f"of {raised}", raised)
        return self._report
