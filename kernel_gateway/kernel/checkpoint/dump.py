"""One try at pickling a list of variables. From the first that needs foreign code on, a child does the work."""

import importlib
import math
import sys
import time
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from typing import Any, Literal, NamedTuple

from kernel_gateway.kernel.checkpoint.budget import NotSmallError, within_limit
from kernel_gateway.kernel.checkpoint.context import Saving
from kernel_gateway.kernel.checkpoint.foreign import ForeignCodeError
from kernel_gateway.kernel.checkpoint.members import Members
from kernel_gateway.kernel.checkpoint.pickler import VariablePickler
from kernel_gateway.kernel.checkpoint.pieces import Piece
from kernel_gateway.kernel.checkpoint.spans import SpanTable
from kernel_gateway.kernel.forked_child import ChildEndedError, ForkedChild, Send

# "changing" is a variable that a thread changed while it was read.
Cause = Literal["large", "foreign", "changing", "memory", "error"]

_CAUSES: dict[type, Cause] = {NotSmallError: "large", ForeignCodeError: "foreign", MemoryError: "memory"}
_STUCK_SECONDS = 0.2
_SMALL_SILENCE_SECONDS = 0.15
_IMPORTED_TO_SAVE = ("numpy", "pyarrow")  # by polars' reducers


class LeftOutError(Exception):
    """A try failed because of one variable."""

    def __init__(self, name: str, cause: Cause) -> None:
        super().__init__(name, cause)
        self.name, self.cause = name, cause


class Dumped(NamedTuple):
    """What a try stored. `changed` says what variables come back without, and `foreign` which ran foreign code."""

    stream: list[Piece]
    spans: SpanTable
    changed: dict[str, str]
    foreign: set[str]


class Dump:
    """Pickles variables once. Afterwards `seconds` has the time that each took, even if it failed."""

    def __init__(self, saving: Saving, members: Members, child: ForkedChild | None, changing: Collection[str]) -> None:
        self.seconds: dict[str, float] = {}
        self._saving = saving
        self._child = child
        self._changing = changing
        self._file = saving.writer()
        self._pickler = VariablePickler(self._file, saving, members)

    def run(self, values: Mapping[str, Any], foreign: Collection[str]) -> Dumped:
        """Pickles the values in their order. Raises LeftOutError."""
        names = list(values)
        first = next((place for place, name in enumerate(names) if name in foreign), len(names))
        with closing(self._pickler):
            with within_limit(self._saving.budget.memory_mb):
                for name in names[:first]:
                    self._add(name, values[name])
            if first == len(names):
                return self._finish()
            if self._child is None:
                raise LeftOutError(names[first], "error")
            try:
                return self._finish_in_child(self._child, {name: values[name] for name in names[first:]})
            finally:
                self._child.end()

    def _add(self, name: str, value: Any) -> None:
        started, waited = time.monotonic(), 0.0
        try:
            self._pickler.dump_variable(name, value, is_changing=name in self._changing)
        except KeyboardInterrupt:
            waited = time.monotonic() - started
            raise
        except BaseException as error:  # a panic in Rust is no Exception
            is_changing = type(error) is RuntimeError and name not in self._changing  # as in "changed size"
            raise LeftOutError(name, "changing" if is_changing else _CAUSES.get(type(error), "error")) from None
        finally:
            self.seconds[name] = waited if waited > _STUCK_SECONDS else self._saving.budget.seconds
        self._file.cut()

    def _finish(self) -> Dumped:
        saving = self._saving
        if not saving.budget.only_small and (largest := saving.spans.too_large(saving.budget.memory_mb * 2**20)):
            raise LeftOutError(largest, "error")
        spans = saving.spans.store(saving.blobs.put) if saving.blobs else SpanTable([], [], [])
        return Dumped(self._file.finish(), spans, saving.changed, saving.foreign)

    def _finish_in_child(self, child: ForkedChild, values: dict[str, Any]) -> Dumped:
        """Has a child carry on with its copy of the pickler, and passes on the blobs that it makes."""
        name, started, blobs = next(iter(values)), time.monotonic(), self._saving.blobs
        patience = _SMALL_SILENCE_SECONDS if self._saving.budget.only_small else math.inf
        try:
            child.start(lambda send: self._work_as_child(values, send))
        except OSError:
            raise LeftOutError(name, "error") from None
        while True:
            try:
                message = child.receive(patience)
            except (TimeoutError, ChildEndedError) as error:
                self.seconds[name] = time.monotonic() - started
                if isinstance(error, TimeoutError):
                    raise LeftOutError(name, "large") from None
                raise LeftOutError(name, "memory" if error.was_killed else "error") from None
            match message:
                case bytes() if blobs:
                    blobs.put(message)
                case str():
                    name, started = message, time.monotonic()
                case outcome, seconds, used, imported:
                    self.seconds |= seconds
                    for module in imported:  # or each child would import it again
                        with suppress(Exception):
                            importlib.import_module(module)
                    if not isinstance(outcome, Dumped):
                        raise outcome
                    if blobs:
                        blobs.reuse(used)
                    return outcome

    def _work_as_child(self, values: dict[str, Any], send: Send) -> None:
        """Sends each variable's name as it starts on that, each new blob, and at the end how it went."""
        blobs = self._saving.blobs
        self._saving.allow_foreign_code()
        if blobs:
            blobs.divert(lambda _, data: send(data))
        outcome: Dumped | LeftOutError
        try:
            with within_limit(self._saving.budget.memory_mb):
                for name, value in values.items():
                    send(name)
                    self._add(name, value)
            outcome = self._finish()
        except LeftOutError as error:
            outcome = error
        imported = [module for module in _IMPORTED_TO_SAVE if sys.modules.get(module)]
        send((outcome, self.seconds, blobs.used if blobs else [], imported))
