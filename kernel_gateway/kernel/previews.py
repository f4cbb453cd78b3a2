"""The start of a value's repr, at a cost that does not grow with a container.

`reprlib` would cut inside the text, where masking could no longer recognise a value. This cuts only at the end.
"""

import re
from collections.abc import Iterator
from typing import Any

from kernel_gateway.wire.chores import MAX_PREVIEW_CHARS

_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", dict: "{}"}
_MAX_DEPTH = 10
_ADDRESS = re.compile(r" at 0x[0-9a-f]+(?=>)")


def preview(value: Any) -> str:
    text = ""
    try:
        for piece in _pieces(value, _MAX_DEPTH):
            if len(text := text + piece) >= MAX_PREVIEW_CHARS:
                break
    except Exception as error:
        return f"(its repr raised {type(error).__name__})"
    return text[:MAX_PREVIEW_CHARS]


def _pieces(value: Any, depth: int) -> Iterator[str]:
    kind = type(value)
    if kind in (str, bytes, bytearray):
        yield repr(value[:MAX_PREVIEW_CHARS])
    elif kind not in _BRACKETS or not value:
        yield _ADDRESS.sub("", repr(value))
    elif not depth:
        yield "..."
    else:
        yield _BRACKETS[kind][0]
        for index, item in enumerate(value):
            if index:
                yield ", "
            yield from _pieces(item, depth - 1)
            if kind is dict:
                yield ": "
                yield from _pieces(value[item], depth - 1)
        yield ",)" if kind is tuple and len(value) == 1 else _BRACKETS[kind][1]
