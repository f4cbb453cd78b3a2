"""CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress

from kernel_gateway.privacy.files.values import PLAIN, WITH_NUMBERS, Values, may_have_token

_DELIMITERS = "\t;,|"  # of two that fit equally, the first: a comma may be a decimal one
_NAMED_DELIMITER = re.compile(r'\ufeff?"?sep=(.)"?[\r\n]', re.IGNORECASE)
_MAX_FIELD_CHARS = 2**16  # twice what a cell of Excel holds
_INSIDE_QUOTES = r'(?:[^"]++|"")*+'
_QUOTED = re.compile(rf'"({_INSIDE_QUOTES})("?)(.*)', re.DOTALL)
_REST_OF_QUOTED = re.compile(_INSIDE_QUOTES)
_FORMULA_SIGN = re.compile(r"\s*([=+@-])")
_ACTS = re.compile(r'(?<![\w.])[^\W\d][\w.]*+\s*+\(|[|!"]')  # a call, a link to a program, or a string


def delimiter_of(text: str) -> str:
    """Returns the delimiter that cuts the most rows at the start of a file into the same number of fields."""
    if named := _NAMED_DELIMITER.match(text):
        return named[1]

    def fitting_rows(delimiter: str) -> int:
        widths = Counter[int]()
        with suppress(csv.Error):
            sample = io.StringIO(text.removeprefix("\ufeff"), newline="")
            for row in csv.reader(sample, delimiter=delimiter):
                widths[len(row)] += 1
        best = max((rows for width, rows in widths.items() if width > 1), default=0)
        return best if 2 * best > widths[1] else 0

    best = max(_DELIMITERS, key=fitting_rows)
    return best if fitting_rows(best) else ","


class Table:
    """Restores each field as a whole, and quotes it if it then needs quotes.

    A field that its values would turn into a spreadsheet's formula gets an apostrophe first. Those are `guarded`.
    """

    def __init__(self, values: Values, delimiter: str) -> None:
        self.guarded = 0
        self._values = values
        ends = rf"{re.escape(delimiter)}\r\n"
        field = rf'(?:"{_INSIDE_QUOTES}"?+)?+[^{ends}]*+'
        field_without_token = rf'(?:"(?:[^"\]]++|"")*+"|(?!"))[^{ends}\]]*+[{ends}]'
        self._next_field = re.compile(rf"(?:{field_without_token})*+({field})")
        self._rest_of_field = re.compile(f"[^{ends}]*+")
        self._signs = re.compile(f'[{ends}"]').findall  # those that need quotes
        self._long_field: re.Pattern[str] | None = None  # matches the rest of one that is too long to hold

    def restore(self, text: str, start: int, stop: int) -> tuple[str, int]:
        parts: list[str] = []
        while start < stop:
            if self._long_field:
                restored, start = self._restore_long(self._long_field, text, start, stop)
                parts.append(restored)
                continue
            first, end = _match(self._next_field, text, start).span(1)
            parts.append(text[start:first])
            if end < len(text) or stop == len(text):
                parts += self._restore_field(text[first:end]), text[end : end + 1]
                start = min(end + 1, len(text))
            elif end - first <= _MAX_FIELD_CHARS:
                return "".join(parts), first
            else:
                is_quoted = text[first] == '"'
                self._long_field = _REST_OF_QUOTED if is_quoted else self._rest_of_field
                parts.append('"' * is_quoted)
                start = first + is_quoted
        return "".join(parts), start

    def _restore_field(self, field: str) -> str:
        if not may_have_token(field):
            return field
        quoted = _QUOTED.match(field) if field[0] == '"' else None
        before = quoted[1].replace('""', '"') + quoted[3] if quoted else field
        after, _ = self._values.replace(before, 0, len(before), str, WITH_NUMBERS)
        if after == before:
            return field
        if (sign := _FORMULA_SIGN.match(after)) and _becomes_formula(before, after, sign[1]):
            self.guarded += 1
            after = "'" + after
        if quoted or len(self._signs(after)) > len(self._signs(before)):
            return '"' + after.replace('"', '""') + ('"' if not quoted else quoted[2])
        return after

    def _restore_long(self, rest: re.Pattern[str], text: str, start: int, stop: int) -> tuple[str, int]:
        """Restores a part of a long field. It is too late to quote or guard it, so a value that needs that stays."""
        is_quoted = rest is _REST_OF_QUOTED

        def escape(value: str) -> str | None:
            if value.lstrip().startswith("=") or (_FORMULA_SIGN.match(value) and _ACTS.search(value)):
                return None
            return value.replace('"', '""') if is_quoted else None if self._signs(value) else value

        end = _match(rest, text, start).end()
        if end < stop:
            self._long_field = self._rest_of_field if is_quoted else None
            return self._values.replace(text, start, end, escape, PLAIN, end)[0] + text[end], end + 1
        stop += is_quoted and text.count('"', start, stop) % 2  # or it would end between two doubled quotes
        return self._values.replace(text, start, stop, escape, PLAIN, end)


def _match(pattern: re.Pattern[str], text: str, start: int) -> re.Match[str]:
    match = pattern.match(text, start)
    assert match  # each of these patterns matches empty text too
    return match


def _becomes_formula(before: str, after: str, sign: str) -> bool:
    """Tells whether values made a field a formula, or made its formula do more. A phone's number does nothing."""
    if _FORMULA_SIGN.match(before):
        return len(_ACTS.findall(after)) > len(_ACTS.findall(before))
    return sign == "=" or bool(_ACTS.search(after))
