"""Names an attribute of a module, or of something in one, in a way that holds in any kernel."""

import functools
import importlib
import sys
import types
from typing import Any, NamedTuple

ABSENT = object()


class Place(NamedTuple):
    """Where a value is: a module's name, and the path of attributes that leads from that module to the value."""

    module: str
    path: tuple[str, ...]

    def __str__(self) -> str:
        return ".".join((self.module, *self.path))

    def owner(self) -> Any:
        return functools.reduce(getattr, self.path[:-1], sys.modules[self.module])

    def read(self) -> Any:
        """Returns the value, or ABSENT. Imports nothing."""
        try:
            owner = self.owner()
            if type(owner) is types.ModuleType or isinstance(owner, type):
                return vars(owner).get(self.path[-1], ABSENT)
            return getattr(owner, self.path[-1])
        except Exception:
            return ABSENT

    def write(self, value: Any) -> None:
        """Sets the value, or deletes it if that is ABSENT."""
        importlib.import_module(self.module)
        if self.read() is value:
            return
        if value is ABSENT:
            delattr(self.owner(), self.path[-1])
        else:
            setattr(self.owner(), self.path[-1], value)


def restore_original(place: Place) -> Any:
    """Returns what importing its module puts at a place.

    A checkpoint's own changes are made only once all of it is loaded.
    """
    importlib.import_module(place.module)
    if (value := place.read()) is ABSENT:
        raise AttributeError(str(place))
    return value


def place_of(value: Any) -> Place | None:
    """Returns the place of a module or an imported class, or None for any other value. A module's path is empty."""
    if issubclass(type(value), types.ModuleType):
        name = object.__getattribute__(value, "__dict__").get("__name__")
        return Place(name, ()) if name != "__main__" and sys.modules.get(name) is value else None
    if issubclass(type(value), type) and value.__module__ != "__main__":
        place = Place(value.__module__, tuple(value.__qualname__.split(".")))
        return place if place.read() is value else None
    return None


def follow(start: Place, names: tuple[str, ...]) -> Place | None:
    """Returns the place that the attributes `names` lead to, or None if one on the way is missing.

    The result starts from the last module or class on the way.
    """
    for name in names:
        if start.path:
            if (value := start.read()) is ABSENT:
                return None
            start = place_of(value) or start
        start = Place(start.module, (*start.path, name))
    return start
