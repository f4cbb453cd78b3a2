"""Large JSON as pieces that are read one at a time, so that no step keeps other threads waiting for long."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import msgspec
from msgspec import Raw

from kernel_gateway.privacy.records.layouts import SHEET_ROWS

PIECE_BYTES = 2**17
_MAX_WRAPPER_BYTES, _MAX_WRAPPERS = 2**12, 6

_HAS_ROWS = re.compile(rb'\[\s*(?:\{\s*"[^"]{1,40}"\s*:\s*)?\[').match

_encode = msgspec.json.encode
_items = msgspec.json.Decoder(list[Raw]).decode
_members = msgspec.json.Decoder(dict[str, Raw]).decode


class Cut(NamedTuple):
    """JSON in pieces, with the function that joins them again.

    By then their strings, numbers and keys may have changed, but not their order.
    """

    pieces: list[bytes]
    join: Callable[[list[bytes]], bytes] = itemgetter(0)


def cut(data: bytes, wrappers: int = _MAX_WRAPPERS) -> Cut:
    """Cuts the long array in some JSON into pieces of several items each.

    Each piece keeps what was around the array, which gives it meaning.
    """
    if len(data) <= 2 * PIECE_BYTES:
        return Cut([data])
    with suppress(msgspec.DecodeError, RecursionError):
        if data.startswith(b"[") and len(items := _items(data)) > 1:
            step = max(1, len(items) * PIECE_BYTES // len(data))
            top = _top(items) if _HAS_ROWS(data) else []
            pieces = [_encode(top + items[start : start + step]) for start in range(len(top), len(items), step)]
            return Cut(pieces, partial(_join_items, len(top)))
        if data.startswith(b"{") and wrappers and (members := _members(data)):
            name = max(members, key=lambda name: len(members[name]))
            if len(data) - len(members[name]) < _MAX_WRAPPER_BYTES:
                parts, join = cut(bytes(members[name]), wrappers - 1)
                pieces = [_encode({**members, name: Raw(part)}) for part in parts]
                return Cut(pieces, partial(_join_members, list(members).index(name), join))
    return Cut([data])


def _top(rows: list[Raw]) -> list[Raw]:
    """Returns the first rows, to repeat in each piece: they show whether this is a spreadsheet, and its headings."""
    for count, limit in ((SHEET_ROWS, PIECE_BYTES), (1, _MAX_WRAPPER_BYTES)):
        if count < len(rows) and sum(map(len, rows[:count])) < limit:
            return rows[:count]
    return []


def _join_items(repeated: int, pieces: list[bytes]) -> bytes:
    later = [_encode(_items(piece)[repeated:]) for piece in pieces[1:]] if repeated else pieces[1:]
    return b"[%b]" % b",".join(memoryview(piece)[1:-1] for piece in (pieces[0], *later))


def _join_members(index: int, join: Callable[[list[bytes]], bytes], pieces: list[bytes]) -> bytes:
    members = _members(pieces[0])
    parts = [bytes(list(_members(piece).values())[index]) for piece in pieces]
    return _encode({**members, list(members)[index]: Raw(join(parts))})
