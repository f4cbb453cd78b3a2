"""Saves the variables: either all of them, or only the small ones, which is quick however large the others are."""

import sys
import types
from collections.abc import Collection
from typing import Any

from kernel_gateway.kernel.checkpoint.budget import SMALL_SECONDS, Pressure, SavingBudget, used_memory
from kernel_gateway.kernel.checkpoint.context import Saving
from kernel_gateway.kernel.checkpoint.dump import Dump, Dumped, LeftOutError
from kernel_gateway.kernel.checkpoint.extras.collect import Extras
from kernel_gateway.kernel.checkpoint.fingerprints import SavedBatches
from kernel_gateway.kernel.checkpoint.manifest import Manifest, SurroundingsWatch
from kernel_gateway.kernel.checkpoint.members import Members
from kernel_gateway.kernel.checkpoint.pieces import BlobSender
from kernel_gateway.kernel.forked_child import CAN_FORK, ForkedChild
from kernel_gateway.kernel.inventory import imported_from, variables
from kernel_gateway.wire.chores import Chore, ChoreReport

_ALL_SMALL_SECONDS = 0.1
_EARLY_CHARS = 1000
_FREED_SHARE = 0.9


class Saver:
    """Saves a kernel's variables. It remembers which were slow or failed, so as to try those apart from the rest."""

    def __init__(self, workspace: str, extras: Extras, child: ForkedChild) -> None:
        self._extras = extras
        self._child = child
        self._may_fork = True
        self._pressure = Pressure()
        self._surroundings = SurroundingsWatch(workspace)
        self._members = Members(workspace)
        self._batches = SavedBatches()
        self._large: list[str] = []
        self._failed: list[str] = []
        self._foreign: dict[str, int] = {}  # the variables that need foreign code, with the ids of their values
        self._changing: set[str] = set()
        self._last: set[str] = set()  # large ones that need a child, and may have made it run out of memory
        self._seconds: dict[str, tuple[object, float]] = {}  # with the identity of the value that took them
        self._too_big: dict[str, tuple[object, int]] = {}  # with the memory in use when the value was tried
        self._submodules: tuple[object, list[str]] = None, []

    @property
    def unsaved(self) -> list[str]:
        """The variables that the last save could not keep."""
        return self._failed

    def save(self, blobs: BlobSender, chore: Chore) -> ChoreReport:
        memory_mb, only_small, self._may_fork = chore.memory_mb, chore.only_small, not chore.is_light
        if chore.is_light and 2 * used_memory() > memory_mb * 2**20:  # it has grown since the gateway last heard
            return ChoreReport()
        values = variables()
        self._changing.clear()
        modules = {name: value.__name__ for name, value in values.items() if type(value) is types.ModuleType}
        extras, names = self._extras.find(values), list(values)
        values |= extras.values
        imported = sorted(imported_from())
        self._members.refresh([*modules.values(), *imported], extras.replacements)
        self._foreign = {name: it for name, it in self._foreign.items() if id(values.get(name)) == it}
        stored, dumped = (self._save_small if only_small else self._save_all)(values, blobs, memory_mb)
        large = [name for name in values if name in self._large] if only_small else []
        manifest = Manifest(
            self._surroundings.changes(),
            names,
            stored,
            large,
            {name: value for name, value in values.items() if _is_early(value)},
            modules,
            self._submodules_of(modules.values()),
            imported,
            dumped.stream,
            dumped.spans,
            extras.placement,
        )
        blobs.finish(manifest.to_root(blobs.put))
        skipped = tuple(name for name in values if name in self._failed and name not in large)
        missing = {id(values[name]): what for name, what in dumped.changed.items()}
        changed = {name: missing[id(values[name])] for name in stored if id(values[name]) in missing}
        return ChoreReport(
            skipped=(*skipped, *extras.lost),
            changed=changed | extras.changed,
            large=tuple(large),
            was_light=not (self._failed or self._large or self._foreign),
        )

    def _save_small(self, values: dict[str, Any], blobs: BlobSender, memory_mb: int) -> tuple[list[str], Dumped]:
        """Saves the small variables. One in doubt is tried alone first, since a failure spoils the pickle of all."""
        doubtful = [name for name in values if name in self._large or name in self._failed]
        self._large, self._failed, is_hopeful = self._slowest(values), [], True
        while True:
            for name in doubtful:
                if name not in self._large and name not in self._failed:
                    self._try_alone(name, values, memory_mb)
            left_out = {*self._large, *self._failed}
            names = [name for name in values if name not in left_out]
            try:
                return self._dump(names, values, blobs, SavingBudget(memory_mb, only_small=True))
            except LeftOutError as error:
                (self._large if error.cause == "large" else self._failed).append(error.name)
                later = [name for name in names[names.index(error.name) + 1 :] if name not in self._foreign]
                doubtful, is_hopeful = later if is_hopeful else [], False

    def _save_all(self, values: dict[str, Any], blobs: BlobSender, memory_mb: int) -> tuple[list[str], Dumped]:
        """Saves all the variables. It follows a save of the small ones, which has found those of them that fail."""
        memory = used_memory()
        # Each try can leave the kernel larger, so one that ran out of memory is repeated only once some was freed.
        self._too_big = {
            name: (identity, then)
            for name, (identity, then) in self._too_big.items()
            if name in self._large and _identity(values.get(name)) == identity and memory > _FREED_SHARE * then
        }
        self._failed += self._too_big
        while True:
            names = [name for name in values if name not in self._failed]
            budget = SavingBudget(memory_mb, only_small=False, pressure=self._pressure)
            try:
                saved = self._dump(names, values, blobs, budget)
                self._batches.forget_unmet()
                return saved
            except LeftOutError as error:
                # The limit is checked only now and then, so what a large one took may be blamed on a small one.
                risky = set(self._large).intersection(self._foreign, names)
                if error.cause == "memory" and error.name not in self._large and not risky <= self._last:
                    self._last = risky
                    continue
                self._failed.append(error.name)
                if error.cause == "memory" and not self._pressure.has_come:  # other processes may soon free theirs
                    self._too_big[error.name] = _identity(values[error.name]), memory

    def _slowest(self, values: dict[str, Any]) -> list[str]:
        """Lists the variables that took too long last time, alone or for all the small ones to be quick together."""
        self._seconds = {name: it for name, it in self._seconds.items() if _identity(values.get(name)) == it[0]}
        slow, total = set(), 0.0
        for identity, seconds in sorted(self._seconds.values(), key=lambda pair: pair[1]):
            total += seconds
            if seconds > SMALL_SECONDS or total > _ALL_SMALL_SECONDS:
                slow.add(identity)
        return [name for name, value in values.items() if _identity(value) in slow and not _is_early(value)]

    def _try_alone(self, name: str, values: dict[str, Any], memory_mb: int) -> None:
        self._foreign.pop(name, None)  # it may prove to be large before it needs a child
        try:
            self._dump([name], values, None, SavingBudget(memory_mb, only_small=True))
        except LeftOutError as error:
            (self._large if error.cause == "large" else self._failed).append(name)

    def _dump(
        self, names: list[str], values: dict[str, Any], blobs: BlobSender | None, budget: SavingBudget
    ) -> tuple[list[str], Dumped]:
        """Pickles those variables, or with no `blobs` only finds out whether that works. Raises LeftOutError.

        Also returns the order in which they were pickled.
        """
        earlier, large = (None, ()) if budget.only_small else (self._batches, self._large)
        while True:
            if blobs:
                blobs.start_again()
            order = sorted(_in_order(values, names, large, self._foreign), key=self._last.__contains__)
            ordered = {name: values[name] for name in order}
            saving = Saving(budget, blobs, earlier, may_run_foreign=not CAN_FORK)
            dump = Dump(saving, self._members, self._child if self._may_fork else None, self._changing)
            try:
                dumped = dump.run(ordered, self._foreign)
            except LeftOutError as error:
                if error.cause == "foreign":
                    self._foreign[error.name] = id(values[error.name])
                elif error.cause == "changing":
                    self._changing.add(error.name)
                else:
                    raise
            else:
                if CAN_FORK:
                    self._foreign = {name: it for name, it in self._foreign.items() if name not in ordered}
                    self._foreign |= {name: id(values[name]) for name in dumped.foreign}
                return list(ordered), dumped
            finally:
                self._seconds |= {name: (_identity(values[name]), took) for name, took in dump.seconds.items()}

    def _submodules_of(self, modules: Collection[str]) -> list[str]:
        """Lists the modules' imported submodules. After `import xml.etree.ElementTree`, the variable is only `xml`."""
        packages = tuple(f"{module}." for module in modules)
        if self._submodules[0] != (key := (packages, len(sys.modules))):
            self._submodules = key, [it for it in list(sys.modules) if it.startswith(packages) and "._" not in it]
        return self._submodules[1]


def _identity(value: Any) -> tuple[int, int]:
    """Returns a value's id and, for a container, its length.

    In most cases that tells it from another at the same address, or from itself once it has been emptied.
    """
    return id(value), len(value) if type(value) in (list, tuple, dict, set) else 0


def _is_early(value: Any) -> bool:
    """Tells whether a value is a number, None or a short string, which a load binds before any other variable."""
    kind = type(value)
    if kind is int:
        return bool(value.bit_length() < _EARLY_CHARS)
    return kind in (float, bool, type(None)) or (kind is str and len(value) < _EARLY_CHARS)


def _in_order(values: dict[str, Any], names: list[str], large: Collection[str], foreign: Collection[str]) -> list[str]:
    """Sorts the names into the order in which to save them.

    Definitions come first, since loading may call them, and the large next, so that their bytes stay the same. Of
    those, the ones that need a child come last, since a child copies the memory of the objects that it reads.
    """

    def rank(name: str) -> tuple[int, bool]:
        is_early = name in large or issubclass(type(values[name]), type | types.FunctionType)
        return name in foreign if is_early else 2, name in large

    return sorted(names, key=rank)
