"""Keeps the order of a set, which depends on all that was ever added to it and removed from it.

Pickle adds the items to an empty set, which can put them in other slots. So the layout of the set's hash table is saved
too, and the loaded set's table is replaced by one with that layout. Python has no public way to do either. Where its
sets are not built as this module expects, their memory is left alone, and the reply names any whose order is lost.
"""

import ctypes
import itertools
import operator
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any

import xxhash

from kernel_gateway.kernel.checkpoint.context import Loading

# A byte for each slot, where `pop` looks next, and a digest of the slots' hashes.
Layout = tuple[bytes, int, int]

_FILLED, _VACATED = 1, 2  # any other slot was never used
_VACATED_HASH = -1
_SLOT_BYTES = 2 * ctypes.sizeof(ctypes.c_ssize_t)  # an address and a hash
_OWN_SLOTS = 8
_STEP_BYTES = 2**20
_LOOKUP_BYTES = 100  # that an item takes in a dictionary, at worst
_VERSION = sys.hexversion >> 16  # another may look for an item in other slots


class _Set(ctypes.Structure):
    _fields_ = (
        ("head", ctypes.c_char * object.__basicsize__),
        ("fill", ctypes.c_ssize_t),
        ("used", ctypes.c_ssize_t),
        ("mask", ctypes.c_ssize_t),
        ("table", ctypes.POINTER(ctypes.c_char)),
        ("hash", ctypes.c_ssize_t),
        ("finger", ctypes.c_ssize_t),
        ("own_table", ctypes.c_char * (_OWN_SLOTS * _SLOT_BYTES)),
        ("weak_references", ctypes.c_void_p),
    )


_allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(("PyMem_Calloc", ctypes.pythonapi))
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_Free", ctypes.pythonapi))


def _words(data: Any, kind: Any = "n") -> Any:
    return memoryview(data).cast(kind)


def _table_pointer(value: Any) -> ctypes.c_size_t:
    return ctypes.c_size_t.from_address(id(value) + _Set.table.offset)


def _vacated_marker() -> int | None:
    """Returns the address that marks a vacated slot, or None if this Python's sets are to be left alone."""
    if not getattr(sys, "_is_gil_enabled", lambda: True)():  # a thread could free a table while it is being read
        return None
    (sample := {0, 1}).remove(0)
    if ctypes.sizeof(_Set) != set.__basicsize__ or _table_pointer(sample).value != id(sample) + _Set.own_table.offset:
        return None
    fields = _Set.from_address(id(sample))
    slots = fields.table[: 2 * _SLOT_BYTES]
    (marker, address), hashes = _words(slots, "N")[::2], _words(slots)[1::2]
    found = [fields.fill, fields.used, fields.mask, address, *hashes]
    return marker if found == [2, 1, _OWN_SLOTS - 1, id(1), _VACATED_HASH, 1] else None


_VACATED_MARKER = _vacated_marker()


def items_of(value: Any) -> tuple[Any, ...]:
    """Returns a set's items in their order, without running the code of a subclass."""
    return tuple(_iterate(value))


def _iterate(value: Any) -> Iterator[Any]:
    return set.__iter__(value) if issubclass(type(value), set) else frozenset.__iter__(value)


def constants_of(code: types.CodeType) -> Iterator[frozenset[Any]]:
    """Yields the sets that are written out in some code, and in the functions that it defines."""
    for constant in code.co_consts:
        if type(constant) is frozenset:
            yield constant
        elif type(constant) is types.CodeType:
            yield from constants_of(constant)


def layout_of(value: Any) -> Layout | None:
    """Reads the layout of a set or a frozenset. Raises RuntimeError if a thread resizes it meanwhile."""
    if _VACATED_MARKER is None:
        return None
    fields = _Set.from_address(id(value))
    mask, slots, digest = fields.mask, [], xxhash.xxh3_64(seed=_VERSION)
    for start in range(0, size := (mask + 1) * _SLOT_BYTES, _STEP_BYTES):
        stop = min(start + _STEP_BYTES, size)
        # This line makes no call, so no other thread can run between its check and its read.
        data = fields.table[start:stop] if fields.mask == mask else None
        if data is None:
            raise RuntimeError
        words = _words(data)
        marks: Any = map(bool, words[::2])
        if fields.fill != fields.used:
            marks = map(operator.add, marks, map(_VACATED_HASH.__eq__, words[1::2]))
        slots.append(bytes(marks))
        digest.update(words[1::2].tobytes())
    return b"".join(slots), fields.finger, digest.intdigest()


def arrange(value: Any, items: Sequence[Any], layout: Layout | None) -> bool:
    """Gives a set that layout, with its items in the order of `items`, which are equal to them.

    Returns False, and changes nothing, if their hashes are not as they were. Many objects hash by their address.
    """
    if layout is None or _VACATED_MARKER is None:
        return False
    slots, finger, digest = layout
    own = {item: item for item in _iterate(value)}  # the table must hold the very objects that the set has counted
    if not len(own) == len(items) == slots.count(_FILLED):
        return False
    table = bytearray(len(slots) * _SLOT_BYTES)
    addresses, hashes = _words(table, "N")[::2], _words(table)[1::2]
    placed = map(own.pop, items)
    try:
        for slot in itertools.compress(itertools.count(), slots):
            if slots[slot] == _VACATED:
                addresses[slot], hashes[slot] = _VACATED_MARKER, _VACATED_HASH
            else:
                addresses[slot], hashes[slot] = id(item := next(placed)), hash(item)
    except KeyError:
        return False
    if xxhash.xxh3_64_intdigest(hashes.tobytes(), _VERSION) != digest or _Set.from_address(id(value)).used != len(
        items
    ):
        return False
    _replace_table(value, table, len(slots) - slots.count(0), finger)
    return True


def _replace_table(value: Any, table: bytearray, fill: int, finger: int) -> None:
    """Gives a set another table of the same objects, so that their reference counts stay right."""
    fields, pointer = _Set.from_address(id(value)), _table_pointer(value)
    own_table, count = id(value) + _Set.own_table.offset, len(table) // _SLOT_BYTES
    if not (new := own_table if count == _OWN_SLOTS else _allocate(count, _SLOT_BYTES)):
        raise MemoryError
    ctypes.memmove(new, (ctypes.c_char * len(table)).from_buffer(table), len(table))
    old, pointer.value, fields.mask, fields.fill, fields.finger = pointer.value, new, count - 1, fill, finger
    if old != own_table:
        _free(old)


def restore_order(loading: Loading, value: Any, items: Sequence[Any] | None, layout: Layout | None) -> None:
    """Gives a loaded set its order, or notes that it has another. With no `items`, its batches have listed them."""
    listed = loading.made.pop(("set", id(value)), ())
    items = listed if items is None else items
    if layout and layout_of(value) == layout and all(map(_is_same, _iterate(value), items)):
        return
    try:
        if layout and (size := 2 * len(layout[0]) * _SLOT_BYTES + len(items) * _LOOKUP_BYTES) > _STEP_BYTES:
            loading.require_room(size)
        is_arranged = arrange(value, items, layout)
    except MemoryError:
        is_arranged = False
    if not is_arranged and len(items) > 1:
        loading.reordered.append(value)


def restore_constants(loading: Loading, code: types.CodeType, orders: Sequence[Any]) -> None:
    """Gives the sets that are written out in some code their order."""
    for constant, order in zip(constants_of(code), orders, strict=True):
        restore_order(loading, constant, *order)


def _is_same(one: Any, other: Any) -> bool:
    """Compares two items whose hashes are equal. Pickle makes two objects only of a number."""
    return one is other or (type(one) in (int, float) and type(other) is type(one) and one == other)
