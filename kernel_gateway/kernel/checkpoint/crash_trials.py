"""Runs an unfamiliar class's own pickling code in a forked child first, where a crash costs the session nothing."""

import copyreg
import os
import pickle
import select
import signal
import sys
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NoReturn

from kernel_gateway.kernel.checkpoint.budget import NotSmallError

_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs__", "__getnewargs_ex__")
_FAMILIAR = frozenset("kernel_gateway matplotlib numpy pandas polars pyarrow pydantic torch".split())
_HEAP_TYPE = 1 << 9
_SMALL_SECONDS, _SECONDS = 0.15, 2.0
_MAX_PASSES = 8  # for one class, since each fork takes milliseconds
_MAX_DESCRIPTOR = 4096

Hooks = tuple[Any, ...]


def unfamiliar_hooks(kind: type) -> Hooks:
    """Returns the code that pickles a class's instances, apart from Python's own and that of well-known libraries."""
    hooks = [
        vars(base)[name] for base in kind.__mro__ if not _is_familiar(base) for name in _HOOKS if name in vars(base)
    ]
    if kind in copyreg.dispatch_table and not _is_familiar(kind):
        hooks.append(copyreg.dispatch_table[kind])
    return tuple(hook for hook in hooks if isinstance(hook, Hashable))


def _is_familiar(kind: type) -> bool:
    package = str(kind.__module__).partition(".")[0]
    if package == "builtins":  # where an extension's class is, if it names no module
        return not kind.__flags__ & _HEAP_TYPE
    return package in _FAMILIAR or package in sys.stdlib_module_names


class Trials:
    """Tries each class's code on the first of its instances in a variable, until it has passed for several."""

    def __init__(self) -> None:
        self._passed: dict[Hooks, set[str]] = {}  # the variables
        self._crashed: dict[Hooks, dict[str, int]] = {}  # by variable, the instance's id
        self._slow: set[Hooks] = set()
        self._unanswered: set[Hooks] = set()  # such as code that needs a thread, which a child lacks

    def require_safe(self, value: Any, hooks: Hooks, variable: str, *, only_small: bool) -> None:
        """Checks, in a forked child if need be, that reducing the value is safe.

        Raises PicklingError if it ends a process, or NotSmallError if finding out takes long.
        """
        passed, crashed = self._passed.setdefault(hooks, set()), self._crashed.setdefault(hooks, {})
        if crashed.get(variable) == id(value):
            raise pickle.PicklingError("saving it would crash the kernel")
        if variable in passed or hooks in self._unanswered or (len(passed) >= _MAX_PASSES and not crashed):
            return
        if only_small and hooks in self._slow:
            raise NotSmallError
        match _survives(value, _SMALL_SECONDS if only_small else _SECONDS):
            case True:
                passed.add(variable)
                self._slow.discard(hooks)
            case False:
                crashed[variable] = id(value)
                raise pickle.PicklingError("saving it would crash the kernel")
            case None if only_small:
                self._slow.add(hooks)
                raise NotSmallError
            case None:
                self._unanswered.add(hooks)


def _survives(value: Any, seconds: float) -> bool | None:
    """Tells whether a forked child lives through reducing the value.

    Returns None if the child is too slow, and True if none can be started.
    """
    if sys.platform != "linux":
        return True  # elsewhere, system libraries crash in a forked child for reasons of their own
    parent, child = os.getpid(), 0
    ends: list[int] = []
    try:
        ends += os.pipe()
        if not (child := os.fork()):
            _reduce_and_exit(value, ends[1])
        os.close(ends.pop())
        waiting = select.poll()
        waiting.register(ends[0], select.POLLIN)
        return bool(os.read(ends[0], 1)) if waiting.poll(1000 * seconds) else None
    except OSError:  # the session is at its limit of processes or open files
        return True
    finally:
        if os.getpid() != parent:  # it was interrupted as it began
            os._exit(0)
        for end in ends:
            os.close(end)
        if child:
            with suppress(OSError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _reduce_and_exit(value: Any, answer: int) -> NoReturn:
    """Reduces the value in a forked child, writes a byte to `answer` to show that it survived, and exits.

    It closes the other descriptors first, so that nothing is written twice to the kernel's files and sockets.
    """
    try:
        with suppress(BaseException):
            os.closerange(0, answer)
            os.closerange(answer + 1, _MAX_DESCRIPTOR)
            registered = copyreg.dispatch_table.get(type(value))
            registered(value) if registered else value.__reduce_ex__(5)
        os.write(answer, b".")
    finally:
        os._exit(0)
