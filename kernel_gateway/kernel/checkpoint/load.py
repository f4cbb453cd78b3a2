"""Loads a checkpoint's variables into the kernel's namespace."""

import builtins
import collections
import gc
import importlib
import pickle
import types
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

from kernel_gateway.kernel.channel import Channel
from kernel_gateway.kernel.checkpoint.budget import has_room, used_memory
from kernel_gateway.kernel.checkpoint.classes import is_from_cell
from kernel_gateway.kernel.checkpoint.context import Loading
from kernel_gateway.kernel.checkpoint.extras.collect import NO_EXTRAS, Extras
from kernel_gateway.kernel.checkpoint.manifest import Manifest, Surroundings, import_all
from kernel_gateway.kernel.checkpoint.members import Members
from kernel_gateway.kernel.checkpoint.pickler import LOADING
from kernel_gateway.kernel.checkpoint.pieces import BlobFetcher
from kernel_gateway.kernel.checkpoint.salvage import Broken, Salvager
from kernel_gateway.kernel.checkpoint.sets import items_of
from kernel_gateway.kernel.inventory import imported_from, namespace, variables
from kernel_gateway.wire import blobs
from kernel_gateway.wire.chores import Chore, ChoreReport, Chunk

_LARGE_BYTES = 2**22
_NO_ORDER = "order in a set"
_HOLDERS = (dict, list, tuple, set, frozenset, collections.deque, types.SimpleNamespace)


class _Unpickler(pickle.Unpickler):
    loading: Loading

    def persistent_load(self, key: Any) -> Any:
        return self.loading if key is LOADING else key


class _Salvager(Salvager):
    loading: Loading
    persistent_load = _Unpickler.persistent_load  # type: ignore[assignment]


class Loader:
    """Loads checkpoints, and reports the names that failed. A `load` is all or nothing, and a `salvage` is slower."""

    def __init__(self, channel: Channel, workspace: str, extras: Extras) -> None:
        self._extras = extras
        self._older: dict[str, Any] = {}  # the values of the checkpoint that was loaded for its large variables
        self._channel = channel
        self._workspace = workspace
        self._preloaded = dict(namespace())

    def load(self, chore: Chore) -> ChoreReport:
        assert chore.root is not None
        fetcher = BlobFetcher(self._channel)
        older, self._older = variables() | self._older, {}
        with self._scratch_namespace() as names:
            manifest = Manifest.from_root(chore.root, fetcher, _salvage if chore.name == "salvage" else pickle.load)
            manifest.surroundings.restore(self._workspace)
            imported_from().update(manifest.imported_from)
            names.update(manifest.early)
            for name, module in manifest.modules.items():
                with suppress(Exception):
                    names[name] = importlib.import_module(module)
            self._extras.prepare(manifest.extras)
            values, sizes, reordered = self._unpickle(manifest, fetcher, chore)
        # A value can come back larger than it was, and the kernel would be killed each time that it had loaded it.
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if has_room(0, chore.memory_mb) or sizes[name] < _LARGE_BYTES:
                break
            dropped = id(values.get(name))
            values = {other: value for other, value in values.items() if id(value) != dropped}
            gc.collect()
        import_all(manifest.submodules)
        values |= {name: older[name] for name in manifest.large if name in older}
        self._define({name: values[name] for name in manifest.names if name in values})
        saved = {*manifest.stored, *manifest.large}
        lost = saved - values.keys()
        if chore.is_older:
            self._older = values
        else:
            lost |= self._extras.put_back(manifest.extras, values) & saved
        skipped = tuple(name for name in (*manifest.names, *manifest.extras.names) if name in lost)
        return ChoreReport(skipped=skipped, changed={name: _NO_ORDER for name in reordered if name not in lost})

    def load_format_1(self, chore: Chore, source: Any) -> list[str]:
        """Loads one stream of two pickles: what is around the variables, and then all of them."""
        *surroundings, submodules = pickle.load(source)
        Surroundings(*surroundings).restore(self._workspace)
        with self._scratch_namespace():
            if chore.name == "salvage":
                salvager = Salvager(source, lambda _: None, ())
                values = self._whole(salvager, stored := salvager.load(), chore)
            else:
                values = stored = pickle.load(source)
        import_all(submodules)
        self._define(values)
        if not chore.is_older:
            self._extras.put_back(NO_EXTRAS, {})
        return [name for name in stored if name not in values]

    def _unpickle(
        self, manifest: Manifest, fetcher: BlobFetcher, chore: Chore
    ) -> tuple[dict[str, Any], dict[str, int], list[str]]:
        """Returns the values, the memory that loading each took, and the names of those with a set in a new order."""
        source, values, sizes = fetcher.open(manifest.stream), {}, {}
        announce = partial(self._announce, chore.memory_mb)
        unpickler = _Salvager(source, announce, chore.refused) if chore.name == "salvage" else _Unpickler(source)
        loading = unpickler.loading = Loading(fetcher, manifest.spans, chore.memory_mb)
        reordered = set()
        # Nothing after a damaged part of the stream can be read.
        with suppress(Exception) if isinstance(unpickler, Salvager) else nullcontext():
            for name in manifest.stored:
                before = used_memory()
                if type(loaded := unpickler.load()) is tuple and type(loaded[0]) is not Broken:
                    namespace()[name] = values[name] = loaded[0]
                    sizes[name] = used_memory() - before
                    if loading.reordered and _shows_order(loaded[0], loading.reordered):
                        reordered.add(id(loaded[0]))
                loading.reordered.clear()
        del unpickler.loading, loading
        if isinstance(unpickler, Salvager):
            values = manifest.early | self._whole(unpickler, values, chore)
        unpickler.memo.clear()
        return values, sizes, [name for name, value in values.items() if id(value) in reordered]

    @contextmanager
    def _scratch_namespace(self) -> Iterator[dict[str, Any]]:
        """Lends the namespace for a load, and resets it to the preloaded names afterwards.

        Loading defines names in an order of its own, and broken ones too.
        """
        names = namespace()
        try:
            yield names
        finally:
            names.clear()
            names.update(self._preloaded)

    def _define(self, values: dict[str, Any]) -> None:
        namespace().update(values, __builtins__=builtins)

    def _whole(self, salvager: Salvager, values: dict[str, Any], chore: Chore) -> dict[str, Any]:
        known = Members(self._workspace)
        known.refresh([*imported_from(), *(getattr(value, "__name__", "") for value in _modules(values))])
        return salvager.whole(values, known, chore.memory_mb)

    def _announce(self, memory_mb: int, step: int) -> None:
        """Names the step that is to blame if the kernel dies. One that has used up the memory stays the one."""
        if used_memory() <= memory_mb * 2**20:
            self._channel.send_chunk(Chunk(blobs.STEP + b"%d" % step))


def _salvage(source: Any) -> Any:
    return Salvager(source, lambda _: None, ()).load()


def _shows_order(value: Any, reordered: list[Any]) -> bool:
    """Tells whether any of the sets is the session's own, and not one that a library's object keeps to itself."""
    if any(is_from_cell(type(item)) for each in reordered for item in items_of(each)):
        return True
    wanted, seen, level = set(map(id, reordered)), set[int](), [value]
    while level and wanted.isdisjoint(seen):
        holders = {id(it): it for it in filter(gc.is_tracked, level) if id(it) not in seen and _is_own_holder(it)}
        seen.update(holders)
        level = gc.get_referents(*holders.values())
    return not wanted.isdisjoint(seen)


def _is_own_holder(value: Any) -> bool:
    return issubclass(kind := type(value), _HOLDERS) or is_from_cell(value if kind is type else kind)


def _modules(values: dict[str, Any]) -> Iterator[Any]:
    return (value for value in values.values() if type(value) is type(builtins))
