"""Reads the inputs that have no name of their own in a browser's accessibility snapshot."""

import re
from collections.abc import Iterator
from typing import Any

from kernel_gateway.privacy.records.walk import Unquoted

_LABEL = re.compile(r"""\w+(?: \[[^\]]*\])*: "?([^\W\d][\w ./'()-]{0,60}?)[ :*]*"?""").fullmatch
_ROLES = "(?:textbox|searchbox|spinbutton|combobox)"
_HAS_INPUT = re.compile(rf"- {_ROLES}(?: \[|:)").search
_INPUT = re.compile(rf"""{_ROLES}(?: \[[^\]]*\])*: "?(.+?)"?""").fullmatch
_MAX_LINE_CHARS = 400
_MAX_LABELS = 2  # an input's own, and its group's


def read(lines: list[str]) -> Iterator[Any]:
    """Yields a record for each such input, under the text that stands before it, as a person would read the form."""
    labels: list[tuple[int, str]] = []
    for line in lines if any(map(_HAS_INPUT, lines)) else ():
        indent, dash, rest = line[:_MAX_LINE_CHARS].partition("- ")
        if not dash or indent.strip():
            continue
        while labels and labels[-1][0] > len(indent):
            labels.pop()
        if found := _INPUT(rest):
            value: Any = Unquoted(found[1])
            for _, label in reversed(labels[-_MAX_LABELS:]):
                value = {label: value}
            if labels:
                yield value
        elif found := _LABEL(rest):
            if labels and labels[-1][0] == len(indent):
                labels.pop()
            labels.append((len(indent), found[1]))
