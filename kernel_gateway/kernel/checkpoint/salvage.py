"""Loads what can be loaded of a pickle, and finds the variables that hold something that could not."""

import pickle
import types
import zlib
from collections.abc import Callable, Collection
from contextlib import closing
from typing import Any

from cloudpickle import cloudpickle

from kernel_gateway.kernel import reducers
from kernel_gateway.kernel.checkpoint import arrays, batches, classes, frames, instances, members, nested
from kernel_gateway.kernel.checkpoint.budget import SavingBudget, within_limit
from kernel_gateway.kernel.checkpoint.context import Saving
from kernel_gateway.kernel.checkpoint.members import Members
from kernel_gateway.kernel.checkpoint.pickler import BrokenError, VariablePickler

_NUMBERED_STEPS = 20_000  # after these, all the steps of a variable have one number
# After so many crashes, like calls have one number: at first those in one variable, and then all of them.
_CRASHES_BY_STEP, _CRASHES_BY_VARIABLE = 2, 6
_LIKE_CALLS = 2**32
# Calls that fill in an object, with its place among their arguments.
_FILLERS = {
    cloudpickle._function_setstate: 0,
    cloudpickle._class_setstate: 0,
    reducers.restore_attributes: 0,
    arrays.restore_gradient: 0,
    classes.restore_class_state: 0,
    classes.restore_enum_state: 0,
    instances.restore_content: 0,
    instances.restore_hashable_state: 0,
    instances.restore_state: 0,
    nested.restore_state: 0,
    frames.restore_block_sharing: 0,
    frames.restore_index_sharing: 0,
    members.restore_content: 0,
    batches.restore_batch: 1,
}
_FILLED_AT = {id(filler): place for filler, place in _FILLERS.items()}


class Broken:
    """Stands in for an object that could not be made, and takes whatever the pickle goes on to put in it."""

    def __reduce__(self) -> Any:
        raise BrokenError

    def __setitem__(self, *_: object) -> None:
        pass

    append = extend = add = __setitem__


def _tolerate(opcode: bytes, operands: int) -> tuple[int, Callable[[Any], None]]:
    """Returns an opcode's entry for `Salvager.dispatch`, which puts a `Broken` on the stack if the step fails."""
    step: Any = pickle._Unpickler.dispatch[opcode[0]]

    def tolerant(self: "Salvager") -> None:
        given = self.stack[-operands:]
        depth = len(self.stack) - operands
        try:
            self.begin_step(given)
            if any(_holds_broken(part) for part in given):
                raise pickle.UnpicklingError
            step(self)
        except KeyboardInterrupt:
            raise
        except BaseException:
            if opcode == pickle.BUILD:
                self.give_up_on(given[0])
            elif opcode == pickle.REDUCE and id(given[0]) in _FILLED_AT:
                self.give_up_on(given[1][_FILLED_AT[id(given[0])]])
            self.stack[depth:] = [Broken()]

    return opcode[0], tolerant


def _subject(operands: list[Any]) -> str:
    """Names what a step imports, calls or fills in, and the class that it is given first."""
    first, second, *_ = operands
    if type(first) is str:
        return first
    parts = first, *(second[:1] if type(second) is tuple else ())
    kinds = type, types.FunctionType, types.BuiltinFunctionType
    return " ".join(it.__qualname__ if issubclass(type(it), kinds) else type(it).__qualname__ for it in parts)


def _holds_broken(operand: Any) -> bool:
    """Tells whether an operand is a `Broken`, or a tuple that holds one.

    A call could hide such an argument where `Salvager.whole` would not find it.
    """
    return type(operand) is Broken or (type(operand) is tuple and any(map(_holds_broken, operand)))


class Salvager(pickle._Unpickler):
    """An unpickler that carries on past an object that cannot be made, such as one whose module is gone.

    A step is one import or call. `announce` is given each one's number first, so that the gateway knows which of them
    killed a kernel, and can have the next kernel refuse it.
    """

    stack: list[Any]
    memo: dict[int, Any]
    dispatch = pickle._Unpickler.dispatch | dict(
        _tolerate(opcode, 3 if opcode == pickle.NEWOBJ_EX else 2)
        for opcode in (pickle.REDUCE, pickle.NEWOBJ, pickle.NEWOBJ_EX, pickle.STACK_GLOBAL, pickle.BUILD)
    )

    def __init__(self, file: Any, announce: Callable[[int], None], refused: Collection[int]) -> None:
        super().__init__(file)
        self._announce = announce
        self._refused = refused
        self._steps = self._pickles = self._announced = 0
        self._half_made: dict[int, object] = {}

    def load(self) -> Any:
        self._pickles += 1
        return super().load()

    def begin_step(self, operands: list[Any]) -> None:
        """Announces a step. Raises UnpicklingError if it is refused."""
        self._steps += 1
        own = self._steps if self._steps <= _NUMBERED_STEPS else _NUMBERED_STEPS + self._pickles
        anywhere = _LIKE_CALLS + zlib.crc32(_subject(operands).encode(errors="replace"))
        here = anywhere + _LIKE_CALLS + self._pickles
        if any(it in self._refused for it in (own, here, anywhere)):
            raise pickle.UnpicklingError
        crashes = len(self._refused)
        if crashes >= _CRASHES_BY_VARIABLE:
            number = anywhere
        else:
            number = own if crashes < _CRASHES_BY_STEP or self._steps > _NUMBERED_STEPS else here
        if number != self._announced:
            self._announced = number
            self._announce(number)

    def give_up_on(self, half_made: object) -> None:
        self._half_made[id(half_made)] = half_made
        if type(half_made) in batches.CONTAINERS:
            half_made.clear()  # type: ignore[attr-defined]  # it may have failed for want of memory

    def whole(self, values: dict[str, Any], known: Members, memory_mb: int) -> dict[str, Any]:
        """Returns the values that hold nothing broken, as far as pickling them again can tell."""
        kept = {}
        for name, value in values.items():
            saving = Saving(SavingBudget(2 * memory_mb, only_small=False), may_run_foreign=True)
            with closing(VariablePickler(saving.writer(), saving, known, self._half_made)) as pickler:
                try:
                    with within_limit(memory_mb):
                        pickler.dump_variable(name, value)
                    kept[name] = value
                except Exception:
                    continue
        return kept
