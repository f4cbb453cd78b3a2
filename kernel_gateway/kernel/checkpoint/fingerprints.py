"""Recognises a batch of built-in values that is as it was at the last save, several times faster than pickling it.

It reads every value each time. `marshal` writes each one's exact type, and marks those that have another holder, so
equal output means equal items that are shared in the same places. The exception is that it writes any buffer as bytes,
so a batch that has bytes is never remembered.
"""

import marshal
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import xxhash

from kernel_gateway.kernel.checkpoint.budget import bounded_allocation
from kernel_gateway.kernel.checkpoint.pieces import Piece

EXACT_TYPES = frozenset({str, int, float, bool, type(None), list, tuple, dict})

_MAX_OUTSIDERS = 1000
_MAX_OUTSIDER_BYTES = 200  # a remembered one stays in memory after its variable is deleted


class SavedBatch(NamedTuple):
    """Some of a batch's items, as they were saved. With no fingerprint, they cannot be recognised."""

    length: int
    pieces: tuple[Piece, ...]
    outsiders: tuple[Any, ...]
    fingerprint: bytes | None


def _count_for_one_holder() -> int:
    holder = [object()]
    return max(map(sys.getrefcount, holder[:]))


ONE_HOLDER = _count_for_one_holder()  # the reference count of an item that only its container and one list hold


def fingerprint(items: list[Any]) -> bytes | None:
    """Returns a digest of the items and of which are shared, or None if they cannot be marshalled.

    The list `items` must be their only holder besides their container.
    """
    counts = list(map(sys.getrefcount, items))  # marshal takes all of these for shared, because of the list
    digest = xxhash.xxh3_128(bytes(map(ONE_HOLDER.__lt__, counts)) if max(counts) > ONE_HOLDER else b"")
    try:
        with bounded_allocation():  # a cell may have put something huge in it
            digest.update(marshal.dumps(items))
    except (ValueError, MemoryError, BufferError):
        return None
    return digest.digest()


def can_remember(outsiders: Iterable[Any]) -> bool:
    """Tells whether a batch's outsiders are few and small, and any equal objects could stand for them.

    Equal objects cannot stand for a container, or for a NaN.
    """
    found = list(outsiders)
    return len(found) <= _MAX_OUTSIDERS and all(
        type(it) in (str, int, float) and it == it and sys.getsizeof(it) <= _MAX_OUTSIDER_BYTES for it in found
    )


class SavedBatches:
    """The batches of earlier saves, by their container's id and their place in it."""

    def __init__(self) -> None:
        self._earlier: dict[tuple[int, int], list[SavedBatch]] = {}
        self._met: set[tuple[int, int]] = set()

    def parts_at(self, place: tuple[int, int]) -> list[SavedBatch]:
        self._met.add(place)
        return self._earlier.get(place, [])

    def note(self, place: tuple[int, int], parts: list[SavedBatch]) -> None:
        self._earlier.pop(place, None)
        if all(part.fingerprint and isinstance(part.pieces[0], str) for part in parts):
            self._earlier[place] = parts

    def forget_unmet(self) -> None:
        """Forgets the batches that were not looked up since the last call. Call it after a save of all variables."""
        self._earlier = {place: parts for place, parts in self._earlier.items() if place in self._met}
        self._met = set()
