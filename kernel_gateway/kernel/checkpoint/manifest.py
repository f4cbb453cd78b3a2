"""What a checkpoint's root leads to: the list of its variables, and what is around them."""

import importlib
import io
import os
import pickle
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from kernel_gateway.kernel.checkpoint.extras.collect import NO_EXTRAS, ExtrasIndex
from kernel_gateway.kernel.checkpoint.pieces import BlobFetcher, Piece, Put, store
from kernel_gateway.kernel.checkpoint.spans import SpanTable
from kernel_gateway.wire.blobs import MAX_ROOT_BYTES


class Surroundings(NamedTuple):
    """What cells commonly change outside their variables. Paths in the workspace are relative, since a fork moves."""

    folder: str
    environment: dict[str, str]
    path: list[str]
    unset: tuple[str, ...] = ()  # environment variables
    ahead: int = 0  # how many of `path` come before the entries that a kernel starts with
    removed: tuple[str, ...] = ()  # from those

    @classmethod
    def now(cls, workspace: str) -> "Surroundings":
        def relative(path: str) -> str:
            return os.path.relpath(path, workspace) if (path + os.sep).startswith(workspace + os.sep) else path

        folder = os.curdir
        with suppress(OSError):  # it was deleted
            folder = relative(os.getcwd())
        return cls(folder, dict(os.environ), [relative(str(entry)) for entry in sys.path])

    def since(self, start: "Surroundings") -> "Surroundings":
        environment = dict(sorted(self.environment.items() - start.environment.items()))
        unset = tuple(sorted(start.environment.keys() - self.environment.keys()))
        ahead = next((place for place, entry in enumerate(self.path) if entry in start.path), 0)
        added = [entry for entry in self.path if entry not in start.path]
        removed = tuple(entry for entry in start.path if entry not in self.path)
        return Surroundings(self.folder, environment, added, unset, ahead, removed)

    def restore(self, workspace: str) -> None:
        os.environ.update(self.environment)
        for name in self.unset:
            os.environ.pop(name, None)
        added = [os.path.join(workspace, entry) for entry in self.path]
        now = zip(sys.path, Surroundings.now(workspace).path, strict=True)
        others = [entry for entry, relative in now if entry not in added and relative not in self.removed]
        sys.path[:] = *added[: self.ahead], *others, *added[self.ahead :]
        with suppress(OSError):
            os.chdir(os.path.join(workspace, self.folder))


class SurroundingsWatch:
    """Tells how the surroundings differ from those that it started in. It works that out only when they change."""

    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._start = self._changes = Surroundings.now(workspace)
        self._seen: object = None

    def changes(self) -> Surroundings:
        folder = None
        with suppress(OSError):
            folder = os.getcwd()
        # Reading the environment the public way decodes each name and value.
        if (seen := (folder, dict(getattr(os.environ, "_data", os.environ)), sys.path[:])) != self._seen:
            self._changes, self._seen = Surroundings.now(self._workspace).since(self._start), seen
        return self._changes


class Manifest(NamedTuple):
    """Lists a checkpoint's variables and extras, and says where their data is.

    `stream` has one pickle for each of `stored`. `early` and `modules` are bound first, for a `__setstate__` to use.
    """

    surroundings: Surroundings
    names: list[str]  # in the order in which cells defined them
    stored: list[str]
    large: list[str]  # left to an older checkpoint of all the variables, which is loaded first
    early: dict[str, Any]
    modules: dict[str, str]
    submodules: list[str]
    imported_from: list[str]
    stream: list[Piece]
    spans: SpanTable
    extras: ExtrasIndex = NO_EXTRAS

    def to_root(self, put: Put) -> bytes:
        root = pickle.dumps(self, 5)
        while len(root) > MAX_ROOT_BYTES // 2:
            root = pickle.dumps(store(put, root), 5)
        return root

    @classmethod
    def from_root(cls, root: bytes, blobs: BlobFetcher, load: Callable[[Any], Any]) -> "Manifest":
        """Reads a manifest with `load`. Its span table names libraries, such as NumPy, which may have gone."""
        found = load(io.BytesIO(root))
        while not isinstance(found, cls):
            found = load(blobs.open(found))
        return found


def import_all(modules: Iterable[str]) -> None:
    for name in modules:
        with suppress(Exception):
            importlib.import_module(name)
