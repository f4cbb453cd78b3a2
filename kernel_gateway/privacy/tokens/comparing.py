"""Compares masked texts by what they say, however their values were spelled and divided among tokens.

An output that was stored in format 1 has one token for a whole value in any spelling, the kind alone for a clipped
value, and token-shaped data as it was.
"""

import re
from collections.abc import Callable

from kernel_gateway.privacy.text.escapes import Unescaped
from kernel_gateway.privacy.tokens.spelling import MARKED_TOKEN
from kernel_gateway.privacy.tokens.table import PART, TOKEN

_PARTS = re.compile(rf"""\[(\w+){PART}_\d+\](?:(?:['",;|&<> ]|\\n?)+\[\1{PART}_\d+\])*""")
_BETWEEN_TOKENS = re.compile(rf"(?<=\d\])(?:[\s,;|&<>]|\\n)+(?={MARKED_TOKEN.pattern})")


def say_the_same(one: str, other: str, restore: Callable[[str], str]) -> bool:
    if not TOKEN.search(one + other):
        return one == other
    return _content(one, restore) == _content(other, restore)


def _content(masked: str, restore: Callable[[str], str]) -> str:
    def unclipped(parts: re.Match[str]) -> str:
        return f"[{parts[1]}]" if restore(parts[0]).endswith(("...", "…")) else parts[0]

    def value(token: re.Match[str]) -> str:
        return "".join(restore(restore(token[2])).split())

    def unspaced(gap: re.Match[str]) -> str:
        return "".join(gap[0].replace("\\n", "").split())

    return Unescaped(MARKED_TOKEN.sub(value, _BETWEEN_TOKENS.sub(unspaced, _PARTS.sub(unclipped, masked)))).text
