"""Keeps what an object's own way of pickling leaves out: its attributes, and the identity of its `__dict__`."""

import collections
import copyreg
import ctypes
import datetime
import decimal
import enum
import functools
import sys
import types
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from kernel_gateway.kernel.checkpoint.classes import is_from_cell
from kernel_gateway.kernel.checkpoint.context import Saving
from kernel_gateway.kernel.output.displays import is_small_plain

_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__")
# Each pickles a subclass as a call with the base's own arguments, whatever the subclass's `__init__` takes.
_CONTAINERS = (collections.defaultdict, collections.OrderedDict, collections.Counter, collections.deque, set)
_FIELDS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_SCALARS = frozenset({str, bytes, int, float, bool, type(None)})
_KEYS = _SCALARS | {datetime.date, datetime.datetime, decimal.Decimal, uuid.UUID}
_SETTING_BYTES = 1024
_KEY_DEPTH, _KEY_PARTS = 3, 8
# Objects that hold data and are left out of their library's pickles. By package and name.
_PRIVATE_DATA = frozenset({("PIL", "_exif"), ("requests", "_next")})
_UNSHARED = 2  # the reference count of a `__dict__` that only its object and one call hold
_NEW = copyreg.__newobj__  # type: ignore[attr-defined]

_get_dict = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)(
    ("PyObject_GenericGetDict", ctypes.pythonapi)
)
# Unlike an assignment, it works on a `SimpleNamespace`.
_set_dict = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.py_object, ctypes.c_void_p)(
    ("PyObject_GenericSetDict", ctypes.pythonapi)
)


def _own_dict(value: Any) -> dict[str, Any]:
    """Gives the object's `__dict__`, past any property of that name."""
    found: dict[str, Any] = _get_dict(ctypes.py_object(value), None) if type(value).__dictoffset__ else {}
    return found


def with_shared_dicts(instances: list[Any]) -> list[Any]:
    """Returns the instances whose `__dict__` something else holds too."""
    counts = list(map(sys.getrefcount, map(vars, instances)))
    if max(counts) <= _UNSHARED:
        return []
    return [each for each, count in zip(instances, counts, strict=True) if count > _UNSHARED]


class InstanceReducer:
    """Reduces an object with all of its attributes.

    `can_save` tries a value out, since a class may have left it out because it cannot be pickled.
    """

    def __init__(self, saving: Saving, can_save: Callable[[Any], bool]) -> None:
        self._saving = saving
        self._can_save = can_save
        self._hook_owners: dict[type, type] = {}

    def reduce(self, value: Any, reduce_specially: Callable[[Any], Any]) -> Any:
        """Returns the object's reduction, with the attributes added that it would leave out.

        `reduce_specially` gives NotImplemented for an object that is to be asked for its own reduction.
        """
        kind = type(value)
        if not (kind.__dictoffset__ or hasattr(kind, "__slots__")):
            return reduce_specially(value)
        if (owner := self._hook_owners.get(kind)) is None:
            owner = self._hook_owners[kind] = next(it for it in kind.__mro__ if not vars(it).keys().isdisjoint(_HOOKS))
        is_shared = sys.getrefcount(_own_dict(value)) > _UNSHARED  # before a reduction holds it too
        if owner in _CONTAINERS and owner is not kind and not hasattr(kind, "__setstate__"):
            return _reduce_container(value, owner)
        has_own_hash = type(kind.__hash__) is types.FunctionType and (owner is object or is_from_cell(owner))
        keys = _keys_of(value) if has_own_hash else None
        if (reduced := reduce_specially(value)) is NotImplemented:
            if owner is object and not is_shared and not keys:
                return NotImplemented
            reduced = value.__reduce_ex__(5)
        if isinstance(reduced, str):
            return reduced
        make, arguments, state, items, pairs, setter = (reduced + (None,) * 4)[:6]
        shared = _own_dict(value) if is_shared and (owner is object or self._can_save(_own_dict(value))) else None
        sure, spare = self._left_out(value, owner, state, can_remake=make is not _NEW or hasattr(kind, "__setstate__"))
        parts = state, setter, sure, spare, shared
        if keys and make is _NEW and len(arguments) == 1:
            return restore_hashable, (*arguments, keys), parts, items, pairs, restore_hashable_state
        if not (sure or spare or shared is not None):
            return reduced
        return make, arguments, parts, items, pairs, restore_state

    def _left_out(self, value: Any, owner: type, state: Any, *, can_remake: bool) -> tuple[Any, Any]:
        """Returns the attributes that `state` lacks: those to set after loading, and those to set if loading has not.

        One that a library's class uses is the library's to set. If it is private, it is most often a cache or a handle.
        """
        sure: dict[str, Any] = {}
        spare: dict[str, Any] = {}
        bases = type(value).__mro__
        libraries = () if is_from_cell(owner) else [it for it in bases if _package(it) == _package(owner)]
        for name, attribute in (_not_in(state, value) | self._chain(value)).items():
            is_librarys = _is_used(name, libraries) and not name.endswith("__")
            if (_package(owner), name) in _PRIVATE_DATA:
                if attribute is not None and self._can_save(attribute):
                    sure[name] = attribute
                elif attribute is not None:
                    self._saving.note_missing(f"attribute {name}")
            elif is_librarys and name.startswith("_"):
                if _is_private_setting(type(value), name, attribute):
                    spare[name] = attribute
            elif type(attribute) in _SCALARS or self._can_save(attribute):
                (spare if is_librarys else sure)[name] = attribute
            elif name.endswith("__") or not (can_remake and _is_used(name, bases)):
                self._saving.note_missing(f"attribute {name}")
        if _package(owner) == "PIL" and _own_dict(value).get("is_animated", getattr(value, "format", "") == "GIF"):
            self._saving.note_missing("other frames")
        return sure, spare

    def _chain(self, value: Any) -> dict[str, Any]:
        """Returns the attributes that link an exception to earlier ones."""
        if not issubclass(type(value), BaseException):
            return {}
        if value.__traceback__ is not None:
            self._saving.note_missing("traceback")
        names = "__cause__", "__context__", "__suppress_context__"  # setting the first changes the last
        chain = {name: getattr(value, name) for name in names}
        return chain if any(it is not None and it is not False for it in chain.values()) else {}


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _is_private_setting(kind: type, name: str, attribute: Any) -> bool:
    """Tells whether an attribute is plain data that a method would fail without, as the class has no default for it."""
    is_cache = "cache" in name or "hash" in name  # a string's hash differs from one process to the next
    return not is_cache and not hasattr(kind, name) and is_small_plain(attribute, _SETTING_BYTES)


def _is_used(name: str, kinds: Iterable[type]) -> bool:
    return any(name in _names_in(kind) for kind in kinds)


@functools.lru_cache(256)
def _names_in(kind: type) -> frozenset[str]:
    """Returns the names that a class defines, or that its methods use."""
    names = set(vars(kind))
    for member in vars(kind).values():
        if type(function := member.fget if type(member) is property else member) is types.FunctionType:
            names.update(function.__code__.co_names, (it for it in function.__code__.co_consts if type(it) is str))
    return frozenset(names)


def _slots(value: Any) -> dict[str, Any]:
    state: Any = object.__getstate__(value)
    return state[1] if type(state) is tuple else {}


def _not_in(state: Any, value: Any) -> dict[str, Any]:
    """Returns the object's attributes that the state does not have by name."""
    own = _own_dict(value)
    parts = [it for it in (state[:4] if type(state) is tuple else (state,)) if type(it) is dict or it is own]
    parts += [it["__dict__"] for it in parts if type(dict.get(it, "__dict__")) is dict]
    attributes = _slots(value) if any(part is own for part in parts) else {**own, **_slots(value)}
    for part in parts:
        attributes = {name: attribute for name, attribute in attributes.items() if name not in part}
    return {name: attribute for name, attribute in attributes.items() if type(name) is str}


def _keys_of(value: Any) -> dict[str, Any] | None:
    """Returns the attributes that an object's hash is likely to use, if it has others that could lead back to it."""
    attributes = _not_in(None, value)
    keys = {name: it for name, it in attributes.items() if _is_key(it, _KEY_DEPTH)}
    return keys if len(keys) < len(attributes) else None


def _is_key(value: Any, depth: int) -> bool:
    """Tells whether a value is plain, or a small hashable one that is made of such values, and so is in no cycle."""
    if type(value) in _KEYS or issubclass(type(value), enum.Enum) or is_small_plain(value, _SETTING_BYTES):
        return True
    if issubclass(type(value), tuple | frozenset):
        parts = value
    elif type(type(value).__hash__) is types.FunctionType and is_from_cell(type(value)):
        parts = _not_in(None, value).values()
    else:
        return False
    return depth > 0 and len(parts) <= _KEY_PARTS and all(_is_key(part, depth - 1) for part in parts)


def _reduce_container(value: Any, base: Any) -> Any:
    """Reduces an instance of a container's subclass, to be made and filled without running the subclass's code."""
    slots = _slots(value)
    if isinstance(value, collections.defaultdict):
        slots["default_factory"] = value.default_factory
    if isinstance(value, collections.OrderedDict):  # it may be a Counter too
        base = collections.OrderedDict
    content = dict(base.items(value)) if issubclass(base, dict) else list(base.__iter__(value))
    own = _own_dict(value) if type(value).__dictoffset__ else None
    arguments = ((), value.maxlen) if base is collections.deque else ()
    return restore_empty, (type(value), base, arguments), (base, content, slots, own), None, None, restore_content


def restore_empty(kind: type, base: Any, arguments: tuple[Any, ...]) -> Any:
    value = base.__new__(kind)
    if arguments:
        base.__init__(value, *arguments)
    return value


def restore_content(value: Any, parts: tuple[Any, ...]) -> None:
    base, content, slots, own = parts
    restore_state(value, (None, None, slots, {}, own))
    if issubclass(base, dict):
        for key, item in content.items():
            base.__setitem__(value, key, item)
    else:
        (set.update if base is set else base.extend)(value, content)


def restore_hashable(kind: Any, keys: dict[str, Any]) -> Any:
    """Makes an object with the attributes that it hashes by.

    In a cycle, pickle puts an object in a set or a dictionary before it gives the object its state.
    """
    restore_state(value := kind.__new__(kind), (None, None, keys, {}, None))
    return value


def restore_hashable_state(value: Any, parts: tuple[Any, ...]) -> None:
    _own_dict(value).clear()  # so that the attributes are in their old order
    restore_state(value, parts)


def restore_state(value: Any, parts: tuple[Any, ...]) -> None:
    state, setter, sure, spare, shared = parts
    if state is not None:
        (setter or _build)(value, state)
    if shared is not None:
        _set_dict(ctypes.py_object(value), ctypes.py_object(shared), None)
    present = {*_own_dict(value), *_slots(value)} if spare else ()
    for name, attribute in ({name: it for name, it in spare.items() if name not in present} | sure).items():
        if isinstance(getattr(type(value), name, None), _FIELDS):
            object.__setattr__(value, name, attribute)
        else:
            _own_dict(value)[name] = attribute


def _build(value: Any, state: Any) -> None:
    """Does what pickle does with a state."""
    if hasattr(type(value), "__setstate__"):
        value.__setstate__(state)
        return
    attributes, slots = state if type(state) is tuple else (state, None)
    _own_dict(value).update(attributes or {})
    for name, attribute in (slots or {}).items():
        setattr(value, name, attribute)
