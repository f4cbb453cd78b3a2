"""Lists the variables for an operator, whatever their own code does when it is asked for a size or a repr.

That code runs in a forked child where there can be one, since only killing it stops a long call into C.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from kernel_gateway.kernel.chores.previews import preview, start_of_repr
from kernel_gateway.kernel.forked_child import CAN_FORK, ChildEndedError, ForkedChild, Send
from kernel_gateway.kernel.inventory import measure, public
from kernel_gateway.system.alarms import alarm
from kernel_gateway.wire.chores import Rows, Variable

_MAX_VARIABLES = 500
_ALL_SECONDS = 1  # for all of them, apart from the first few that are too slow
_VARIABLE_SECONDS, _MAX_SLOW = 0.75, 3
_TOO_SLOW, _CRASHED = "(too slow to show)", "(its repr crashed)"


class _TooSlow(BaseException):
    """A value has had its time. It is no `Exception`, so that the code that it stops does not catch it."""


class _Description(NamedTuple):
    extent: str = ""
    size: int | None = None
    preview: str = ""


def variable_rows(child: ForkedChild) -> Rows[Variable]:
    """Lists the public variables, with modules last. Once the time is up, the rest have only names and types."""
    named = sorted(public().items(), key=lambda pair: isinstance(pair[1], ModuleType))
    listed = named[:_MAX_VARIABLES]
    descriptions = _descriptions([value for _, value in listed], child)
    deadline, rows, slow = time.monotonic() + _ALL_SECONDS, [], 0
    for name, value in listed:
        has_time = time.monotonic() < deadline + min(slow, _MAX_SLOW) * _VARIABLE_SECONDS
        extent, size, shown = next(descriptions) if has_time else _Description()
        slow += shown == _TOO_SLOW
        rows.append(Variable(name, type(value).__name__, extent.partition(" ")[2], size, shown))
    return Rows(rows, len(named) - len(rows))


def _descriptions(values: list[Any], child: ForkedChild) -> Iterator[_Description]:
    """Describes each value in turn. After one that a child did not get past, a new child goes on."""
    is_running = False
    for place, value in enumerate(values):
        if CAN_FORK and not is_running:
            child.end()
            with suppress(OSError):  # such as at the limit on processes
                child.start(partial(_describe_in_child, values[place:]))
                is_running = True
        if not is_running:
            yield _describe_here(value)
            continue
        try:
            described = child.receive(_VARIABLE_SECONDS) or _describe_here(value)
        except (TimeoutError, ChildEndedError) as error:
            is_running = False
            described = _Description(preview=_TOO_SLOW if isinstance(error, TimeoutError) else _CRASHED)
        yield described


def _describe_in_child(values: list[Any], send: Send) -> None:
    """Sends None for a value whose repr raises. It may work only in the kernel's own process, as a tool's does."""
    for value in values:
        try:
            described = _Description(*measure(value), start_of_repr(value))
        except Exception:
            described = None
        send(described)


def _describe_here(value: Any) -> _Description:
    try:
        with alarm(_VARIABLE_SECONDS, _TooSlow):
            return _Description(*measure(value), preview(value))
    except _TooSlow:
        return _Description(preview=_TOO_SLOW)
