"""Reads the inputs in a browser's accessibility snapshot."""

import re
from collections.abc import Iterator
from typing import Any

from kernel_gateway.privacy.records.walk import Unquoted

_LABEL = re.compile(r"""\w+(?: \[[^\]]*\])*: "?([^\W\d][\w ./'()-]{0,60}?)[ :*]*"?""").fullmatch
_ROLES = "(?:textbox|searchbox|spinbutton|combobox)"
_HAS_INPUT = re.compile(rf"- {_ROLES}(?: \[|:| \")").search
_INPUT = re.compile(rf"""{_ROLES}(?: \[[^\]]*\])*: "?(.+?)"?""").fullmatch
_NAMED_INPUT = re.compile(rf"""{_ROLES} "([^"]{{1,80}}?)[ :*]*"(?: \[[^\]]*\])*: "?(.+?)"?""").fullmatch
_MAX_LINE_CHARS = 400
_MAX_LABELS = 2  # an input's own, and its group's


def read(lines: list[str]) -> Iterator[Any]:
    """Yields the inputs as a person would read the form, however deeply each is wrapped.

    Those that have names make up one record. Each other one is a record, under the text that stands before it.
    """
    labels: list[tuple[int, str]] = []
    named: dict[str, Any] = {}
    for line in lines if any(map(_HAS_INPUT, lines)) else ():
        indent, dash, rest = line[:_MAX_LINE_CHARS].partition("- ")
        if not dash or indent.strip():
            continue
        while labels and labels[-1][0] > len(indent):
            labels.pop()
        if found := _NAMED_INPUT(rest):
            if found[1] in named:
                yield named
                named = {}
            named[found[1]] = Unquoted(found[2])
        elif found := _INPUT(rest):
            value: Any = Unquoted(found[1])
            for _, label in reversed(labels[-_MAX_LABELS:]):
                value = {label: value}
            if labels:
                yield value
        elif found := _LABEL(rest):
            if labels and labels[-1][0] == len(indent):
                labels.pop()
            labels.append((len(indent), found[1]))
    if named:
        yield named
