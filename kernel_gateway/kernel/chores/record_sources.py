"""The data in which records are looked for: a kernel's variables, and the files that cells have named."""

import codecs
import csv
import glob
import inspect
import io
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import lru_cache, partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from IPython.core.getipython import get_ipython

from kernel_gateway.kernel import inventory
from kernel_gateway.kernel.chores.record_finder import (
    BLOCK_ITEMS,
    FIRST_ITEMS,
    HEAD_CHARS,
    MAX_DEPTH,
    MAX_KEYS,
    MAX_LINE_CHARS,
    Finder,
    json_lines,
    text_blocks,
)
from kernel_gateway.kernel.chores.term_search import decoded, in_column
from kernel_gateway.wire.record_search import (
    FILE_ENDINGS,
)

MAX_FILES = 1000

_BLOCK_ROWS, _MAX_NAMES, _MAX_PATH_CHARS = 100_000, 400, 1000
_MAX_JSON_BYTES = 2**25  # a larger file is read by lines, and not decoded
# Reading a larger file again would slow a reply too much. Its values are found in the frame that was read from it.
_MAX_WORKBOOK_BYTES, _MAX_PARQUET_BYTES, _MAX_WORKBOOKS = 300_000, 30_000_000, 4
_ENDINGS = tuple(f".{ending}" for ending in FILE_ENDINGS)
_NAME = re.compile(r"""[^\W\d][^,;|:"'<>\t\r\n]*""")
_HEADINGS = re.compile(r"""["\w][^\n:{}<>=]*(?=\n)""").match
_DELIMITERS = ",;\t|"
_BETWEEN_CELLS = "\x1e"


class Source(NamedTuple):
    names: list[str]  # what may be the names of its fields
    search: Callable[[Finder], Any]
    is_table: bool = False


def named_files(patterns: list[str]) -> list[str]:
    """Returns the files that the patterns match, and those that a variable names or has open."""
    paths = [path for pattern in patterns for path in islice(glob.iglob(pattern), MAX_FILES + 1)]
    for value in _values():
        with suppress(Exception):
            value = value.name if isinstance(value, io.TextIOWrapper | io.BufferedReader) else value
            path = str(value) if isinstance(value, Path) else value
            if isinstance(path, str) and len(path) < _MAX_PATH_CHARS and path.lower().endswith(_ENDINGS):
                paths.append(path)
    return list(dict.fromkeys(map(os.path.realpath, filter(os.path.isfile, paths))))


def sources(paths: list[str]) -> Iterator[Source]:
    """Yields the newest variables first, and then the files. What has no names that can be read is passed over."""
    for value in {id(value): value for value in reversed(_values())}.values():
        with suppress(Exception):
            if isinstance(value, dict | list | tuple | str):
                yield Source(list(islice(_names_in(value), _MAX_NAMES)), partial(Finder.prune, value=value))
                members = value.values() if isinstance(value, dict) else value
                yield from filter(None, map(_frame, members if _frame(next(iter(members), None)) else ()))
            elif frame := _frame(value):
                yield frame
    for path in paths[:MAX_FILES]:
        with suppress(Exception):
            match os.path.splitext(path)[1].lower():
                case ".db" | ".sqlite" | ".sqlite3":
                    yield from _database(path)
                case ".xlsx":
                    yield from _workbook(path, os.stat(path).st_mtime_ns)
                case ".parquet":
                    yield from _parquet(path)
                case _:
                    yield _file(path)


def _values() -> list[Any]:
    """Returns the values of the variables, and of the locals of a cell's functions that are running, as to draw."""
    shell: Any = get_ipython()
    frames = [frame for frame, _ in traceback.walk_stack(None) if frame.f_globals is shell.user_ns]
    own = (frame.f_locals for frame in reversed(frames) if frame.f_code.co_flags & inspect.CO_OPTIMIZED)
    return [value for names in (inventory.variables(), *own) for value in names.values()]


def _names_in(value: Any, depth: int = MAX_DEPTH) -> Iterator[str]:
    """Yields the keys and the words near the start of some plain data."""
    if isinstance(value, str):
        yield from map(str.strip, _NAME.findall(value, 0, HEAD_CHARS))
    elif depth and isinstance(value, dict):
        yield from (key for key in islice(value, MAX_KEYS) if isinstance(key, str))
        for item in islice(value.values(), MAX_KEYS):
            yield from () if isinstance(item, str) and len(item) <= HEAD_CHARS else _names_in(item, depth - 1)
    elif depth and isinstance(value, list | tuple):
        for item in value[: MAX_KEYS if value and isinstance(value[0], str) else 2]:
            yield from _names_in(item, depth - 1)


def _as_records(names: list[str], first: dict[int, list[Any]], found: dict[int, list[Any]]) -> list[dict[str, Any]]:
    """Returns the first cells of a table's columns and those that were found, side by side as rows."""
    if not any(found.values()):
        return []
    chosen, columns = [names[place] for place in found], [first.get(place, []) + found[place] for place in found]
    return [dict.fromkeys(names[:_MAX_NAMES]) | dict(zip(chosen, row, strict=True)) for row in zip_longest(*columns)]


def _table(names: list[str], blocks_of: Callable[[list[int]], Iterable[Iterable[Any]]]) -> Source:
    """Makes a source of a table, which reads only the wanted columns.

    `blocks_of` gives the columns at some positions, a block of rows at a time. Each is a sequence of cells, or its
    cells' text joined by `_BETWEEN_CELLS`.
    """

    def search(finder: Finder) -> list[dict[str, Any]]:
        first: dict[int, list[Any]] = {}
        found = {place: list[Any]() for place, name in enumerate(names) if name in finder.columns}
        for block in blocks_of(list(found)):
            for place, cells in zip(found, block, strict=True):
                separator = _BETWEEN_CELLS.encode() if isinstance(cells, bytes) else b"\n"
                text, read = (cells, decoded) if isinstance(cells, bytes) else (json_lines(cells), _from_json)
                if place not in first:
                    first[place] = list(map(read, text.split(separator, FIRST_ITEMS)[:FIRST_ITEMS]))
                found[place] += (read(hit.line) for hit in finder.columns[names[place]].hits(text, separator))
        return _as_records(names, first, found)

    return Source(names, search, is_table=True)


def _from_json(line: bytes) -> Any:
    """Decodes a line, or returns its text if it is only a stretch of a long one."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.json.decode(line)
    return decoded(line)


def _frame(value: Any) -> Source | None:
    """Reads a table of pandas, polars or Arrow."""

    def is_a(module: str, name: str) -> bool:
        return isinstance(value, getattr(sys.modules.get(module), name, ()))

    def blocks_of(places: list[int]) -> Iterator[Iterable[Any]]:
        for start in range(0, len(value), _BLOCK_ROWS):
            yield (cells(place, slice(start, start + _BLOCK_ROWS)) for place in places)

    def pandas_cells(place: int, rows: slice) -> Any:
        index, block = value.index[rows], value.iloc[rows]
        if place < index.nlevels:
            column = index.get_level_values(place)
        else:
            column = block.iloc[:, place - index.nlevels] if block.ndim > 1 else block
        if getattr(column.dtype, "storage", None) == "pyarrow":
            return _arrow_cells(sys.modules["pyarrow"].array(column.array))
        if column.dtype.kind == "M":  # plain dates are made many times as fast as Timestamps
            return column.drop_duplicates().to_numpy("datetime64[D]").tolist()
        return column.to_numpy(object).tolist()

    def polars_cells(place: int, rows: slice) -> Any:
        column = value.to_series(place)[rows]
        if column.dtype.is_nested() or column.dtype.to_python() in (object, bytes) or column.dtype.is_temporal():
            return (column.unique() if column.dtype.is_temporal() else column).to_list()
        return column.cast(str).str.join(_BETWEEN_CELLS).item().encode()

    cells: Callable[[int, slice], Any]
    if is_a("pandas", "DataFrame") or is_a("pandas", "Series"):
        names, cells = [*value.index.names, *(value.columns if value.ndim > 1 else [value.name])], pandas_cells
    elif is_a("polars", "DataFrame"):
        names, cells = value.columns, polars_cells
    elif is_a("pyarrow", "Table"):
        names, cells = value.column_names, lambda place, rows: _arrow_cells(value.column(place)[rows])
    else:
        return None
    return _table(list(map(str, names)), blocks_of)


def _arrow_cells(column: Any) -> Any:
    """Joins a column of text without making a Python object of each cell, which would take longer than the search."""
    import pyarrow.compute

    column = pyarrow.chunked_array([column]) if isinstance(column, pyarrow.Array) else column
    if column.type not in (pyarrow.string(), pyarrow.large_string()):
        return (column.unique() if pyarrow.types.is_temporal(column.type) else column).to_pylist()
    texts = column.drop_null().cast(pyarrow.large_binary()).combine_chunks()
    between = pyarrow.scalar(_BETWEEN_CELLS.encode(), pyarrow.large_binary())
    return pyarrow.compute.binary_join(pyarrow.LargeListArray.from_arrays([0, len(texts)], texts), between)[0].as_py()


def _file(path: str) -> Source:
    with open(path, "rb") as binary:
        is_wide = binary.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    opened = partial(open, path, encoding="utf-16" if is_wide else "utf-8-sig", errors="surrogateescape")
    with opened() as file:
        head = decoded((file.readline(MAX_LINE_CHARS) + file.read(HEAD_CHARS)).encode(errors="surrogateescape"))

    def search_text(finder: Finder) -> Any:
        with opened() as file:
            if path.lower().endswith(".json") and os.path.getsize(path) <= _MAX_JSON_BYTES:
                with suppress(msgspec.DecodeError, UnicodeError):
                    return finder.prune(msgspec.json.decode(file.read()))
                file.seek(0)
            return finder.lines(text_blocks(file))

    def search_table(finder: Finder) -> Any:
        found = {place: list[Any]() for place, name in enumerate(names) if name in finder.terms}
        search = finder.search_in({str(at): (in_column(at, delimiter), finder.terms[names[at]]) for at in found})
        with opened() as file:
            for hit in (hit for block in text_blocks(file) for hit in search.hits(block)):
                for place, cell in hit.cells.items():
                    found[int(place)].append(cell.replace('""', '"'))
        return _as_records(names, {place: [row[place] for row in rows] for place in found}, found)

    if (headings := _HEADINGS(head)) and (delimiter := max(_DELIMITERS, key=headings[0].count)) in headings[0]:
        names, *rows = islice(csv.reader(io.StringIO(head), delimiter=delimiter), FIRST_ITEMS + 2)
        rows = rows[:-1] or rows  # the last may be cut short
        if all(names[1:]) and rows and all(len(row) == len(names) for row in rows) and ", " not in headings[0]:
            return Source(names, search_table, is_table=True)
    return Source([name for part in head.split("\n", 1) for name in _names_in(part)], search_text)


def _workbook(path: str, modified: int) -> Iterator[Source]:
    """Yields the sheets of a small workbook, if a cell can have read one."""
    if "openpyxl" in sys.modules and os.path.getsize(path) <= _MAX_WORKBOOK_BYTES:
        for names, *rows in filter(None, _sheets(path, modified)):
            columns = list(zip_longest(*rows))
            yield _table(list(map(str, names)), partial(lambda it, places: [[it[at] for at in places]], columns))


@lru_cache(_MAX_WORKBOOKS)
def _sheets(path: str, _modified: int) -> list[list[tuple[Any, ...]]]:
    with closing(sys.modules["openpyxl"].load_workbook(path, read_only=True, data_only=True)) as book:
        return [list(sheet.values) for sheet in book.worksheets]


def _parquet(path: str) -> Iterator[Source]:
    """Yields the table of a Parquet file of modest size, if a cell can have read one."""

    def blocks_of(places: list[int]) -> Iterator[Iterable[Any]]:
        with parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(_BLOCK_ROWS, columns=[names[place] for place in places]):
                yield map(_arrow_cells, batch.columns)

    parquet: Any = sys.modules.get("pyarrow.parquet")
    if parquet and os.path.getsize(path) <= _MAX_PARQUET_BYTES:
        yield _table(names := parquet.read_schema(path).names, blocks_of)


def _database(path: str) -> Iterator[Source]:
    """Yields the tables of an SQLite file. As an immutable one, it is read with no lock and no file beside it."""
    import sqlite3

    def quoted(name: str) -> str:
        return '"{}"'.format(name.replace('"', '""'))

    def blocks_of(table: str, names: list[str], places: list[int]) -> Iterator[Iterable[Any]]:
        cursor = database.execute(f"select {', '.join(quoted(names[place]) for place in places)} from {quoted(table)}")
        while rows := cursor.fetchmany(BLOCK_ITEMS):
            yield zip(*rows, strict=True)

    with closing(sqlite3.connect(f"{Path(path).as_uri()}?immutable=1", uri=True)) as database:
        database.text_factory = decoded
        for (table,) in database.execute("select name from sqlite_master where type = 'table'").fetchall():
            with suppress(sqlite3.Error):  # a virtual table whose module is not loaded
                names = [name for (name,) in database.execute("select name from pragma_table_info(?)", [table])]
                yield _table(names, partial(blocks_of, table, names))
