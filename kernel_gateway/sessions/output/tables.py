"""The tables in a cell's output, each masked by its own text: it may hold no word that the masked text lacks."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from kernel_gateway.journal.records import Block
from kernel_gateway.privacy.vault import TOKEN
from kernel_gateway.wire.cells import MAX_TABLE_CELLS, PrintedFrame, Table

_MAX_FRAMES = 200
_HAS_CONTENT = re.compile(r"\w").search


def displayed_table(sent: str, masked: str, restore: Callable[[str], str]) -> Table | None:
    """Returns the table that a kernel sent with a display, masked, or None if it is not a table of that text."""
    try:
        return _masked(msgspec.json.decode(sent, type=Table), masked, restore)
    except (msgspec.DecodeError, RecursionError):
        return None


def with_printed_tables(
    blocks: list[Block], sent: str, text: str, masked: str, restore: Callable[[str], str]
) -> list[Block]:
    """Returns a text's blocks, and one more wherever the lines between them are a frame that the kernel sent."""
    page, masked_lines, found = _page(text), masked.split("\n"), list(blocks)
    taken = {line for block in blocks for line in range(block.first_line, block.first_line + block.lines)}
    for own, table in _frames(sent):
        for place in _places(own, page):
            if taken.isdisjoint(place):
                taken.update(place)
                if table and (shown := _masked(table, "\n".join(masked_lines[place.start : place.stop]), restore)):
                    found.append(Block("printed", place.start, len(place), table=shown))
    return sorted(found, key=lambda block: block.first_line)


def _frames(sent: str) -> list[tuple[str, Table | None]]:
    """Returns texts with their tables, longest first, since a frame's text begins with that of its own first rows.

    A text that two different frames share has no table.
    """
    tables: dict[str, Table | None] = {}
    with suppress(msgspec.DecodeError, RecursionError):
        for frame in msgspec.json.decode(sent, type=list[PrintedFrame]):
            own = _page(frame.text)
            tables[own] = frame.table if tables.get(own, frame.table) == frame.table else None
    return sorted(tables.items(), key=lambda each: -len(each[0]))[:_MAX_FRAMES]


def _page(text: str) -> str:
    """Returns a text with a line break before and after each line, so that only whole lines match."""
    return "\n".join(["", *map(str.rstrip, text.split("\n")), ""])


def _places(own: str, page: str) -> Iterator[range]:
    """Yields the numbers of the lines wherever one page is part of another."""
    line, done, count = 0, 0, own.count("\n") - 1
    while (start := page.find(own, done)) >= 0:
        line += page.count("\n", done, start) + count
        done = start + len(own) - 1
        yield range(line - count, line)


def _masked(table: Table, masked: str, restore: Callable[[str], str]) -> Table | None:
    """Gives a table the tokens that its masked text has. No value is looked for anew, so the two never disagree."""
    width = len(table.columns)
    if not 0 < width * len(table.rows) <= MAX_TABLE_CELLS or any(len(row) != width for row in table.rows):
        return None
    words = _MaskedWords(masked, restore)
    try:
        columns, types, *rows = (list(map(words.cell, row)) for row in (table.columns, table.types, *table.rows))
    except LookupError:
        return None
    used = {word for row in (columns, types, *rows) for cell in row for word in cell.split()}
    rest = [line for line in masked.split("\n") if any(map(_HAS_CONTENT, set(line.split()) - used))]
    return Table(columns, rows, types, "\n".join(rest))


class _MaskedWords:
    """The words of a masked text, and the values that its tokens stand for."""

    def __init__(self, masked: str, restore: Callable[[str], str]) -> None:
        self._words = set(masked.split())
        tokens = dict.fromkeys(found[0] for found in TOKEN.finditer(masked))
        self._tokens = {value: token for token in tokens if (value := " ".join(restore(token).split()))}
        values = "|".join(map(re.escape, sorted(self._tokens, key=len, reverse=True)))
        self._patterns = [re.compile(rf"(?<!\w)(?:{values})(?!\w)"), re.compile(values)] if values else []

    def cell(self, text: str) -> str:
        """Returns a cell in the masked text's words. Raises LookupError if it cannot be put in those."""
        for form in self._forms(" ".join(text.split())):
            if all(word in self._words or not word.strip(".…") for word in form.split()):
                return form
        raise LookupError

    def _forms(self, text: str) -> Iterator[str]:
        for each in dict.fromkeys([text, text.removeprefix('"').removesuffix('"')]):  # Polars quotes only in HTML
            for pattern in self._patterns:
                yield pattern.sub(lambda value: self._tokens[value[0]], each)
            yield each
