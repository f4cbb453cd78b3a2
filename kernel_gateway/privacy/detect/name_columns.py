"""Columns and lists whose values are mostly people's names, whatever their fields are called."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from kernel_gateway.privacy.records.values import MIN_UNNAMED_PEOPLE, are_people, could_be_name, is_listed_name
from kernel_gateway.privacy.text import labels
from kernel_gateway.privacy.text.scanned import ScannedText, Span

_SAMPLE, _ROW_CHARS = 200, 400
_ROW_START = re.compile(r"[\[ ][(\[]|^\(")
_CELL_BREAK = re.compile(r"(?<=\S)(?: *[,;|\t]|  )")
_PAIR = r"""[A-Z][A-Za-z?]+,? [A-Z][A-Za-z?]+(?:["',;:|\t\r\n]|  | [|\d(-]|$)"""
_PAIRS = re.compile(r"[A-Z][^\W\d_]++,? [A-Z][^\W\d_]++(?! [^\W\d])").findall
_WORD, _NEXT_WORD = r"[^\W\d_]++", r"(?:(?:\.? |[-'\u2019])[^\W\d_]++)"
_GIVEN_FIRST = re.compile(rf"{_WORD}{_NEXT_WORD}{{1,4}}+(?: \(\w+\))?")
# With a second comma, it is a list.
_SURNAME_FIRST = re.compile(
    rf"(?<![^\W\d_])(?<![^\W\d_], ){_WORD}{_NEXT_WORD}{{0,2}}+, {_WORD}{_NEXT_WORD}{{0,2}}+(?!,)"
)
_STARTS_LINE = re.compile(r"(?:^|\n) *(?:(?:\d+[.)]|[-*•]) +)?\Z").search
_ENDS_LABEL = re.compile(r": | [-(\d]").match
_INDENT_CHARS = 12


def find(scanned: ScannedText, found: list[Span]) -> Iterator[Span]:
    """Yields the cells of such columns. `found` is what is masked already."""
    text = scanned.text
    if not scanned.has(_PAIR):
        return
    known = {text[start:end] for start, end, _, _ in found}
    pairs = islice((pair for pair in dict.fromkeys(_PAIRS(text)) if pair not in known), _SAMPLE)
    people = list(filter(is_listed_name, pairs))
    if len(people) + len(known) < MIN_UNNAMED_PEOPLE and not any(map(_is_telling, people)):
        return
    people = [name for name in people if _is_item(text, start := text.find(name), start + len(name))]
    for pattern in dict.fromkeys(_SURNAME_FIRST if ", " in name else _GIVEN_FIRST for name in people):
        yield from _columns_of_people(scanned, pattern)


def _is_telling(name: str) -> bool:
    """Tells whether one value shows its column to be of people, as `WILSON, Ann` does."""
    surname, _, given = name.partition(", ")
    return surname.isupper() and given.istitle() and is_listed_name(name, is_alone=True)


def _is_item(text: str, start: int, end: int) -> bool:
    """Tells whether this is a cell, or the label that a line starts with, as in `1. Ann Lee: 49.62`."""
    if labels.is_cell(text, start, end):
        return True
    return bool(_ENDS_LABEL(text, end) and _STARTS_LINE(text, max(0, start - _INDENT_CHARS), start))


def _columns_of_people(scanned: ScannedText, pattern: re.Pattern[str]) -> Iterator[Span]:
    """Yields the names in each column whose cells of this shape are mostly people's."""
    text = scanned.text
    columns = defaultdict[str | int, list[re.Match[str]]](list)
    for cell in pattern.finditer(text):
        if _is_item(text, *cell.span()) and not scanned.role(*cell.span()):
            columns[_column_of(scanned, *cell.span())].append(cell)
    for cells in columns.values():
        values = list(dict.fromkeys(cell[0] for cell in cells if not cell[0].islower() or is_listed_name(cell[0])))
        if (len(values) >= MIN_UNNAMED_PEOPLE or any(map(_is_telling, values))) and are_people(values):
            names = set(filter(could_be_name, values))
            yield from (Span(*cell.span(), "NAME") for cell in cells if cell[0] in names)


def _column_of(scanned: ScannedText, start: int, end: int) -> str | int:
    """Returns a cell's label or heading, or else its place in its row. The items of a flat list have one place."""
    before = scanned.before(start, _ROW_CHARS).rpartition("\n")[2]
    if before.rstrip("'\" ").endswith((":", "=")):
        return scanned.label(start)
    if before.endswith(("'", '"')):
        before = _ROW_START.split(before)[-1] if _ROW_START.search(before) else ""
    return scanned.heading(start, end) or len(_CELL_BREAK.findall(before))
