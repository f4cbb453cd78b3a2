"""Short, plain tracebacks: the cells' own lines, and the one place in a library where the error arose."""

import os
from traceback import FrameSummary, StackSummary, TracebackException

CELL_PREFIX = "<cell "
SKILL_PREFIX = "<skill "

_MAX_FRAMES = 12
_MAX_LINE_CHARS = 1000
_PLUMBING = tuple(f"{os.sep}{name}{os.sep}" for name in ("IPython", "ipykernel", "kernel_gateway"))
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_COMPILER = f"{_STANDARD_LIBRARY}codeop.py"


def describe(error: BaseException) -> str:
    summary = TracebackException.from_exception(error, compact=True)
    waiting = [summary]
    while waiting:
        link = waiting.pop()
        link.stack = _shorten(link.stack)
        # A library's own chain of causes is noise, unless a cell's line is part of it.
        if link.__context__ is not None and not _involves_cell(link.__context__):
            link.__context__ = None
        waiting += filter(None, (link.__cause__, link.__context__, *(link.exceptions or ())))
    return "".join(summary.format()).rstrip("\n").encode(errors="backslashreplace").decode()


def is_own(filename: str) -> bool:
    """Tells whether a file name is that of a cell, a skill or a file in the workspace."""
    return filename.startswith((CELL_PREFIX, SKILL_PREFIX, os.path.join(os.environ.get("PWD", CELL_PREFIX), "")))


def is_plumbing(filename: str) -> bool:
    """Tells whether a file is part of what runs a cell, such as IPython or this package."""
    return not is_own(filename) and (any(part in filename for part in _PLUMBING) or filename == _COMPILER)


def _involves_cell(summary: TracebackException) -> bool:
    return any(is_own(frame.filename) for frame in summary.stack)


def _shorten(stack: StackSummary) -> StackSummary:
    frames = [frame for frame in stack if is_own(frame.filename)]
    if len(frames) > _MAX_FRAMES:
        frames[_MAX_FRAMES // 2 : -_MAX_FRAMES // 2] = [FrameSummary("...", None, f"{len(frames) - _MAX_FRAMES} more")]
    if stack and not is_own(stack[-1].filename) and not is_plumbing(stack[-1].filename):
        frames.append(stack[-1])
    # Built anew without column numbers, which would add a line of carets each.
    return StackSummary.from_list([(_short_path(f), f.lineno or 0, f.name, _line(f)) for f in frames])


def _short_path(frame: FrameSummary) -> str:
    return frame.filename.rpartition(f"site-packages{os.sep}")[2].removeprefix(_STANDARD_LIBRARY)


def _line(frame: FrameSummary) -> str:
    # Left out whole, since a cut could leave part of a personal value that masking no longer recognises.
    line = frame.line or ""
    return line if len(line) <= _MAX_LINE_CHARS else "(a long line)"
