"""Reads tables whose headings each have a line of their own, as a browser's `innerText` gives them.

A browser puts a tab between a table's cells, and line breaks around each cell that holds a block. A grid that is made
of blocks alone has only the line breaks. Either way, the width of a row has to be worked out from the cells.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, pairwise, takewhile

from kernel_gateway.privacy.records.grids import END, Rows, are_headings, following
from kernel_gateway.privacy.records.values import accepted, kind_of_role
from kernel_gateway.privacy.records.walk import Unquoted
from kernel_gateway.privacy.text.field_roles import OTHER, PERSON, Fields

_MAX_COLUMNS, _SAMPLE_ROWS, _SAMPLE_CELLS = 60, 6, 180
_MAX_HEADING_CHARS, _SIGN_CHARS = 60, 3  # as in `#` or `Q1`
_MIN_TABBED_CELLS = 3  # fewer may be an indent
_MAX_UNNAMED = 2  # columns at the end of a row
_LOOSE = ("NAME", "ADDRESS")
_CELL_LINES = 8  # from one tab to the next
_ALIKE = 0.75  # the share of two rows' cells that must have the same shape, where no tab shows that they are rows
_BREAKS = re.compile(r"\n+")
_SHAPE = re.compile(r"(\S+@\S+)|(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b.*)|([-+(]*\d[\d ().,+-]*)|(\D+)|(.+)", re.DOTALL)
_EMAIL, _WORDS = 1, 4  # groups of that pattern


def read(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Rows], int]:
    """Returns the table that has a heading on the line at `index`, and the place of the line after it."""
    if not _names_a_field(lines[index].strip("\t"), fields):
        return [], index
    if any(line.startswith("\t") or line.endswith("\t") for line in lines[max(0, index - 2) : index + 3]):
        tables, end = _with_tabs(lines, index, floor, fields)
        return (tables, end) if tables else _above_rows(lines, index, floor, fields) or ([], end)
    return _above_rows(lines, index, floor, fields) or _without_tabs(lines, index, fields)


def _with_tabs(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Rows], int]:
    """Reads the text between tabs as cells. Where a row ends, that text has its last cell and the next row's first."""
    start = max(floor, _last_tab(lines, range(index, floor - 1, -1)) - 2)
    end = min(len(lines), _last_tab(lines, range(index, len(lines))) + 3)
    pieces = "\n".join(lines[start:end]).split("\t")
    pieces[0] = "\n" + pieces[0].rstrip("\n").rpartition("\n")[2]
    pieces[-1] = pieces[-1].lstrip("\n").partition("\n")[0] + "\n"
    samples = {
        width: _rows(pieces[: (_SAMPLE_CELLS // width + 1) * width + 1], width, fields)
        for width in range(1, min(_MAX_COLUMNS, (len(pieces) + 1) // 2))
        if all("\n" in piece for piece in pieces[:_SAMPLE_CELLS:width])
    }
    widths = [width for width, rows in samples.items() if are_headings(rows[0], fields)]
    if not widths:
        return [], end
    return [_rows(pieces, max(widths, key=lambda width: _fit(samples[width], fields)), fields)], end


def _last_tab(lines: list[str], places: range) -> int:
    """Returns the last line of a run of lines that have tabs or are near one that does."""
    last = places.start
    for place in places:
        if abs(place - last) > _CELL_LINES or lines[place] == END:
            break
        last = place if "\t" in lines[place] else last
    return last


def _rows(pieces: list[str], width: int, fields: Fields) -> Rows:
    """Returns the rows that have so many tabs each. Of a cell with several lines, only an address keeps them all."""
    rows = []
    for start in range(0, len(pieces) - 1, width):
        first, *rest = pieces[start : start + width + 1]
        rows.append([_halves(first)[1], *rest[:-1], _halves(rest[-1])[0]])
    kept = {place for place, name in enumerate(rows[0]) if fields.role(name.strip()) == "ADDRESS"}
    return [
        [cell.strip() if place in kept else cell.strip().partition("\n")[0] for place, cell in enumerate(row)]
        for row in rows
    ]


def _halves(piece: str) -> tuple[str, str]:
    """Divides the text where two rows meet, at its widest line break."""
    widest = max(
        _BREAKS.finditer(piece), key=lambda it: (len(it[0]), 0 < it.start() < it.end() < len(piece)), default=None
    )
    return (piece[: widest.start()], piece[widest.end() :]) if widest else (piece, "")


def _above_rows(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Rows], int] | None:
    """Reads rows with tabs below headings that have none. A column of boxes or buttons has no heading to show."""
    below = range(index, min(len(lines), index + 2 * _MAX_COLUMNS))
    if (start := next((it for it in below if "\t" in lines[it] or lines[it] == END), None)) is None:
        return None
    rows = [line.split("\t") for line in takewhile(lambda line: "\t" in line, following(lines, start))]
    if not rows or len(rows[0]) < _MIN_TABBED_CELLS:
        return None
    above = list(filter(str.strip, lines[max(floor, start - 2 * _MAX_COLUMNS) : start]))
    sample, width = rows[:_SAMPLE_ROWS], len(rows[0])
    layouts = [([""] * width + above + [""] * unnamed)[-width:] for unnamed in range(min(_MAX_UNNAMED, width - 1) + 1)]
    names = max(layouts, key=lambda names: _agreement(names, sample, fields))
    return ([[names, *rows]] * are_headings(names, fields), start + len(rows))


def _agreement(names: list[str], rows: Rows, fields: Fields) -> int:
    """Returns how many of the cells are what their headings promise, counting a shape that is rare as several."""
    columns = zip(map(fields.role, names), zip(*rows, strict=False), strict=False)
    return sum(
        len(accepted(role, list(cells), fields, is_doubtful=False)) * (1 if kind_of_role(role) in _LOOSE else 3)
        for role, cells in columns
        if role not in (None, OTHER)
    )


def _without_tabs(lines: list[str], index: int, fields: Fields) -> tuple[list[Rows], int]:
    """Reads a line as a cell. The rows start at the first personal heading, since nothing marks their real start."""
    cells = list(islice(_cells(lines, index), 3 * _MAX_COLUMNS))
    # The first cell that is no heading is in the first row, and the cell below it is like it.
    datum = next((at for at, cell in enumerate(cells) if len(cell) > _SIGN_CHARS and _shape(cell) != _WORDS), None)
    if datum is None:
        return [], index + _MAX_COLUMNS
    for width in range(max(2, datum // 2 + 1), min(datum, _MAX_COLUMNS, len(cells) // 3) + 1):
        names, first, second = (cells[start : start + width] for start in range(0, 3 * width, width))
        if _shape(cells[datum]) == _shape(cells[datum + width]) and _starts_table(names, first, second, fields):
            rows = _alike_rows(islice(_cells(lines, index), width, None), first)
            return [[names, *rows]], index + width * len(rows)
    return [], index


def _cells(lines: list[str], start: int) -> Iterator[str]:
    return filter(str.strip, takewhile(END.__ne__, following(lines, start)))


def _starts_table(names: list[str], first: list[str], second: list[str], fields: Fields) -> bool:
    """Tells whether two rows are alike, are not only words, and have e-mail addresses where the headings promise."""
    if sum(_names_a_field(name, fields) for name in names) < 2:
        return False
    shapes = list(map(_shape, first))
    if (
        _likeness(first, second) < _ALIKE
        or len(set(shapes)) < 2
        or any(_is_surely_a_heading(it, fields) for it in first)
    ):
        return False
    return all(shape == _EMAIL for name, shape in zip(names, shapes, strict=True) if fields.role(name) == "EMAIL")


def _alike_rows(cells: Iterator[str], model: list[str]) -> Rows:
    """Returns the rows that are like the first. An empty cell has no line, so its row is passed over."""
    rows, row, missed = Rows(), list[str](), 0
    for cell in cells:
        if len(row := [*row, cell][-len(model) :]) < len(model):
            continue
        if _likeness(model, row) >= _ALIKE:
            rows.append(list(map(Unquoted, row)))
            row, missed = [], 0
        elif (missed := missed + 1) > _SAMPLE_ROWS * len(model):
            break
    return rows


def _fit(rows: Rows, fields: Fields) -> float:
    """Returns how well some rows read as a table: those below the headings are alike, and have no more headings."""
    pairs = list(pairwise(rows[1:]))
    likeness = sum(_likeness(*pair) for pair in pairs) / len(pairs) if pairs else _ALIKE
    return round(likeness, 1) - any(_is_surely_a_heading(cell, fields) for row in rows[1:] for cell in row)


def _likeness(row: list[str], other: list[str]) -> float:
    """Returns the share of the cells that have the same shape in both rows. An empty cell says nothing."""
    same = [_shape(one) == _shape(two) for one, two in zip(row, other, strict=False) if one and two]
    return sum(same) / len(same) if same else 0


@lru_cache(512)
def _shape(cell: str) -> int | None:
    return shape.lastindex if (shape := _SHAPE.fullmatch(cell)) else None


def _is_surely_a_heading(cell: str, fields: Fields) -> bool:
    """Tells whether a cell names a field and is no likely value, as `Manager` is."""
    return _names_a_field(cell, fields) and fields.role(cell) != PERSON


def _names_a_field(cell: str, fields: Fields) -> bool:
    is_bare = (
        cell[:1].isalpha()
        and "\t" not in cell
        and len(cell) <= _MAX_HEADING_CHARS
        and _shape(cell) == _WORDS
        and cell.count(" ") < 3
    )
    return is_bare and ":" not in cell and fields.role(cell) not in (None, OTHER)
