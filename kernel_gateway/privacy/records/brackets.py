"""Reads data written with brackets and quotes: JSON, Python's and JavaScript's notations, reprs and `key="value"`.

It accepts any text, so that data is read also when it is cut short or has words around it.
"""

import re
from contextlib import suppress
from typing import Any

import msgspec

from kernel_gateway.privacy.text.escapes import unquoted

CUT = "…"  # ends a string whose closing quote is missing

_MAX_DEPTH = 40
_STRING = r"""(?:"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.|'')*+')"""
_TOKEN = re.compile(
    r'(?P<code>"""[^"]*+"""|"""|[\w.]++\[[^\[\]]*+\])'  # a docstring, or an index
    rf"""|(?P<key>{_STRING}|(?<![\w.])[^\W\d][\w.-]*+|\d++)(?: ?: ?| ?=>? ?)(?![=:])(?:(?<=["']:)|(?!\s*$))"""
    rf"""|(?:(?<!\w)[bfru]|(?<!\w))(?P<text>{_STRING}(?:\n *+{_STRING})*+(?![\w:]))"""
    r"""|(?<=[:=\[(, ])["'](?P<cut>[^"'\\\n]++)$"""
    r"|(?P<number>-?\d++(?:\.\d++)?+)(?![\w.:-])|(?P<open>(?:[\w.]++)?[(\[{])|(?P<close>[)\]}])|(?P<word>[\w.]++)",
    re.MULTILINE,
)
_PARTS = re.compile(_STRING).findall


class _Group:
    """What lies between two brackets."""

    def __init__(self, opener: str, key: str | None) -> None:
        self.opener, self.key = opener, key
        self.items: list[Any] = []
        self.record: dict[str, Any] | None = None

    def add(self, key: str | None, value: Any) -> None:
        if key is None:
            self.items.append(value)
        elif self.record is None or key in self.record:  # a record ends where a name comes again
            self.items.append(record := {key: value})
            self.record = record
        else:
            self.record[key] = value

    def value(self) -> Any:
        name = self.opener[:-1].rpartition(".")[2]
        if name in ("date", "datetime") and len(self.items) > 2:
            return ", ".join(map(str, self.items[:3]))
        if name and self.record is None:
            # A type around its value, or a call. What a call is given are no fields, unless they are records.
            is_type = name[0].isupper() or self.opener.startswith(("np.", "array"))
            return (
                self.items[0]
                if is_type and len(self.items) == 1
                else [it for it in self.items if isinstance(it, dict | list)]
            )
        content = self.record if len(self.items) == 1 and self.record else self.items
        return {name: content} if name and self.key is None else content  # a class's name says what the record is


def read(text: str) -> list[Any]:
    """Returns the values at the top level. Words and expressions read as None."""
    with suppress(msgspec.DecodeError, RecursionError):
        return [msgspec.json.decode(text.encode(errors="replace"))]
    groups, key = [_Group("", None)], None
    for token in _TOKEN.finditer(text):
        sort, shown = token.lastgroup, token[token.lastgroup or 0]
        if sort == "key":
            key = _string(shown) if shown[0] in "'\"" else shown
            continue
        if sort == "open":
            if len(groups) < _MAX_DEPTH:
                groups.append(_Group(shown, key))
        elif sort == "close":
            _close(groups)
        elif sort == "text":
            groups[-1].add(key, "".join(map(_string, _PARTS(shown))) if "\n" in shown else _string(shown))
        elif sort == "cut":
            groups[-1].add(key, shown + CUT)
        elif sort == "number":
            groups[-1].add(key, int(shown) if shown.isdecimal() and shown[0] != "0" and len(shown) < 20 else shown)
        elif key is not None or shown in ("None", "null", "NULL", "nan", "True", "False", "true", "false"):
            groups[-1].add(key, None)
        key = None
    while len(groups) > 1:
        _close(groups)
    return groups[0].items


def _close(groups: list[_Group]) -> None:
    if len(groups) > 1:
        group = groups.pop()
        groups[-1].add(group.key, group.value())


def _string(literal: str) -> str:
    return unquoted(literal[1:-1]) if "\\" in literal else literal[1:-1]
