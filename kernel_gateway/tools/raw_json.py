"""Large JSON from a tool, checked and passed on as text. Building its objects here would double the work and memory."""

import re
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
from msgspec import Raw

from kernel_gateway.privacy.json_pieces import cut

MAX_DEPTH = 8
SAMPLE = 6
HUGE_BYTES = 2**21  # read in a thread, and in short steps, so that other sessions carry on

_LARGE_BYTES = 2**15
_MAX_MEMBERS = 200
_NUMERALS = bytes.maketrans(b"123456789E", b"000000000e")
_LONG_NUMBER = b"0" * 200
_LARGE_EXPONENT = re.compile(rb"0e\+?000++(?![^\s,\]}])")  # as in a number, not in a hexadecimal id


class RawJson:
    """Large JSON that is kept as bytes.

    `sample` is a small value with the same shape. This is not a dataclass, which msgspec would encode by its fields.
    """

    def __init__(self, data: bytes, sample: Any) -> None:
        self.data = data
        self.sample = sample


def parse(text: str) -> Any:
    """Returns the value of JSON text, as `RawJson` if it is large, or the text itself if it is not JSON."""
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        return read(text.strip(" \t\r\n").encode())
    return text


def read(data: bytes | Raw) -> Any:
    if len(data) <= _LARGE_BYTES:
        return msgspec.json.decode(data)
    if not _is_plain(data := bytes(data)):
        if len(data) <= HUGE_BYTES:
            return msgspec.json.decode(data)
        pieces, join = cut(data)
        data = join([msgspec.json.encode(msgspec.json.decode(piece)) for piece in pieces])
    elif not data.isascii():
        data.decode()  # skimming does not check that it is UTF-8
    return RawJson(data, _skim(data, MAX_DEPTH))


def encode(value: Any) -> bytes:
    return value.data if type(value) is RawJson else msgspec.json.encode(value, enc_hook=lambda it: Raw(it.data))


def sample(items: list[Any]) -> list[Any]:
    count = len(items)
    return items if count <= SAMPLE else [*items[:3], items[count // 3], items[2 * count // 3], items[-1]]


def _skim(data: bytes | Raw, depth: int) -> Any:
    """Returns a small value with the same shape as some JSON. The outermost call also checks all of its syntax."""
    opening = bytes(memoryview(data)[:1])
    if len(data) <= _LARGE_BYTES or opening not in b"[{":
        return msgspec.json.decode(data)
    if opening == b"[":
        items = sample(msgspec.json.decode(data, type=list[Raw])) if depth else []
        return [_skim(item, depth - 1) for item in items]
    members = msgspec.json.decode(data, type=dict[str, Raw]) if depth else {}
    return {name: _skim(member, depth - 1) for name, member in islice(members.items(), _MAX_MEMBERS)}


def _is_plain(data: bytes) -> bool:
    """Tells whether JSON can be passed on unchanged.

    It must have no escape that hides a letter from the vault, and no number that could be out of range.
    """
    for start in range(0, len(data), HUGE_BYTES):
        part = data[start : start + HUGE_BYTES + len(_LONG_NUMBER)]
        if b"\\" in part and (b"\\u" in part or b"\\/" in part):
            return False
        if _LARGE_EXPONENT.search(numerals := part.translate(_NUMERALS)) or _LONG_NUMBER in numerals:
            return False
    return True
