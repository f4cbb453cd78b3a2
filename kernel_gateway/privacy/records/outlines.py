"""Reads lines of `name: value`: YAML, Markdown lists, mail headers, vCards, LDIF, forms and printed summaries."""

import re
from typing import Any

from kernel_gateway.privacy.records import forms
from kernel_gateway.privacy.records.walk import Unquoted
from kernel_gateway.privacy.text.escapes import unquoted

_MAX_DEPTH, _MAX_LINE_CHARS = 20, 2000
_NAME = r"(?!(?:def|class|if|elif|for|while|except|with|case) )[^\W\d][\w./'?-]{0,40}+(?: \(?[\w./'?-]{1,30}+\)?){0,5}?"
_START = re.compile(r"(?:[ \t]*+(?:[-*•+>]|\d{1,4}[.)])(?= ))*[ \t]*+")
_KEY = re.compile(
    rf"""(?:^|[,;|] +| - |  |\t| \()\**(?:(?:\w+ |^)"(?P<quoted>[^"]{{1,80}})"(?: \[[^\]]*\])*|(?P<name>\$?{_NAME}))"""
    r"\** ?:\**(?: +|\t|$)"
)
_PROPERTY = re.compile(r"(?:\w+\.)?([A-Z][A-Z-]*+|f?n|adr|bday|tel)((?:;[^:;]++)*+):(.*)")  # of a vCard or a calendar
_COMMON_NAME = re.compile(r"""(?i)\bcn="?([^;,:"=]+)""")
_PROPERTY_NAMES = {"N": "full_name", "FN": "full_name", "ADR": "address", "LABEL": "address"}
_QUOTED = re.compile(r"""(["'])(?!\1\1)(.*)\1,?""").fullmatch


def read(lines: list[str]) -> list[Any]:
    """Returns a list of records. The value of a name with indented lines below it is a record, or a list."""
    levels: list[tuple[int, list[Any]]] = [(-1, [])]
    for line in lines:
        start = _START.match(line)
        indent, rest = (start.end(), line[start.end() : _MAX_LINE_CHARS].rstrip()) if start else (0, line)
        pairs = _pairs(rest) if ":" in rest else []
        # A value may also stand on the line below its name.
        while indent <= levels[-1][0] and (pairs or levels[-1][1] or indent < levels[-1][0]):
            levels.pop()
        items = levels[-1][1]
        if not pairs and rest and len(levels) > 1:
            items.append(_value(rest) if "-" in line[:indent] else Unquoted(rest))
        for name, value in pairs:
            if not items or not isinstance(items[-1], dict) or name in items[-1]:
                items.append({})
            items[-1][name] = value or []
        if pairs and not pairs[-1][1] and len(levels) < _MAX_DEPTH:
            levels.append((indent, items[-1][pairs[-1][0]]))
    return [*map(_simplified, levels[0][1]), *forms.read(lines)]


def _simplified(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _simplified(each) for name, each in value.items()}
    if isinstance(value, list):
        return _simplified(value[0]) if len(value) == 1 else list(map(_simplified, value))
    return value


def _pairs(line: str) -> list[tuple[str, Any]]:
    if (found := _PROPERTY.fullmatch(line)) and not found[3].startswith(" "):
        name, parameters, value = found[1].upper(), found[2], found[3]
        if common_name := _COMMON_NAME.search(parameters):
            return [(name, common_name[1])]
        parts = value.replace("\\,", ",").replace("\\n", "\n").split(";")
        if name == "ADR":
            return [("address", dict(zip(("0", "1", "street", "city", "region", "zip"), parts, strict=False)))]
        return [(_PROPERTY_NAMES.get(name, name), list(map(Unquoted, parts)))]
    keys = list(_KEY.finditer(line))
    ends = [*(key.start() for key in keys[1:]), len(line)]
    return [
        (key["name"] or unquoted(key["quoted"]), _value(line[key.end() : end]))
        for key, end in zip(keys, ends, strict=False)
    ]


def _value(text: str) -> str:
    text = text.strip(" *")
    if not (quoted := _QUOTED(text)):
        return Unquoted(text)
    return quoted[2].replace("''", "'") if quoted[1] == "'" else unquoted(quoted[2])
