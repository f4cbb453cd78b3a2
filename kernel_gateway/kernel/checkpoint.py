"""A kernel's variables as a stream of two pickles: what is around them, then all of them at once.

One pickle for all keeps shared objects shared. The names in `pickling` and `reducers` that a checkpoint refers to are
part of the stored format.
"""

import builtins
import importlib
import os
import pickle
import sys
import types
from contextlib import closing, suppress
from typing import Any, NamedTuple

from kernel_gateway.kernel.inventory import namespace, variables
from kernel_gateway.kernel.pickling import Salvager, VariablePickler, bound_in_turn, unpicklable


class Surroundings(NamedTuple):
    """What cells commonly change outside their variables. Paths in the workspace are relative, since a fork moves."""

    folder: str
    environment: dict[str, str]
    path: list[str]

    @classmethod
    def now(cls, workspace: str) -> "Surroundings":
        def relative(path: str) -> str:
            return os.path.relpath(path, workspace) if (path + os.sep).startswith(workspace + os.sep) else path

        folder = os.curdir
        with suppress(OSError):  # it was deleted
            folder = relative(os.getcwd())
        return cls(folder, dict(os.environ), [relative(str(entry)) for entry in sys.path])

    def since(self, start: "Surroundings") -> "Surroundings":
        environment = dict(self.environment.items() - start.environment.items())
        return Surroundings(self.folder, environment, [entry for entry in self.path if entry not in start.path])


def save(sink: Any, changes: Surroundings, memory_mb: int) -> list[str]:
    """Returns the names that were left out."""
    values = variables()
    skipped = unpicklable(values, memory_mb)
    for name in skipped:
        del values[name]
    pickle.dump((*changes, _submodules(values)), sink)
    with closing(VariablePickler(sink, values, memory_mb)) as pickler:
        pickler.dump(bound_in_turn(values))
    return skipped


def load(source: Any, workspace: str, *, salvage: bool) -> list[str]:
    """All or nothing, unless `salvage` is set: then it is slower, and returns the names that failed."""
    folder, environment, path, submodules = pickle.load(source)
    os.environ.update(environment)
    sys.path += [entry for entry in (os.path.join(workspace, entry) for entry in path) if entry not in sys.path]
    with suppress(OSError):
        os.chdir(os.path.join(workspace, folder))
    names, before = namespace(), dict(namespace())
    try:
        values, skipped = Salvager(source).salvage() if salvage else (pickle.load(source), [])
    finally:  # loading defines names in an order of its own, and broken ones too
        names.clear()
        names.update(before)
    for name in submodules:
        with suppress(Exception):
            importlib.import_module(name)
    names.update(values, __builtins__=builtins)
    return skipped


def _submodules(values: dict[str, Any]) -> list[str]:
    """After `import xml.etree.ElementTree`, the variable is only `xml`."""
    packages = tuple(f"{value.__name__}." for value in values.values() if isinstance(value, types.ModuleType))
    return [name for name in list(sys.modules) if name.startswith(packages) and "._" not in name]
