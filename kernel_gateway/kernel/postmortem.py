"""`%debug`, which takes one pdb command in each cell.

Nothing waits for input, so a person at the prompt never holds the agent up.
"""

import os
import pdb
import sys
from types import FrameType, TracebackType
from typing import Any, NamedTuple

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand

from kernel_gateway.kernel.output import tracebacks
from kernel_gateway.wire.cells import CellInputs

_OWN = "--mine"
# These would trace the kernel, or wait for input.
_NEED_RUNNING_CODE = "continue next step return until jump run debug interact commands quit EOF break tbreak".split()


class _Kind(NamedTuple):
    """A kind of failure, of which the last is kept. `%debug` opens the kind that sorts first."""

    is_interrupt: bool
    by_person: bool


class _Debugger(pdb.Pdb):
    def __init__(self, traceback: TracebackType | None) -> None:
        super().__init__(nosigint=True, readrc=False)
        self.reset()
        self.setup(None, traceback)

    def get_stack(self, f: FrameType | None, t: TracebackType | None) -> tuple[list[tuple[FrameType, int]], int]:
        """Returns the stack without the kernel's own frames, and the index of the last frame that a cell wrote."""
        whole, _ = super().get_stack(f, t)
        stack = [entry for entry in whole if not tracebacks.is_plumbing(entry[0].f_code.co_filename)] or whole
        own = [index for index, (frame, _) in enumerate(stack) if tracebacks.is_own(frame.f_code.co_filename)]
        return stack, own[-1] if own else len(stack) - 1

    def format_stack_entry(self, frame_lineno: tuple[FrameType, int], lprefix: str = ": ") -> str:
        return super().format_stack_entry(frame_lineno, lprefix).replace(os.environ["PWD"] + os.sep, "")

    def obey(self, line: str) -> None:
        self.stdout = sys.stdout
        self.cmdqueue = [line]
        while self.cmdqueue:
            self.onecmd(self.precmd(self.cmdqueue.pop(0)))

    def onecmd(self, line: str) -> bool:
        handler = getattr(self, f"do_{self.parseline(line)[0]}", None)
        if getattr(handler, "__name__", "").removeprefix("do_") in _NEED_RUNNING_CODE:
            self.error("The code has ended, so it can only be looked at. To use that word as a name, start with !")
            return False
        return bool(super().onecmd(line))


class PostMortem:
    """Remembers the last exception of the agent and of a person, and provides `%debug` to look into them."""

    def __init__(self, shell: Any) -> None:
        self._failures: dict[_Kind, tuple[int, BaseException]] = {}
        self._debugger: _Debugger | None = None

        @no_var_expand
        def debug(line: str) -> None:
            """Look into the agent's last exception: `%debug` to begin, then `%debug COMMAND` with pdb's commands.

            `%debug --mine` begins with the last exception in a person's cell.
            """
            self._debug(line.strip())

        shell.register_magic_function(debug)

    def note(self, error: BaseException | None, inputs: CellInputs) -> None:
        if error is not None and not isinstance(error, UsageError):
            self._failures[_Kind(isinstance(error, KeyboardInterrupt), inputs.by_person)] = inputs.number, error

    def _debug(self, line: str) -> None:
        if line in ("", _OWN) or self._debugger is None:
            self._debugger = self._begin(is_own=line == _OWN)
        if line not in ("", _OWN):
            self._debugger.obey(line)

    def _begin(self, *, is_own: bool) -> _Debugger:
        if (kind := min((it for it in self._failures if it.by_person or not is_own), default=None)) is None:
            raise UsageError("No cell has raised an exception since this kernel started. Hibernating keeps none.")
        number, error = self._failures[kind]
        print(f"{type(error).__name__} in cell {number}, run by {'a person' if kind.by_person else 'the agent'}")
        debugger = _Debugger(error.__traceback__)
        debugger.print_stack_entry(debugger.stack[debugger.curindex])
        return debugger
