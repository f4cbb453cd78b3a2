"""Large JSON from a tool, checked and passed on as text. Building its objects here would double the work and memory."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
from msgspec import Raw

_LARGE_BYTES = 2**15
_MAX_MEMBERS = 200
_NUMERALS = bytes.maketrans(b"123456789E", b"000000000e")


def parse(text: str) -> Any:
    """The value, which is `Raw` if it is large; or the text itself, if that is not JSON."""
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        data = text.encode()
        return msgspec.json.decode(data, type=Raw if len(data) > _LARGE_BYTES and _is_plain(data) else Any)
    return text


def skim(value: Any, sample: Callable[[list[Any]], list[Any]], depth: int) -> Any:
    """A small value like it, made of the items that `sample` picks."""
    if type(value) is not Raw:
        return value
    opening = bytes(memoryview(value)[:1])
    if len(value) <= _LARGE_BYTES or opening not in b"[{":
        return msgspec.json.decode(value)
    if opening == b"[":
        items = sample(msgspec.json.decode(value, type=list[Raw])) if depth else []
        return [skim(item, sample, depth - 1) for item in items]
    members = msgspec.json.decode(value, type=dict[str, Raw]) if depth else {}
    return {name: skim(member, sample, depth - 1) for name, member in islice(members.items(), _MAX_MEMBERS)}


def _is_plain(data: bytes) -> bool:
    """With no escape that hides a letter from the vault, and no number that could be out of range."""
    if b"\\" in data and (b"\\u" in data or b"\\/" in data):
        return False
    numerals = data.translate(_NUMERALS, b"+")
    return b"0e000" not in numerals and b"0" * 200 not in numerals
