"""Keeps a value that is also a module's attribute, as after `from cfg import CONF`, one object with it."""

import importlib
import itertools
import os
import sys
import types
from collections.abc import Iterable
from typing import Any, NamedTuple

from kernel_gateway.kernel.checkpoint import sets
from kernel_gateway.kernel.checkpoint.batches import has_plain_instances
from kernel_gateway.kernel.checkpoint.extras.places import Place
from kernel_gateway.kernel.install.packages import preloaded_modules

# Copies of these would be cut off from their modules, however a cell came by them.
_ALWAYS = ("random", "numpy.random", "os", "dataclasses", "matplotlib", "pandas", "numpy", "math")
# These are saved by name anyway, or cannot change.
_NOT_TRACKED = (type, types.ModuleType, tuple, frozenset, str, bytes, int)
_REFILLED = (dict, list, set)


class Member(NamedTuple):
    """A module's global, by the module's name and its own."""

    module: str
    name: str
    is_own: bool  # whether the module is in the workspace


class Replacements(NamedTuple):
    """The attributes that cells have assigned to, which a new kernel does not find by their names."""

    places: set[Place]
    originals: dict[int, Place]  # by id, the functions and classes that were there before
    wrappers: set[int]  # the ids of functions that have taken the name of the one that they replace


class Members:
    """The attributes of the workspace's modules, and the public ones of the libraries that cells have named."""

    def __init__(self, workspace: str) -> None:
        self.by_id: dict[int, Member] = {}
        self.replacements = Replacements(set(), {}, set())
        self._workspace = os.path.join(workspace, "")
        self._own: list[str] = []
        self._module_count = 0
        self._libraries: dict[int, Member] = {}
        self._library_sizes: list[tuple[str, int]] = []

    def refresh(self, named: Iterable[str], replacements: Replacements | None = None) -> None:
        """Looks at the modules again. `named` are the libraries that cells have named."""
        if replacements:
            if replacements.places != self.replacements.places:
                self._library_sizes = []
            self.replacements = replacements
        if self._module_count != len(sys.modules):
            self._module_count = len(sys.modules)
            # To read the others too would cost the kernel its own copy of the pages that they are in.
            later = itertools.filterfalse(preloaded_modules().__contains__, list(sys.modules))
            files = ((name, module_attributes(name).get("__file__")) for name in later)
            self._own = [name for name, file in files if isinstance(file, str) and file.startswith(self._workspace)]
        libraries = dict.fromkeys(itertools.chain(_ALWAYS, sorted(set(named) - {"__main__", "builtins", *self._own})))
        if self._library_sizes != (sizes := [(name, len(module_attributes(name))) for name in libraries]):
            self._library_sizes, self._libraries = sizes, self._index(libraries, is_own=False)
        self.by_id = self._libraries | self._index(self._own, is_own=True) if self._own else self._libraries

    def find(self, value: Any) -> Member | None:
        member = self.by_id.get(id(value))
        return member if member and module_attributes(member.module).get(member.name) is value else None

    def reduce(self, member: Member, value: Any) -> Any:
        """Reduces a value to a reference to its module's attribute.

        Returns None if it has to be copied instead, and given to `restore_attribute`.
        """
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

    def _index(self, modules: Iterable[str], *, is_own: bool) -> dict[int, Member]:
        replaced = self.replacements.places
        return {
            id(value): Member(module, name, is_own)
            for module in reversed(list(modules))
            for name, value in list(module_attributes(module).items())
            if not name.startswith("__" if is_own else "_") and not issubclass(type(value), _NOT_TRACKED)
            if not replaced or (module, (name,)) not in replaced
        }


def module_attributes(module: str) -> dict[str, Any]:
    """Gives a module's globals, without waking one that loads lazily."""
    found = sys.modules.get(module)
    return object.__getattribute__(found, "__dict__") if issubclass(type(found), types.ModuleType) else {}


def restore_container(module: str, name: str, kind: Any) -> Any:
    names = vars(importlib.import_module(module))
    if type(names.get(name)) is not kind:  # it was assigned after the import
        names[name] = kind.__new__(kind)
    return names[name]


def restore_content(container: Any, state: tuple[Any]) -> None:
    container = container if type(container) in _REFILLED else vars(container)
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(state[0])
    if type(container) is set:
        sets.arrange(container, tuple(state[0]), sets.layout_of(state[0]))


def restore_library_member(module: str, name: str, kind: str) -> Any:
    if type(value := getattr(importlib.import_module(module), name)).__name__ != kind:
        raise TypeError("a cell had replaced it")
    return value


def restore_attribute(module: str, name: str, value: Any) -> None:
    """Puts a value back in its module, and in those that imported it from there as they were loaded."""
    names = vars(importlib.import_module(module))
    if type(fresh := names.get(name)) is type(value):
        for other in map(module_attributes, list(sys.modules)):
            if other.get(name) is fresh:
                other[name] = value
    names[name] = value
