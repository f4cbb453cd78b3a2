"""Keeps a value that is also a module's attribute, as after `from cfg import CONF`, one object with it."""

import importlib
import itertools
import os
import sys
import types
from collections.abc import Iterable
from typing import Any, NamedTuple

from kernel_gateway.kernel.checkpoint.batches import has_plain_instances

# Copies of these would be cut off from their modules, however a cell came by them.
_ALWAYS = ("random", "numpy.random", "os", "dataclasses", "matplotlib", "pandas", "numpy", "math")
# These are saved by name anyway, or cannot change.
_NOT_TRACKED = (type, types.ModuleType, tuple, frozenset, str, bytes, int)
_REFILLED = (dict, list, set)


class Member(NamedTuple):
    module: str
    name: str
    is_own: bool  # whether the module is in the workspace


class Members:
    """The attributes of the workspace's modules, and the public ones of the libraries that cells have named."""

    def __init__(self, workspace: str) -> None:
        self.by_id: dict[int, Member] = {}
        self._workspace = os.path.join(workspace, "")
        self._own: list[str] = []
        self._module_count = 0
        self._libraries: dict[int, Member] = {}
        self._library_sizes: list[tuple[str, int]] = []

    def refresh(self, named: Iterable[str]) -> None:
        if self._module_count != len(sys.modules):
            self._module_count = len(sys.modules)
            files = ((name, _attributes(name).get("__file__")) for name in list(sys.modules))
            self._own = [name for name, file in files if isinstance(file, str) and file.startswith(self._workspace)]
        libraries = dict.fromkeys(itertools.chain(_ALWAYS, sorted(set(named) - {"__main__", "builtins", *self._own})))
        if self._library_sizes != (sizes := [(name, len(_attributes(name))) for name in libraries]):
            self._library_sizes, self._libraries = sizes, _index(libraries, is_own=False)
        self.by_id = self._libraries | _index(self._own, is_own=True) if self._own else self._libraries

    def find(self, value: Any) -> Member | None:
        member = self.by_id.get(id(value))
        return member if member and _attributes(member.module).get(member.name) is value else None

    def reduce(self, member: Member, value: Any) -> Any:
        """None if the value is to be saved as any other, and then given to `restore_attribute`."""
        kind, place = type(value), (member.module, member.name)
        content = value if kind in _REFILLED and member.module != "sys" else None
        if member.is_own and (kind is types.SimpleNamespace or has_plain_instances(kind, self._own)):
            content = None if hasattr(kind, "__slots__") else vars(value)
        if content is not None:  # filled in place, since the module may hold it in other ways too
            return restore_container, (*place, kind), (content.copy(),), None, None, restore_content
        is_from_cell = "__main__" in (kind.__module__, kind is types.FunctionType and value.__module__)
        if is_from_cell or (member.is_own and kind not in (object, types.FunctionType)):
            return None
        return restore_library_member, (*place, kind.__name__)


def _attributes(module: str) -> dict[str, Any]:
    """Without waking a module that loads lazily."""
    found = sys.modules.get(module)
    return object.__getattribute__(found, "__dict__") if issubclass(type(found), types.ModuleType) else {}


def _index(modules: Iterable[str], *, is_own: bool) -> dict[int, Member]:
    return {
        id(value): Member(module, name, is_own)
        for module in reversed(list(modules))
        for name, value in list(_attributes(module).items())
        if not name.startswith("__" if is_own else "_") and not issubclass(type(value), _NOT_TRACKED)
    }


def restore_container(module: str, name: str, kind: Any) -> Any:
    names = vars(importlib.import_module(module))
    if type(names.get(name)) is not kind:  # it was assigned after the import
        names[name] = kind.__new__(kind)
    return names[name]


def restore_content(container: Any, state: tuple[Any]) -> None:
    container = container if type(container) in _REFILLED else vars(container)
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(state[0])


def restore_library_member(module: str, name: str, kind: str) -> Any:
    if type(value := getattr(importlib.import_module(module), name)).__name__ != kind:
        raise TypeError("a cell had replaced it")
    return value


def restore_attribute(module: str, name: str, value: Any) -> None:
    """Puts a value back in its module, and in those that imported it from there as they were loaded."""
    names = vars(importlib.import_module(module))
    if type(fresh := names.get(name)) is type(value):
        for other in map(_attributes, list(sys.modules)):
            if other.get(name) is fresh:
                other[name] = value
    names[name] = value
