"""The text of an HTML display, with its tables in Markdown, and the cells of one that is a table."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from itertools import zip_longest

from kernel_gateway.wire.cells import Table

_UNSEEN = ("script", "style", "template", "title", "svg")
_BLOCKS = frozenset("br caption dd details div dt figcaption h1 h2 h3 h4 h5 h6 hr li p pre section summary".split())
_SPACE = re.compile(r"\s+")


def html_text(html: str) -> str:
    lines = (line.strip() for line in "".join(_read(html).text).split("\n"))
    return "\n".join(filter(None, lines))


def html_table(html: str) -> Table | None:
    """Returns the table in some HTML, unless it has none or several."""
    tables = _read(html.encode(errors="backslashreplace").decode()).tables
    return tables[0].cells() if len(tables) == 1 else None


def _read(html: str) -> "_Reader":
    reader = _Reader()
    reader.feed(html)
    reader.close()
    return reader


@dataclass
class _Table:
    """A table's cells, each as its pieces of text. One that spans rows or columns is in each of them."""

    rows: list[dict[int, list[str]]] = field(default_factory=list)
    row: int = -1
    heading_rows: int = 1
    data_rows: set[int] = field(default_factory=set)  # those that have a `td`
    data_columns: set[int] = field(default_factory=set)
    is_frame: bool = False

    def add_cell(self, tag: str, rows: int, columns: int) -> list[str]:
        self.row = max(self.row, 0)
        if tag == "td":
            self.data_rows.add(self.row)
        self.rows += ({} for _ in range(self.row + rows - len(self.rows)))
        taken = self.rows[self.row]
        first = next(column for column in range(len(taken) + 1) if column not in taken)
        if tag == "td":
            self.data_columns.add(first)
        cell: list[str] = []
        for row in self.rows[self.row : self.row + rows]:
            row.update(dict.fromkeys(range(first, first + columns), cell))
        return cell

    def markdown(self) -> str:
        """Returns the table with one line of headings, since masking finds a column's name in the line above it."""
        if not (rows := [[cell.replace("|", r"\|") for cell in row] for row in self._texts()]):
            return ""
        headings = _stacked(rows[: self.heading_rows])
        lines = (headings, ["---"] * len(headings), *rows[self.heading_rows :])
        return "".join(f"\n| {' | '.join(cells)} |" for cells in lines) + "\n"

    def cells(self) -> Table:
        """Returns the table. A last line of headings that is written as data has the columns' types, as in Polars."""
        rows = self._texts()
        headings, body = rows[: self.heading_rows], rows[self.heading_rows :]
        types = headings.pop() if len(headings) > 1 and len(headings) - 1 in self.data_rows else []
        if not (self.is_frame and (levels := min(self.data_columns, default=0)) and headings):
            return Table(_stacked(headings), body, types)
        # Over its index, pandas writes what the columns are of, and then on a line of its own what the rows are of.
        index = headings.pop()[:levels] if len(headings) > 1 and not any(headings[-1][levels:]) else [""] * levels
        names = _stacked([row[levels:] for row in headings])
        across = " ".join(filter(None, _stacked([row[:levels] for row in headings])))
        return Table(index + names, body, [""] * levels + [across] * len(names) if across else [])

    def _texts(self) -> list[list[str]]:
        return [[_cell_text(row.get(column, [])) for column in range(max(row) + 1)] for row in self.rows if row]


def _stacked(headings: list[list[str]]) -> list[str]:
    return [" ".join(dict.fromkeys(filter(None, names))) for names in zip_longest(*headings, fillvalue="")]


def _cell_text(pieces: list[str]) -> str:
    return " ".join("".join(pieces).split())


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.text: list[str] = []
        self.tables: list[_Table] = []
        self._into = self.text
        self._tables: list[tuple[_Table, list[str]]] = []  # those that are open, each with where its text goes
        self._unseen: str | None = None
        self._keeps_lines = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._unseen or tag in _UNSEEN:
            self._unseen = self._unseen or tag
        elif tag in _BLOCKS:
            self._into.append("\n")
            self._keeps_lines |= tag == "pre"
        elif tag == "table":
            self.tables.append(_Table(is_frame="dataframe" in _classes(attrs)))
            self._tables.append((self.tables[-1], self._into))
        elif self._tables and tag == "tr":
            self._tables[-1][0].row += 1
        elif self._tables and tag in ("td", "th"):
            spans = dict(attrs)
            self._tables[-1][0].is_frame |= "col_heading" in _classes(attrs)  # a styled one
            self._into = self._tables[-1][0].add_cell(tag, _span(spans.get("rowspan")), _span(spans.get("colspan")))

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen = None if tag == self._unseen else self._unseen
        elif tag in _BLOCKS:
            self._into.append("\n")
            self._keeps_lines &= tag != "pre"
        elif self._tables and tag == "thead":
            table = self._tables[-1][0]
            table.heading_rows = max(table.row + 1, 1)
        elif self._tables and tag == "table":
            table, self._into = self._tables.pop()
            self._into.append(table.markdown())

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._into.append(data if self._keeps_lines else _SPACE.sub(" ", data))

    def close(self) -> None:
        super().close()
        self._unseen = None
        while self._tables:
            self.handle_endtag("table")


def _classes(attrs: list[tuple[str, str | None]]) -> list[str]:
    return (dict(attrs).get("class") or "").split()


def _span(given: str | None) -> int:
    return max(int(given), 1) if given and given.isdecimal() else 1
