"""What a detector looks at, and what it finds."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import re2

from kernel_gateway.privacy import labels
from kernel_gateway.privacy.escapes import Unescaped
from kernel_gateway.privacy.fields import Fields
from kernel_gateway.privacy.tables import Tables

_LOOKALIKES = {"\xa0": " ", "\u2009": " ", "\u202f": " ", "\u2010": "-", "\u2011": "-", "\u2013": "-"}
_DIGITS = b"0123456789"


class Span(NamedTuple):
    """A value that is not `whole` was clipped, so no token can stand for it."""

    start: int
    end: int
    kind: str
    whole: bool = True


class Subject:
    """A text to be searched. All offsets are into `text`, which has no escapes."""

    def __init__(self, raw: str, fields: Fields) -> None:
        self.raw = raw
        self.fields = fields
        unescaped = Unescaped(raw)
        self.raw_offset = unescaped.raw_offset
        self.value_text = text = unescaped.text
        if not text.isascii():
            for lookalike, plain in _LOOKALIKES.items():
                text = text.replace(lookalike, plain)
        self.text = text
        # RE2 is much faster on bytes. With one byte for each character, offsets hold for both.
        self.ascii = text.encode("ascii", "replace")
        self.digit_count = len(text) - len(self.ascii.translate(None, _DIGITS))
        # Not cached properties: in Python 3.11 those share one lock, and a long text would hold up every other.
        self._line_ends: list[int] | None = None
        self._tables: Tables | None = None

    def scan(self, pattern: str, group: int = 0) -> Iterator[tuple[int, int]]:
        """In time linear in the text, whatever it holds."""
        for match in compiled(pattern).finditer(self.ascii):
            yield match.span(group)

    def has(self, pattern: str) -> bool:
        return compiled(pattern).search(self.ascii) is not None

    def before(self, start: int, count: int = 48) -> str:
        return self.text[max(0, start - count) : start]

    def line(self, offset: int) -> int:
        if self._line_ends is None:
            self._line_ends = [match.start() for match in re.finditer("\n", self.text)]
        return bisect_left(self._line_ends, offset)

    def label(self, start: int) -> str:
        return labels.before(self.text, start)

    def heading(self, start: int, end: int) -> str:
        """The name of the table column that this lies in."""
        self._tables = self._tables or Tables(self.raw, self.fields)
        return self._tables.heading(self.raw_offset(start), self.raw_offset(end))

    def role(self, start: int, end: int) -> str | None:
        """What its label or its column says that a value is."""
        return self.fields.role(self.label(start)) or self.fields.role(self.heading(start, end))

    def stands_alone(self, start: int, end: int) -> bool:
        """False inside a longer word, number, version or identifier."""
        last, other = self.ascii[start - 1 : start], self.ascii[max(0, start - 2) : max(0, start - 1)]
        continues = last.isalnum() or (last == b"." and other.isdigit()) or (last == b"-" and other.isalnum())
        return not continues and self.ends_alone(end)

    def ends_alone(self, end: int) -> bool:
        after = self.ascii[end : end + 3]
        if after[:1] in b".-" and after[1:2].isdigit():
            # pandas shows a whole number as 123.0 when its column has gaps.
            return after[:2] == b".0" and not after[2:].isdigit()
        return not after[:1].isalnum()


@lru_cache(256)
def compiled(pattern: str) -> Any:
    return re2.compile(pattern.encode())
