"""Telling the fields of a record from keys that are data, such as addresses, ids and names."""

import re
from functools import lru_cache
from typing import Any

MAX_FIELDS = 150
_MAX_FIELD_CHARS = 48
_MANY_ALIKE = 12
_WORD = r"[^\W\d_]+(?:(?:\d{1,2}|256|512)[^\W\d_]*)?"
_FIELD_NAME = re.compile(rf"[_$@#]{{0,2}}{_WORD}(?:[ _-]{{1,2}}{_WORD})*(?:_\d{{1,2}})?_{{0,2}}")
_COMPOUND = re.compile(r"_|[a-z][A-Z]")


def is_field_name(key: str) -> bool:
    return len(key) <= _MAX_FIELD_CHARS and _reads_as_words(key)


def are_data(value: dict[str, Any], is_row: bool) -> bool:
    """Whether all the keys are. `is_row` says that it is one of a list or table, and so likely a record."""
    if not value or len(value) > MAX_FIELDS:
        return bool(value)
    if 2 * sum(map(is_field_name, value)) <= len(value):
        return True
    first, *others = value.values()
    if len({float if type(one) is int else type(one) for one in value.values()}) > 1:
        return False
    if isinstance(first, dict) and first and others and all(other.keys() == first.keys() for other in others):
        return True
    if is_row:
        return False
    if all(" " in key or not key.isascii() for key in value):
        return True
    if 2 * sum(bool(_COMPOUND.search(key)) for key in value) >= len(value):
        return False
    # Records of nothing but text are common, so text gives no sign.
    is_capitalised = bool(others) and all(key[:1].isupper() for key in value)
    return not isinstance(first, str) and (is_capitalised or len(value) >= _MANY_ALIKE)


@lru_cache(maxsize=4096)
def _reads_as_words(key: str) -> bool:
    return _FIELD_NAME.fullmatch(key) is not None
