"""The column that a place in printed text lies in: in aligned, delimited and HTML tables, and in a pandas Series."""

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import partial

from kernel_gateway.privacy.text import labels
from kernel_gateway.privacy.text.field_roles import BARE_NAME, OTHER, Fields

_MAX_LINE_CHARS = 4000
# Its only digits and brackets are as in Q1, line2, 2024 and total (USD).
_HEADER = re.compile(
    r"\n((?:[^\d\n:=(){}\[\]<]++|(?<=[A-Za-z_])\d(?!\d)|(?<![.+/-])(?:19|20)\d\d(?![\d./-])|\([^\d\n()]{1,12}\))"
    r"++)(?=\n)"
)
_HTML_HEADER = re.compile(r"<tr[^<>]{0,200}>((?:\s*+<th[^<>]{0,200}>[^<>]{0,200}</th>){1,500}+)\s*+</tr>")
_HTML_CELL = re.compile(r">([^<>]*)</th>")
_SERIES_FOOTER = re.compile(r"\nName: ([^,\n]{1,80}), (?:Length: \d+, )?dtype")
_ENDS = [re.compile(end) for end in (r"\n\r?\n", "</table>", r"dtype: \w")]
_ALIGNED_CELL = re.compile(r"\S+(?: \S+)*")
_WORD = re.compile(r"\S+")
_QUOTED = re.compile(r'"[^"]*"')
_IS_LIST_ITEM = re.compile(r""" +(?:"[^"]*"|'[^']*'),?\r?""").fullmatch  # as indented JSON has them
_DELIMITERS = "|\t,;│┃"

_Columns = Callable[[int, int], str]


class Tables:
    """The tables in one text, for looking up the heading that a value is under."""

    def __init__(self, text: str, fields: Fields) -> None:
        self._text = text
        self._fields = fields
        # Most lines of prose could be headings, so each is read only when a value below it is asked about.
        lines = _HEADER.finditer("\n" + text)
        self._headers = {line.end() - 1: line[1] for line in lines if 2 < len(line[1]) <= _MAX_LINE_CHARS}
        self._headers |= {match.end(): match[1] for match in _HTML_HEADER.finditer(text)}
        self._starts = sorted(self._headers)
        self._columns: dict[int, _Columns | None] = {}  # that are in force below each header
        self._footers = list(_SERIES_FOOTER.finditer(text))
        self._footer_starts = [footer.start() for footer in self._footers]
        self._breaks = sorted(match.end() - 1 for pattern in _ENDS for match in pattern.finditer(text))

    def heading(self, start: int, end: int) -> str:
        """Returns the heading that a value is under, or an empty string.

        Where fields run down the side, as in a pandas row, the line above is a value and the footer is the row's index.
        """
        if not self._starts and not self._footers:
            return ""
        name, role = self._column_name(start, end), self._fields.role
        is_in_a_named_row = name and not role(name) and role(labels.of_row(self._text, start, end)) not in (None, OTHER)
        return "" if is_in_a_named_row else name

    def _column_name(self, start: int, end: int) -> str:
        breaks = bisect_right(self._breaks, start)
        columns = self._columns_at(start, self._breaks[breaks - 1] if breaks else 0)
        if columns and (name := columns(start, end)):
            return name
        index = bisect_right(self._footer_starts, start)
        if index < len(self._footers) and self._text[start - 2 : start] == "  " and self._text[end : end + 1] in "\n.":
            return self._footers[index][1] if bisect_right(self._breaks, self._footer_starts[index]) == breaks else ""
        return ""

    def _columns_at(self, place: int, floor: int) -> _Columns | None:
        """Returns the columns of the nearest table that starts between `floor` and a place."""
        columns, passed = None, []
        for index in range(bisect_right(self._starts, place) - 1, -1, -1):
            if (start := self._starts[index]) < floor:
                break
            if index in self._columns:
                columns = self._columns[index]
                break
            passed.append(index)
            header = self._headers[start]
            if columns := self._html(header) if "<th" in header else self._plain(header):
                break
        self._columns.update(dict.fromkeys(passed, columns))
        return columns

    def _plain(self, line: str) -> _Columns | None:
        if _IS_LIST_ITEM(line):
            return None
        if delimiter := next(filter(line.__contains__, _DELIMITERS), None):
            names = [name.strip(' "*\r') for name in line.split(delimiter)]
            return partial(self._delimited, delimiter.replace("┃", "│"), names) if self._is_header(names) else None
        lefts, rights = {}, {}
        for cell in _ALIGNED_CELL.finditer(line):
            lefts[cell.start()] = cell[0]
            # pandas may leave a single space between two headings.
            for word in _WORD.finditer(line, *cell.span()):
                role, longer = self._fields.role(word[0]), line[cell.start() : word.end()]
                is_a_things = role == BARE_NAME and self._fields.role(longer) == OTHER  # as `Product Name` is
                rights[word.end()] = word[0] if role and not is_a_things else longer
        return partial(self._aligned, lefts, rights) if self._is_header(list(rights.values())) else None

    def _html(self, row: str) -> _Columns | None:
        names = _HTML_CELL.findall(row)
        return partial(self._tagged, names) if self._is_header(names) else None

    def _is_header(self, names: list[str]) -> bool:
        return any(map(self._fields.role, names))

    def _line_before(self, start: int) -> str:
        low = max(0, start - _MAX_LINE_CHARS)
        return self._text[max(low, self._text.rfind("\n", low, start) + 1) : start]

    def _delimited(self, delimiter: str, names: list[str], start: int, end: int) -> str:
        index = _QUOTED.sub("", self._line_before(start)).partition('"')[0].count(delimiter)
        if index >= len(names):
            return ""
        if self._fields.role(names[index]) not in (None, OTHER):
            return names[index]
        # Any other heading makes a value less likely to be masked, so the line must be one of this table's.
        rest = self._text[end : end + _MAX_LINE_CHARS].partition("\n")[0]
        return names[index] if index + _QUOTED.sub("", rest).count(delimiter) == len(names) - 1 else ""

    def _aligned(self, lefts: dict[int, str], rights: dict[int, str], start: int, end: int) -> str:
        left = len(self._line_before(start))
        right = left + end - start + 2 * self._text.startswith(".0", end)
        return rights.get(right) or lefts.get(left, "")

    def _tagged(self, names: list[str], start: int, end: int) -> str:
        row = self._text[max(0, start - _MAX_LINE_CHARS) : start].rpartition("<tr")[2]
        index = row.count("</t")
        return names[index] if index < len(names) else ""
