"""The gateway's side of a chore."""

from collections.abc import Callable

from kernel_gateway.errors import SessionError
from kernel_gateway.hosts.interface import Died, Done
from kernel_gateway.hosts.messages import decode
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chore, ChoreReport, Chunk

CHORE_SECONDS = 300

Sink = Callable[[Chunk], None]

_MAX_REPORT_BYTES = 2**20
_ABOUT_CODE = ("complete", "inspect", "variables")


class ChoreError(SessionError):
    """Its message is a reason, to follow "because"."""


class ChoreTimeoutError(ChoreError):
    pass


def reason(error: OSError | ChoreError) -> str:
    return f"of an error on the gateway's disk ({error.strerror})" if isinstance(error, OSError) else str(error)


class ChoreRun(Cell):
    """As cell 0 it takes no number and can call no tool."""

    interrupt_seconds = 0.02
    grace_seconds = 30.0  # one that is busy in C code for a while must not cost the session its variables

    def __init__(self, chore: Chore, timeout: float = CHORE_SECONDS) -> None:
        super().__init__("", CellInputs(0, chore=chore), timeout)
        self.sink: Sink | None = None
        self._failure: str | None = None
        self._report: ChoreReport | None = None
        self._done: Done | None = None

    def may_ask_for(self, op: str) -> bool:
        """The names and signatures of tools, for a person who is typing."""
        return op == "describe" and self.inputs.chore is not None and self.inputs.chore.name in _ABOUT_CODE

    def take(self, chunk: Chunk) -> None:
        if chunk.is_last:
            self._report = decode(bytes(chunk.data[:_MAX_REPORT_BYTES]), ChoreReport)
            if self._done is not None:
                super().end(self._done)
        elif self.sink is not None and not self.was_stopped:
            try:
                self.sink(chunk)
            except (OSError, ChoreError) as error:
                self._failure = reason(error)
                self.stop()

    def end(self, outcome: Done | Died) -> None:
        """The report comes up another socket than `Done`, so either may be first."""
        if isinstance(outcome, Died) or self._report is not None:
            super().end(outcome)
        else:
            self._done = outcome

    def report(self) -> ChoreReport:
        """Raises ChoreError if it failed."""
        if isinstance(self.outcome, Died):
            raise ChoreError(f"the kernel {self.outcome.cause}")
        if self.timed_out:
            raise ChoreTimeoutError(f"that took more than {self.timeout:g} s")
        if self._failure or self._report is None or self._report.error:
            raise ChoreError(self._failure or f"of {self._report and self._report.error}")
        return self._report
