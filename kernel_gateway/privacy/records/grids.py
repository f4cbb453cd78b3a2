"""Reads tables as lists of rows: CSV and its kin, Markdown, box drawings, and columns that are aligned with spaces."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise, takewhile, zip_longest

from kernel_gateway.privacy.records.layouts import mostly
from kernel_gateway.privacy.records.walk import Unquoted, Wrapped
from kernel_gateway.privacy.text.field_roles import OTHER, Fields

csv.field_size_limit(2**31 - 1)  # or one long cell would hide every row after it

END = "\0"  # a line that no table goes on past

Rows = list[list[str]]

_MAX_LINE_CHARS = 20_000
_SHARED_HEADINGS = 3
_BARS = str.maketrans("│┃┆║", "||||")
_IS_HEADING = re.compile(
    r"[ *\ufeff]*(?:(?:[^\W\d]|[#$%_\[]|(?:19|20)\d\d(?:-\d\d)?+(?![\d-]))[\w ./()\[\]*#$%€£?&'\u2019+:°-]{0,80}+)?"
).fullmatch
_IS_RULE = re.compile(r"[-=+|: ─-╿]*").fullmatch
_IS_CODE = re.compile(r"[=(){}\[\]<>\"]|: |[,:;.]$|^(?:from|import) \S+ ").search
_STARTS_MAPPING = re.compile(r"""\[?\{["']\w+["']: """).match
_IS_TYPE = re.compile(r"---|str|varchar|[iuf](?:8|16|32|64)|int(?:32|64)|double|bool(?:ean)?|date").fullmatch
_REMARK = re.compile(r" ?\([^()]{1,12}\)")
_WIDE_GAP = re.compile(r"(?<=\S)  +(?=\S)")
_INK = bytes(0 if code == ord(" ") else 1 for code in range(256))
_SQL_COPY = re.compile(r"COPY \S+ \(([^()]+)\) FROM stdin")
_SERIES_FOOTER = re.compile(r"Name: ([^,]{1,80}), (?:Length: \d+, )?dtype")


def read(lines: list[str], start: int, fields: Fields) -> tuple[list[Rows], int]:
    """Returns the tables whose first row is the line at `start`, and the place of the line after them."""
    line = lines[start]
    if len(line) > _MAX_LINE_CHARS:
        return [], start
    if copy := _SQL_COPY.match(line):
        rows = [line.split("\t") for line in takewhile(lambda line: "\t" in line, following(lines, start + 1))]
        return [[copy[1].replace('"', "").split(", "), *rows]], start + 1 + len(rows)
    if footer := _SERIES_FOOTER.match(line):
        return [[[footer[1]], *_series(lines, start)]], start + 1
    line = line.translate(_BARS)
    for delimiter in filter(line.__contains__, "|\t;,"):
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if delimiter == "|" and (found := _barred(lines, start, cells, fields)):
                return found
            if len(cells) > 1 and are_headings(cells, fields) and not _is_prose(line, delimiter):
                return _delimited(lines, start, delimiter, fields)
    if _runs_downwards(lines, start, fields):
        return _named_rows(lines, start)
    return ([], start) if _IS_CODE(_REMARK.sub("", line).rstrip()) else _aligned(lines, start, fields)


def are_headings(cells: list[str], fields: Fields) -> bool:
    return mostly(_IS_HEADING, cells) and any(fields.role(cell) not in (None, OTHER) for cell in cells)


def _is_prose(line: str, delimiter: str) -> bool:
    """Tells whether a line is a sentence or the arguments of a call, and so no header."""
    if delimiter in ",;" and _opens_arguments(line.partition(delimiter)[0]):
        return True
    if delimiter in ",;" and line[0] in " \t":
        return f"{delimiter} " in line or line.rstrip().endswith(delimiter)
    if delimiter not in ",;" or f"{delimiter} " not in line:
        return False
    return bool(_IS_CODE(line.rstrip())) or line.startswith(("from ", "import ", "export ", "#"))


def _opens_arguments(cell: str) -> bool:
    return cell.count("(") > cell.count(")") and not cell.lstrip("\ufeff").startswith('"')


def _delimited(lines: list[str], start: int, delimiter: str, fields: Fields) -> tuple[list[Rows], int]:
    """Reads CSV.

    Another table starts at a row that repeats some of the headings. One may start after a blank line too, unless there
    is one after every row.
    """
    source = (lines[index] + "\n" for index in range(start, len(lines)))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    tables, end, run, is_after_gap = [first := [next(reader)]], start + 1, 1, False
    is_spaced = f"{delimiter} " in lines[start] and delimiter in ",;"
    names = {name for name in first[0] if name[:1].isalpha()}
    with suppress(csv.Error):
        for row in reader:
            if not "".join(row).strip():
                run, is_after_gap = 0, is_after_gap or run > 1
                continue
            if delimiter == "," and _STARTS_MAPPING(lines[end]):  # printed below the table, and named by its own keys
                break
            is_header = len(names.intersection(row)) >= _SHARED_HEADINGS
            if is_header or (is_after_gap and are_headings(row, fields)):
                tables.append([])
            elif len(row) < 2 or (len(row) != len(tables[-1][0]) and (is_after_gap or is_spaced)):
                break
            tables[-1].append(list(map(Unquoted, row)) if is_spaced else row)
            if len(tables) > 1 and len(row) == len(first[0]) and not is_header:  # its headings may have been a row
                first.append(row)
            end, run, is_after_gap = start + reader.line_num, run + 1, False
    return tables, end


def _barred(lines: list[str], start: int, cells: list[str], fields: Fields) -> tuple[list[Rows], int] | None:
    """Reads rows with bars between their cells, whose fields are named across the top or down the side."""
    first = next(filter(str.strip, cells), "")
    if ": " in first or " = " in first:  # a union of types
        return None
    if "│" not in lines[start] and not are_headings(cells, fields) and not are_headings([first], fields):
        return None
    while start and ("|" in (above := lines[start - 1].translate(_BARS)) or (above.strip() and _IS_RULE(above))):
        start -= 1
    rows, end, has_border, heading_lines = list[list[str]](), start, False, 0
    for line in following(lines, start):
        if "|" not in (line := line.translate(_BARS)) and not (line.strip() and _IS_RULE(line)):
            break
        if _IS_RULE(line):
            heading_lines = heading_lines or len(rows)
        else:
            row = [cell.strip(" *`") for cell in line.split("|")]
            has_border = has_border if rows else line.lstrip().startswith("|")
            rows.append(row[1:] if has_border else row)
        end += 1
    is_drawn = any("│" in line for line in lines[start:end])
    return [_unwrapped(rows, heading_lines) if is_drawn and 0 < heading_lines < len(rows) else rows], end


def _unwrapped(rows: Rows, heading_lines: int) -> Rows:
    """Joins headings that take several lines, as polars and rich draw them, and marks cells that may do so too."""
    columns = zip_longest(*rows[:heading_lines], fillvalue="")
    names = ["".join(takewhile(lambda line: not _IS_TYPE(line), column)) for column in columns]
    body = [row for row in rows[heading_lines:] if not all(map(_IS_TYPE, filter(None, row)))]
    has_gaps = any(not all(row[:-1]) for row in body)
    has_halves = any(0 < sum("@" in cell for cell in column) < len(column) for column in zip(*body, strict=False))
    return [names, *([list(map(Wrapped, row)) for row in body] if has_gaps or has_halves else body)]


def _series(lines: list[str], footer: int) -> Iterator[list[str]]:
    for index in range(footer - 1, -1, -1):
        if len(cells := _WIDE_GAP.split(lines[index].strip(), 1)) < 2:
            return
        yield cells[1:]


def _runs_downwards(lines: list[str], start: int, fields: Fields) -> bool:
    """Tells whether this line and its neighbour each start with a field's name, as in a pandas row."""

    def name_in(index: int) -> str:
        name, gap, _ = lines[index].partition("  ") if 0 <= index < len(lines) else ("", "", "")
        return name if gap and _IS_HEADING(name) else ""

    if not fields.role(name_in(start)):
        return False
    is_last = start + 1 < len(lines) and "dtype: " in lines[start + 1]
    return is_last or any(fields.role(name) or "_" in name for name in map(name_in, (start - 1, start + 1)))


def _named_rows(lines: list[str], start: int) -> tuple[list[Rows], int]:
    def is_row(index: int) -> bool:
        return 0 <= index < len(lines) and "  " in lines[index] and not lines[index].startswith(" ")

    end = start
    while is_row(start - 1):
        start -= 1
    while is_row(end):
        end += 1
    return [[_WIDE_GAP.split(line.strip()) for line in lines[start:end]]], end


def _aligned(lines: list[str], start: int, fields: Fields) -> tuple[list[Rows], int]:
    """Reads aligned columns, by cutting the lines where none of them has a character."""
    header = lines[start].rstrip(" \\")
    gaps, body, end = [gap.span() for gap in _WIDE_GAP.finditer(header)], [], start + 1
    is_single = not gaps and not header.startswith(" ")
    for line in following(lines, start + 1):
        is_apart = all(" " in (line[low : low + 1] or " ", line[high - 1 : high]) for low, high in gaps)
        is_as_wide = len(line) == len(header) and (bool(gaps) or "  " in line.strip() or "_" in header)
        is_alike = is_as_wide or (not _IS_CODE(line) if is_single else bool(gaps) and "  " in line.strip())
        if not line.strip() or line == END or not is_apart or not is_alike or line.startswith(("Name: ", "dtype: ")):
            break
        body += [] if _IS_RULE(line) else [line]
        end += 1
    if not body or (is_single and not fields.role(header) and len(body[0]) != len(header)):
        return [], start
    cuts = _cuts(header, body, fields)
    places = list(map(slice, cuts, [*cuts[1:], None]))
    if is_single and (len(cuts) < 2 or " " not in header):
        if header.count(" ") > 2:
            return [], start
        firsts: Rows = [[Unquoted(_WIDE_GAP.split(line.strip())[0])] for line in body]
        return [[[header], *firsts]], end
    rows = [[line[place].strip() for place in places] for line in (header, *body)]
    if not rows[0][0] and not any(rows[1][1:]):  # pandas names an index on a line of its own
        rows[0][0] = rows.pop(1)[0]
    return (
        ([rows], end)
        if len(cuts) > 1 and are_headings([cell for cell in rows[0] if cell != "..."], fields)
        else ([], start)
    )


def _cuts(header: str, body: list[str], fields: Fields) -> list[int]:
    """Returns where each column starts."""
    width, ink = max(map(len, (header, *body))), 0
    for line in (header, *body):
        ink |= int.from_bytes(line.encode("ascii", "replace").translate(_INK), "little")
    runs = [run.span() for run in re.finditer(b"\1+", ink.to_bytes(width, "little"))]
    cuts, has_heading = [0], bool(header[slice(*runs[0])].strip())
    for (_, left_end), (low, high) in pairwise(runs):
        left, right = header[cuts[-1] : left_end].strip(), header[low:high].strip()
        if low - left_end > 1:
            is_cut = True
        elif not (has_heading and right):  # a space within a value, unless it ends an index or a right-aligned column
            is_index = not has_heading and all("  " in line.ljust(width)[left_end - 1 : low + 1] for line in body)
            is_cut = is_index or (has_heading and header[left_end - 1 : left_end].strip() != "" and len(header) > high)
        else:  # pandas may leave one space between two headings, and a heading may have two words
            is_cut = fields.role(f"{left} {right}") in (None, fields.role(right)) or not header.startswith(
                " ", left_end
            )
            is_cut = is_cut and any(line[low:high].strip() for line in body)
        if is_cut:
            cuts.append(low)
        has_heading = bool(right) or (has_heading and not is_cut)
    return cuts


def following(lines: list[str], start: int) -> Iterator[str]:
    return map(lines.__getitem__, islice(range(start, len(lines)), None))
