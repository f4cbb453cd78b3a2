"""The start of a value's repr, at a cost that does not grow with a container.

`reprlib` would cut inside the text, where masking could no longer recognise a value. This cuts only at the end.
"""

import itertools
import re
from collections import deque
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from kernel_gateway.wire.chores import MAX_PREVIEW_CHARS

_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", dict: "{}"}
_TEXTS = (str, bytes, bytearray)
_CONTAINERS = (list, tuple, set, frozenset, dict, deque)
_MAX_DEPTH = 10
_LARGE_ITEMS, _LARGE_CHARS = 1000, 10**6
_LOOK_DEPTH, _LOOK_ITEMS = 3, 20
_ADDRESS = re.compile(r" at 0x[0-9a-f]+(?=>)")


def preview(value: Any) -> str:
    try:
        return start_of_repr(value)
    except Exception as error:
        return f"(its repr raised {type(error).__name__})"


def start_of_repr(value: Any) -> str:
    """Returns what `preview` does, but raises whatever the value's repr raises."""
    text = ""
    for piece in _pieces(value, _MAX_DEPTH):
        if len(text := text + piece) >= MAX_PREVIEW_CHARS:
            break
    return text[:MAX_PREVIEW_CHARS]


def _pieces(value: Any, depth: int) -> Iterator[str]:
    kind = type(value)
    if isinstance(value, _TEXTS) and len(value) > MAX_PREVIEW_CHARS:
        yield repr(value[:MAX_PREVIEW_CHARS])
    elif not depth:
        yield "..."
    elif kind in _BRACKETS and value:
        yield _BRACKETS[kind][0]
        yield from _items(value, depth)
        yield ",)" if kind is tuple and len(value) == 1 else _BRACKETS[kind][1]
    elif isinstance(value, _CONTAINERS) and is_large(value):
        yield f"{kind.__name__}("
        yield from _items(value, depth)
        yield ")"
    elif is_large(value) and not hasattr(kind, "shape"):  # arrays and frames shorten themselves
        yield f"<{kind.__name__}, too large to show>"
    else:
        yield _ADDRESS.sub("", repr(value))


def _items(container: Any, depth: int) -> Iterator[str]:
    for index, item in enumerate(container):
        if index:
            yield ", "
        yield from _pieces(item, depth - 1)
        if isinstance(container, dict):
            yield ": "
            yield from _pieces(container[item], depth - 1)


def is_large(value: Any, depth: int = _LOOK_DEPTH) -> bool:
    """Tells whether a value's repr might take the session's time and memory, like a dataclass of a million rows."""
    if isinstance(value, _TEXTS):
        return len(value) > _LARGE_CHARS
    if isinstance(value, _CONTAINERS):
        if len(value) > _LARGE_ITEMS:
            return True
        parts = value.values() if isinstance(value, dict) else value
    elif callable(value) or isinstance(value, ModuleType):
        return False
    else:
        parts = getattr(value, "__dict__", {}).values()
    return depth > 0 and any(is_large(part, depth - 1) for part in itertools.islice(parts, _LOOK_ITEMS))
