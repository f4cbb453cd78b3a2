"""Saves an object that calls cloudpickle itself, as a polars query does for the Python functions in it.

In such a pickle a function would have private copies of its globals. So the pickle gets only a key, and the function is
saved with the variables. polars loads its pickles when the query runs, and until then saves them again as they are.
What it serializes from a restored query therefore has keys, which mean nothing to another process.
"""

import copyreg
import io
import pickle
import re
import threading
import types
import uuid
from collections.abc import Generator
from typing import Any

from cloudpickle import cloudpickle

from kernel_gateway.kernel.checkpoint.context import Reduced, Saving

_KEY = re.compile(rb"checkpoint-key-[0-9a-f]{32}")

_restored: dict[bytes, Any] = {}  # by key, for as long as the kernel runs


def reduce(saving: Saving, value: Any) -> Any:
    """Reduces an object whose `__getstate__` gives bytes."""
    original, thread = cloudpickle.Pickler, threading.get_ident()
    taken: dict[bytes, Any] = {}

    def make_pickler(file: Any, **options: Any) -> Any:
        return _KeyPickler(file, taken) if threading.get_ident() == thread else original(file, **options)

    try:
        cloudpickle.Pickler = make_pickler
        state = _state_of(value)
    finally:
        cloudpickle.Pickler = original
    if _restored:
        taken |= {key: _restored[key] for key in _KEY.findall(state) if key in _restored}
    if taken:
        saving.note_missing("serialize() for use outside this session")
    return copyreg.__newobj__, (type(value),), (state, taken), None, None, restore_state  # type: ignore[attr-defined]


def _state_of(value: Any) -> bytes:
    """Returns an object's pickled state, in a way that an interrupt can stop.

    A query's state is what its `serialize` writes, which takes seconds if it holds a large frame.
    """
    if not hasattr(value, "serialize"):
        return bytes(value.__getstate__())
    state, raised = io.BytesIO(), list[BaseException]()

    def write() -> Generator[int, bytes, None]:
        """Writes to `state`, and notes an interrupt or a lack of memory.

        It is a generator because, in a function, an interrupt could land before the `try`.
        """
        try:
            count = 0
            while True:
                count = state.write((yield count))
        except (KeyboardInterrupt, MemoryError) as error:
            raised.append(error)
            raise

    next(writer := write())
    try:
        value.serialize(types.SimpleNamespace(write=writer.send, flush=state.flush, seek=state.seek))
    finally:
        if raised:  # polars turns it into an error of its own
            raise raised.pop()
    return state.getvalue()


class _KeyPickler:
    """Puts an object in `taken`, and writes a pickle that looks it up."""

    def __init__(self, file: Any, taken: dict[bytes, Any]) -> None:
        self._file, self._taken = file, taken

    def dump(self, inner: Any) -> None:
        key = f"checkpoint-key-{uuid.uuid4().hex}".encode()
        self._taken[key] = inner
        pickle.dump(Reduced(restore_inner, (key,)), self._file, 5)


def restore_state(value: Any, parts: tuple[bytes, dict[bytes, Any]]) -> None:
    state, taken = parts
    _restored.update(taken)
    value.__setstate__(state)


def restore_inner(key: bytes) -> Any:
    return _restored[key]
