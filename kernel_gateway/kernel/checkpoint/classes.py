"""Reducers for the classes that cells define, and for the members of their enums.

cloudpickle makes an empty class and then fills it in. Making it must not run the session's `__init_subclass__` and
metaclass code a second time, since what that code did the first time is saved too.
"""

import abc
import enum
import importlib
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from cloudpickle import cloudpickle

from kernel_gateway.kernel.reducers import restore_attributes


def is_from_cell(kind: type) -> bool:
    return kind.__module__ == "__main__"


def reduce_class(kind: type) -> Any:
    """Reduces, by value, a class that cannot be imported."""
    meta, name, bases, names, *tracking = cloudpickle._class_getnewargs(kind)
    is_enum = issubclass(kind, enum.Enum)
    if is_enum or _library_metaclass(meta) in (type, abc.ABCMeta):
        names["__qualname__"] = kind.__qualname__
        if "__slots__" in vars(kind) and not any(isinstance(base, types.FunctionType) for base in bases):
            names["__slots__"] = vars(kind)["__slots__"]
    arguments = meta, name, bases, names, *tracking
    if is_enum:
        state = {key: value for key, value in vars(kind).items() if key not in ("__dict__", "__weakref__", "_abc_impl")}
        return restore_class, arguments, state, None, None, restore_enum_state
    attributes, slots = cloudpickle._class_getstate(kind)
    return restore_class, arguments, (attributes | _annotations(kind), slots), None, None, restore_class_state


def reduce_member(member: Any) -> Any:
    """Reduces a member of an enum that a cell defined.

    Pickle would look it up by its value, in a class that has no members yet.
    """
    kind = type(member)
    arguments: tuple[Any, ...]
    base: Any = next(base for base in kind.__mro__ if isinstance(vars(base).get("__new__"), types.BuiltinFunctionType))
    if base is object:
        arguments = ()
    elif "__getnewargs__" in vars(base):
        arguments = base.__getnewargs__(member)
    else:
        arguments = base.__reduce__(member)[1]
    return restore_enum_member, (kind, member._name_, base, arguments), vars(member), None, None, restore_attributes


def restore_class(meta: type, name: str, bases: tuple[Any, ...], *rest: Any) -> Any:
    """Makes the empty class, without running the session's `__init_subclass__` or metaclass code."""
    is_enum = issubclass(meta, enum.EnumMeta)
    maker = partial(_make, meta, type if is_enum else _library_metaclass(meta))
    with _without_subclass_hooks(types.resolve_bases(bases)):
        return cloudpickle._make_skeleton_class(maker if is_enum or is_from_cell(meta) else meta, name, bases, *rest)


def restore_class_state(kind: type, state: Any) -> None:
    """Fills in a restored class, and registers it with pydantic if it is a generic model.

    pydantic makes `Box[int]` once and looks it up after that, so it has to be told of the restored class.
    """
    cloudpickle._class_setstate(kind, state)
    generic = vars(kind).get("__pydantic_generic_metadata__", {})
    if (origin := generic.get("origin")) and (arguments := generic.get("args")):
        generics = importlib.import_module("pydantic._internal._generics")
        generics.set_cached_generic_type(origin, arguments, kind, origin, arguments)


def restore_enum_state(kind: type, state: dict[str, Any]) -> None:
    for name, value in state.items():
        type.__setattr__(kind, name, value)


def restore_enum_member(kind: type, name: str, base: Any, arguments: tuple[Any, ...]) -> Any:
    """Makes an enum's member, or returns the one that the class has already if an older checkpoint was loaded first."""
    with suppress(KeyError):
        return vars(kind)["_member_map_"][name]
    return base.__new__(kind, *arguments)


def _annotations(kind: type) -> dict[str, Any]:
    """Returns the attribute that gives a class its annotations, if Python has yet to evaluate them.

    cloudpickle drops the function that would do so.
    """
    if sys.version_info >= (3, 14):
        import annotationlib

        if (annotate := vars(kind).get("__annotate_func__")) and "__annotations_cache__" not in vars(kind):
            try:
                return {"__annotations__": annotate(annotationlib.Format.VALUE)}
            except Exception:  # such as a name that is not defined yet
                return {"__annotations__": annotationlib.call_annotate_function(annotate, annotationlib.Format.STRING)}
    return {}


def _library_metaclass(meta: type) -> type:
    return next(base for base in meta.__mro__ if not is_from_cell(base))


def _make(meta: type, library: Any, name: str, bases: tuple[type, ...], names: dict[str, Any]) -> Any:
    kind = library.__new__(meta, name, bases, names)
    library.__init__(kind, name, bases, names)
    return kind


@contextmanager
def _without_subclass_hooks(bases: tuple[Any, ...]) -> Iterator[None]:
    ancestors = {ancestor for base in bases for ancestor in base.__mro__ if is_from_cell(ancestor)}
    hooks = {kind: vars(kind)["__init_subclass__"] for kind in ancestors if "__init_subclass__" in vars(kind)}
    for kind in hooks:
        type.__delattr__(kind, "__init_subclass__")
    try:
        yield
    finally:
        for kind, hook in hooks.items():
            type.__setattr__(kind, "__init_subclass__", hook)
