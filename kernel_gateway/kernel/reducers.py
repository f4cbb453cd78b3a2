"""Reducers for everyday objects that cloudpickle would refuse, or would bring back as something subtly different.

A reducer gives what `__reduce__` would, or NotImplemented to leave the object to cloudpickle. Checkpoints refer to the
`restore_` functions by name, so those are part of the stored format.
"""

import copyreg
import functools
import gc
import importlib
import io
import operator
import os
import pathlib
import pickle
import re
import sys
import types
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_DISPATCHER = functools.singledispatch(repr)
_DISPATCHER_PARTS = ("register", "dispatch", "registry", "_clear_cache")


def reduce(value: Any) -> Any:
    reducer = _REDUCERS.get(type(value))
    return reducer(value) if reducer else NotImplemented


def restore_attributes(value: Any, attributes: dict[str, Any]) -> None:
    """Puts attributes straight into an object's `__dict__`, past any `__setstate__` or `__setattr__`."""
    vars(value).update(attributes)


def restore_member(module: str, name: str) -> Any:
    """Returns a module's attribute. Only checkpoints in format 1 use it."""
    return getattr(importlib.import_module(module), name)


def restore_view(base: Any, shape: Any, dtype: Any, offset: int, strides: Any, is_writeable: bool) -> Any:
    """Rebuilds a NumPy view of `base`. Only checkpoints in format 1 use it."""
    view = type(base)(shape, dtype, base.ravel("K"), offset, strides)
    view.flags.writeable &= is_writeable
    return view


def restore_cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def restore_dispatcher(registry: dict[type, Any]) -> Any:
    dispatcher = functools.singledispatch(registry[object])
    for kind, function in registry.items():
        dispatcher.register(kind, function)
    return dispatcher


def restore_path(relative: str) -> pathlib.Path:
    return pathlib.Path(os.environ["PWD"], relative)


def _refuse(_: object) -> Any:
    raise pickle.PicklingError


def reduce_exception(error: BaseException) -> Any:
    """Reduces an exception so that loading it does not call its `__init__`.

    Pickle would call a class's own `__init__` with the arguments that it gave to its base's.
    """
    kind = type(error)
    if isinstance(kind.__init__, types.FunctionType) and kind.__reduce__ is BaseException.__reduce__:
        return copyreg.__newobj__, (kind,), {**vars(error), "args": error.args}  # type: ignore[attr-defined]
    return NotImplemented


def _is_importable(function: Any) -> bool:
    with suppress(AttributeError, KeyError):
        module = function.__module__
        return module != "__main__" and operator.attrgetter(function.__qualname__)(sys.modules[module]) is function
    return False


def _attributes(value: object, *but: str) -> dict[str, Any]:
    return {name: attribute for name, attribute in vars(value).items() if name not in but}


def _cached(function: Any) -> Any:
    return NotImplemented if _is_importable(function) else reduce_cached(function)


def reduce_cached(function: Any) -> Any:
    """Saves a function of `functools.lru_cache` by value, without what it has cached."""
    arguments = function.__wrapped__, function.cache_parameters()
    return restore_cached, arguments, _attributes(function, "cache_parameters")


def _function(function: Any) -> Any:
    if function.__code__ is not _DISPATCHER.__code__ or _is_importable(function):  # type: ignore[attr-defined]
        return NotImplemented
    return restore_dispatcher, (dict(function.registry),), _attributes(function, *_DISPATCHER_PARTS)


def _match(match: re.Match[Any]) -> Any:
    arguments = match.string, match.start(), match.endpos
    for method in (match.re.match, match.re.fullmatch):
        if (again := method(*arguments)) and again.regs == match.regs:
            return operator.methodcaller(method.__name__, *arguments), (match.re,)
    raise pickle.PicklingError


def _path(path: pathlib.Path) -> Any:
    """Reduces a path in the workspace to a relative one, since a fork of the session has another workspace."""
    with suppress(KeyError, ValueError):
        return restore_path, (str(path.relative_to(os.environ["PWD"])),)
    return NotImplemented


def _window(make: Any) -> Callable[[Any], Any]:
    """Returns a reducer that keeps a view of a mapping on the mapping itself, where cloudpickle would take a copy."""
    return lambda window: (make, tuple(gc.get_referents(window)))


_REDUCERS: dict[type, Callable[[Any], Any]] = {
    io.TextIOWrapper: _refuse,  # it would become a StringIO
    memoryview: _refuse,  # it would become bytes
    type(functools.cache(repr)): _cached,
    functools.cached_property: lambda value: (type(value), (value.func,), _attributes(value, "lock")),
    types.FunctionType: _function,
    re.Match: _match,
    type(pathlib.Path()): _path,
    types.MappingProxyType: _window(types.MappingProxyType),
    **{
        type(getattr(mapping(), name)()): _window(operator.methodcaller(name))
        for mapping in (dict, OrderedDict)
        for name in ("keys", "values", "items")
    },
}
