"""The scanned text that detectors search, and the spans that they find in it."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from operator import methodcaller
from typing import Any, NamedTuple

import re2

from kernel_gateway.privacy.text import labels, wrapped_rows
from kernel_gateway.privacy.text.asked import NOTHING, Asked
from kernel_gateway.privacy.text.escapes import Unescaped
from kernel_gateway.privacy.text.field_roles import OTHER, Fields
from kernel_gateway.privacy.text.folding import fold
from kernel_gateway.privacy.text.tables import Tables

_CELL_BREAKS = ("  ", ",", ";", "\t", "| ", "|")
# RE2 builds its states as it meets them. With less room, varied text makes it drop and rebuild them.
_PATTERN_BYTES = 2**25
_SPAN = methodcaller("span")
_DIGITS = b"0123456789"
_CONTINUES = re.compile(rb"(?<=[^\W_])|(?<=\d\.)|(?<=[^\W_]-)").match
_GOES_ON = re.compile(rb"[^\W_]|-\d|\.(?!0(?!\d))\d").match  # pandas shows 123 as 123.0 when its column has gaps


class Span(NamedTuple):
    """The place and kind of a personal value in a text.

    A value that is not `whole` was clipped, so no token can stand for it.
    """

    start: int
    end: int
    kind: str
    whole: bool = True


class ScannedText:
    """A text to be searched. All offsets are into `text`, which has no escapes."""

    def __init__(self, raw: str, fields: Fields, *, asked: Asked = NOTHING) -> None:
        """Prepares a text for searching. `asked` is what the code that printed it asked for."""
        self.raw = raw
        self.asked = asked
        self.fields = fields
        unescaped = Unescaped(raw)
        self.raw_offset = unescaped.raw_offset
        self.has_odd_forms = unescaped.has_odd_forms
        self.text = text = unescaped.text
        # RE2 is much faster on bytes. With one byte for each character, offsets hold for both.
        self.ascii = text.encode("ascii", "replace")
        self.digit_count = len(text) - len(self.ascii.translate(None, _DIGITS))
        # Not cached properties: in Python 3.11 those share one lock, and a long text would hold up every other.
        self._line_ends: list[int] | None = None
        self._first_lines: dict[int, int] = {}
        self._tables: Tables | None = None
        self._folded: str | None = None
        self._has: dict[str, bool] = {}

    @property
    def folded(self) -> str:
        if self._folded is None:
            self._folded = fold(self.text)
        return self._folded

    def scan(self, pattern: str) -> Iterator[tuple[int, int]]:
        """Yields the start and end of each match, in time linear in the text, whatever it holds."""
        return map(_SPAN, compiled(pattern).finditer(self.ascii))

    def has(self, pattern: str) -> bool:
        if pattern not in self._has:
            self._has[pattern] = compiled(pattern).search(self.ascii) is not None
        return self._has[pattern]

    def before(self, start: int, count: int = 48) -> str:
        return self.text[max(0, start - count) : start]

    def line(self, offset: int) -> int:
        """Returns the number of the line that an offset is on. All of a wrapped row counts as on its first line."""
        if self._line_ends is None:
            self._line_ends = [match.start() for match in re.finditer("\n", self.text)]
            self._first_lines = wrapped_rows.first_lines(self.text, self._line_ends)
        line = bisect_left(self._line_ends, offset)
        return self._first_lines.get(line, line)

    def label(self, start: int) -> str:
        return labels.before(self.text, start)

    def heading(self, start: int, end: int) -> str:
        """Returns the name of the table column that a value lies in, or an empty string."""
        self._tables = self._tables or Tables(self.raw, self.fields)
        if self.text is not self.raw:
            start, end = self.raw_offset(start), self.raw_offset(end)
        return self._tables.heading(start, end)

    def field(self, start: int, end: int) -> str:
        """Returns the name of a value's field: its label, column heading or row heading, whichever has a role."""
        role, text = self.fields.role, self.text
        # In a table, what stands before a cell is another cell.
        heading = self.heading(start, end) if text.endswith(_CELL_BREAKS, 0, start) else None
        if heading and role(heading) not in (None, OTHER):
            return heading
        if role(name := labels.before(text, start)) or role(name := heading or self.heading(start, end)):
            return name
        return name if role(name := labels.of_row(text, start, end)) else ""

    def role(self, start: int, end: int) -> str | None:
        return self.fields.role(self.field(start, end))

    def stands_alone(self, start: int, end: int) -> bool:
        """Tells whether a stretch is not a part of a longer word, number, version or identifier."""
        return not _CONTINUES(self.ascii, start) and not _GOES_ON(self.ascii, end)

    def ends_alone(self, end: int) -> bool:
        return not _GOES_ON(self.ascii, end)


@lru_cache(256)
def compiled(pattern: str) -> Any:
    options = re2.Options()
    options.max_mem = _PATTERN_BYTES
    return re2.compile(pattern.encode(), options)
