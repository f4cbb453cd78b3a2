"""Finds the records in a text, printed or sent by a tool, and reads each with the reader for its syntax.

One quick search finds the lines that name a personal field. Only the text around those is read.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from kernel_gateway.privacy.prose.correspondents import is_sender
from kernel_gateway.privacy.records import (
    assignments,
    brackets,
    formats,
    grids,
    hints,
    inserts,
    markup,
    outlines,
    stacked,
)
from kernel_gateway.privacy.records.walk import Unquoted
from kernel_gateway.privacy.text import mail_headers
from kernel_gateway.privacy.text.escapes import unfolded
from kernel_gateway.privacy.text.field_roles import Fields
from kernel_gateway.privacy.text.wrapped_rows import with_blocks_joined

BETWEEN = f"\n\n{grids.END}\n\n"  # no record reaches across this, so many strings can be read as one text

_MIN_CHARS = 8
_IS_DATA = re.compile(r"""\s*(?:[{\[(]|[\w.]+ ?= ?["'])""").match
_IN_TAGS = re.compile(r"</[\w:.-]+>|<\w[^<>]*/?>").search
_IN_SNAPSHOT = re.compile(r'\b(?:columnheader|cell) "').search
_MAILBOX = re.compile(r" <([^\s<>@]{1,64}@[^\s<>]{1,255})>")
# Matched on reversed text, since a pattern that is anchored at its end would be tried from every start.
_SENDER = re.compile(
    r""""([^\n\0<>@"]{2,60}(?:[^\W\d]|\?=))"|([^\n\0<>@,:"]{2,60}?(?:[^\W\d]|\?=)) ?(?:$|[\n,:"])"""
).match
_IS_JSON = re.compile(r"""\s*(?:[{\[']|"[^"]*": ?(?:["\d{\[]|null|true|false))""").match
_STATEMENT = re.compile(
    r"\s*+(?:(?:async )?def \w+\(|class \w+[(:]|from [\w.]+ import )"
    r"|\s*+(?:const |let )?[\w.]+ = (?:await |new )?[\w.]+[(\[]|\s++\w+\.[\w.]+[(\[]"
    r"|\s++(?:(?:el)?if .*[:({]$|(?:return|raise|throw|assert|await|yield|del) (?:new |not )?[\w.]+(?:[(\[]|$))"
).match
_LOOKED_UP_KEY = re.compile(r"""(?:(?<=\w)\[|\.get\(|\.pop\()["']\w+["'](?=[\])])|["']\w+["'] in """)
_WRITES_DATA = re.compile(r"""["'{]|\d{3}|[(\[]$""").search
_INSERT = re.compile(r"(?i)\binsert into ")
_IS_CODED = re.compile(formats.TELLING_LINE)

may_hold_records = re.compile(r"[\n\r:=<\[\\|~]").search


def records_in(text: str, fields: Fields) -> Iterator[Any]:
    """Yields the text's records as plain data."""
    if len(text) < _MIN_CHARS or not may_hold_records(text):
        return
    if "\r" in (text := unfolded(text)):
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = with_blocks_joined(text)
    if "<" in text and "@" in text:
        yield list(_senders(text))
    lines: list[str] = []
    readers = _brackets, _outline, _markup, _grid, stacked.read, _assignments, _inserts, _coded
    ends = dict.fromkeys(readers, 0)  # of what each has read
    for index in hints.lines_with_names(text, fields):
        lines = lines or text.split("\n")
        if _is_statement(lines[index]):
            continue
        for reader, end in ends.items():
            if index >= end:
                found, after = reader(lines, index, end, fields)
                ends[reader] = max(end, after)
                yield from found


def _is_statement(line: str) -> bool:
    """Tells whether a line is a program's statement with no data written in it."""
    return bool(_STATEMENT(line)) and not _WRITES_DATA(_LOOKED_UP_KEY.sub("", line))


def _senders(text: str) -> Iterator[dict[str, str]]:
    """Yields the records in mail headers, such as `Ann Lee <ann@example.com>`."""
    for mailbox in _MAILBOX.finditer(text):
        found = _SENDER(text[max(0, mailbox.start() - 70) : mailbox.start()][::-1])
        if found and is_sender(name := mail_headers.decoded((found[1] or found[2])[::-1]), mailbox[1]):
            yield {"name": Unquoted(name), "email": mailbox[1]}


def _brackets(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Any], int]:
    """Reads from the line where the outermost bracket opens, to where it closes."""
    if "'" not in lines[index] and '"' not in lines[index]:
        return [], 0
    start, end, depth = index, index, 0
    while start > floor and lines[start - 1].strip() and _continues(lines[start], lines[start - 1]):
        start -= 1
    # Rows may be printed one to a line, below their headings.
    while end < len(lines) and (end == index or (depth > 0 and lines[end].strip()) or _IS_DATA(lines[end])):
        for line in lines[start : index + 1] if end == index else [lines[end]]:
            depth += sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))
        end += 1
    return [brackets.read("\n".join(lines[start:end]))], end


def _continues(line: str, above: str) -> bool:
    if line.startswith((" ", "\t", "}", "]", ")", '"')):
        return above.rstrip().endswith(("(", "[", "{", ",", "}", "]", ")", "'", '"')) or line.lstrip().startswith(
            ("}", "]")
        )
    return bool(_IS_DATA(line) and _IS_DATA(above) and "=" in line)


def _outline(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Any], int]:
    """Reads the paragraph around a line as `name: value` lines."""
    if ":" not in lines[index] or _IS_JSON(lines[index]):
        return [], 0
    start, end = _paragraph(lines, index, floor, str.strip)
    return [outlines.read(lines[start:end])], end


def _markup(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Any], int]:
    """Reads the whole XML, HTML or accessibility snapshot that a line is in."""
    is_tagged = "<" in lines[index] and _IN_TAGS(lines[index])
    if not is_tagged and not _IN_SNAPSHOT(lines[index]):
        return [], 0
    start, end = _paragraph(lines, index, floor, grids.END.__ne__)
    return (markup.read_elements if is_tagged else markup.read_snapshot)("\n".join(lines[start:end])), end


def _grid(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Any], int]:
    return ([], 0) if lines[index].startswith(("{", "[{", "['", '["')) else grids.read(lines, index, fields)


def _assignments(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Any], int]:
    if "=" not in lines[index]:
        return [], 0
    if lines[index].count("=") > 1 or not assignments.is_assignment(lines[index]):
        return assignments.in_line(lines[index], fields), 0
    start, end = _paragraph(lines, index, floor, assignments.is_assignment)
    return assignments.in_settings(lines[start:end], fields), end


def _inserts(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Any], int]:
    return (list(inserts.read("\n".join(lines))), len(lines)) if _INSERT.search(lines[index]) else ([], 0)


def _coded(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Any], int]:
    return ([list(formats.read("\n".join(lines)))], len(lines)) if _IS_CODED.search(lines[index]) else ([], 0)


def _paragraph(lines: list[str], index: int, floor: int, belongs: Callable[[str], object]) -> tuple[int, int]:
    start, end = index, index + 1
    while start > floor and belongs(lines[start - 1]):
        start -= 1
    while end < len(lines) and belongs(lines[end]):
        end += 1
    return start, end
