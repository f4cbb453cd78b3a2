"""cloudpickle, adapted to a namespace that comes back in a kernel like this one."""

import importlib.util
import linecache
import marshal
import operator
import pickle
import sys
import types
from collections.abc import Callable, Collection
from typing import Any

import cloudpickle

from kernel_gateway.kernel import reducers
from kernel_gateway.kernel.inventory import namespace

_MB = 2**20
_ALWAYS_AFFORDABLE = 32 * _MB
_BOUND_FIRST = (types.ModuleType,), (str, int, float, types.NoneType), (type, types.FunctionType)


class VariablePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, sink: Any, values: dict[str, Any], memory_mb: int | None, broken: Collection[int] = ()) -> None:
        """With no sink, it only finds out whether pickling works. `broken` are the ids of objects to refuse."""
        self._sink = sink
        self._limit = memory_mb and memory_mb * _MB
        self._peak = _peak_memory()
        self._broken = broken
        self._known = dict(reducers.singletons())
        self._views = reducers.ArrayViews(values)
        self._cells: dict[int, tuple[types.CellType, types.CellType]] = {}  # a closure's own, and its stand-in
        super().__init__(types.SimpleNamespace(write=self._write), protocol=5)

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if id(value) in self._broken:
            raise pickle.PicklingError
        if known := self._known.get(id(value)) or self._views.reduce(value):
            return known
        if kind is types.CodeType:
            source = linecache.cache.get(value.co_filename) if value.co_filename.startswith("<") else None
            return restore_code, (importlib.util.MAGIC_NUMBER, marshal.dumps(value), source)
        if (reduced := reducers.reduce(value)) is not NotImplemented:
            return reduced
        reduced = super().reducer_override(value)
        return self._rejoin(value, reduced) if kind is types.FunctionType and reduced is not NotImplemented else reduced

    def _rejoin(self, function: types.FunctionType, reduced: Any) -> Any:
        """cloudpickle would give it private copies of its globals and its closure, which no other code could change."""
        make, (code, names, name, defaults, closure), (attributes, slots), *rest = reduced
        if function.__globals__ is namespace():
            names, slots = _Call(namespace), {**slots, "__globals__": {}}
        if closure:
            pairs = zip(function.__closure__ or (), closure, strict=True)
            closure = tuple(self._cells.setdefault(id(own), (own, empty))[1] for own, empty in pairs)
        return make, (code, names, name, defaults, closure), (attributes, slots), *rest

    def _write(self, data: Any) -> None:
        # The pickler's table of objects can double at once. A save must never be what gets a kernel killed.
        peak, table = _peak_memory(), sys.getsizeof(self)
        if self._limit and peak + 2 * table > 0.95 * self._limit and table + peak - self._peak > _ALWAYS_AFFORDABLE:
            raise MemoryError
        if self._sink is not None:
            self._sink.write(data)

    def close(self) -> None:
        """It refers to itself, and would hold every object until the next collection."""
        self.clear_memo()
        self._cells.clear()
        self._known.clear()


class _Call:
    """Is loaded as the result of a call."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> Any:
        return self._reduced


def bound_in_turn(values: dict[str, Any]) -> object:
    """Loads as `values`, and defines each name on the way: a `__setstate__` or `__hash__` may need the globals."""

    def rank(name: str) -> list[bool]:
        return [not issubclass(type(values[name]), kinds) for kinds in _BOUND_FIRST]

    bindings = [_Call(operator.setitem, _Call(namespace), name, values[name]) for name in sorted(values, key=rank)]
    return _Call(operator.getitem, (bindings, values), 1)


def restore_code(magic: bytes, code: bytes, source: Any) -> Any:
    if magic != importlib.util.MAGIC_NUMBER:
        raise pickle.UnpicklingError("compiled by another version of Python")
    restored = marshal.loads(code)
    if source is not None:  # for tracebacks, and for saving the function as a skill
        linecache.cache[restored.co_filename] = source
    return restored


def unpicklable(values: dict[str, Any], memory_mb: int | None, broken: Collection[int] = ()) -> list[str]:
    names = []
    pickler = VariablePickler(None, values, memory_mb, broken)
    try:
        for name, value in values.items():
            try:
                pickler.dump(value)
            except Exception:
                names.append(name)
                pickler.clear_memo()  # or the next name would pass by referring to the same object
    finally:
        pickler.close()
    return names


class _Broken:
    """Stands in for an object that could not be made, and takes whatever the pickle goes on to put in it."""

    def __reduce__(self) -> Any:
        raise pickle.PicklingError

    def __setitem__(self, *_: object) -> None:
        pass

    append = extend = add = __setitem__


def _tolerate(opcode: bytes, operands: int) -> tuple[int, Callable[[Any], None]]:
    step = pickle._Unpickler.dispatch[opcode[0]]

    def tolerant(self: Any) -> None:
        given = self.stack[-operands:]
        depth = len(self.stack) - operands
        try:
            if opcode != pickle.BUILD and any(isinstance(part, _Broken) for part in given):
                raise pickle.UnpicklingError
            step(self)
        except Exception:
            if opcode == pickle.BUILD:
                self.half_made.append(given[0])
            elif opcode == pickle.REDUCE and given[0] in _SETTERS:
                self.half_made.append(given[1][0])
            self.stack[depth:] = [_Broken()]

    return opcode[0], tolerant


_SETTERS = cloudpickle.cloudpickle._function_setstate, cloudpickle.cloudpickle._class_setstate


class Salvager(pickle._Unpickler):
    """Carries on past an object that cannot be made, such as one whose module is gone."""

    dispatch = pickle._Unpickler.dispatch | dict(
        _tolerate(opcode, 3 if opcode == pickle.NEWOBJ_EX else 2)
        for opcode in (pickle.REDUCE, pickle.NEWOBJ, pickle.NEWOBJ_EX, pickle.STACK_GLOBAL, pickle.BUILD)
    )

    def salvage(self) -> tuple[dict[str, Any], list[str]]:
        """The variables that are whole, and the names of the others."""
        self.half_made: list[object] = []
        values = self.load()
        skipped = unpicklable(values, None, set(map(id, self.half_made)))
        return {name: value for name, value in values.items() if name not in skipped}, skipped


def _peak_memory() -> int:
    if sys.platform != "linux":
        return 0  # there is no quota
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
