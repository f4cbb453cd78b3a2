"""Finds the records that some words came from, in the variables and in the files that cells have named.

A value that is printed without its field's name can then be masked all the same. The gateway decides what is personal.
"""

import glob
import io
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from datetime import date
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kernel_gateway.kernel import inventory
from kernel_gateway.kernel.chores.previews import is_large
from kernel_gateway.wire.record_search import (
    FILE_ENDINGS,
    MAX_ANSWER_BYTES,
    SEARCH_SECONDS,
    RecordQuery,
    numbers_in,
    words_in,
)

_FIRST_ITEMS = 10  # are always sent, since they hold any headings and show what a column is
_ITEMS_FOR_A_WORD = 8
_BLOCK_ITEMS, _BLOCK_ROWS = 200, 20_000
_MAX_KEYS = 100  # a dict with more is a list of records, by their ids
_MAX_DEPTH, _MAX_NAMES, _MAX_NAME_CHARS, _HEAD_CHARS = 8, 400, 80, 2000
_MAX_FILES, _MAX_PATH_CHARS, _MAX_LINE_CHARS = 100, 1000, 2**16
_MAX_JSON_BYTES = 2**25  # a larger file is read by lines, and not decoded
_ENDINGS = tuple(f".{ending}" for ending in FILE_ENDINGS)
_NAME = re.compile(r"""[^\W\d][^,;|:"'<>\t\r\n]*""")


def _plain(value: object) -> str | None:
    """Converts text and dates of a library's own types. Any other object's `str` could run code or be slow."""
    return str(value) if isinstance(value, str | date) else None


_encoder = msgspec.json.Encoder(enc_hook=_plain)


class _Finder:
    """Picks the items that have a wanted word, until it has enough for each word or runs out of time or room."""

    def __init__(self, search: RecordQuery) -> None:
        self.fields = set(search.fields)
        self._wanted = {word.encode() for word in search.words}
        self._splitters = {numbers_in if word[:1].isdigit() else words_in for word in self._wanted}
        self._counts = Counter[bytes]()
        self._room = MAX_ANSWER_BYTES // 2
        self._deadline = time.monotonic() + SEARCH_SECONDS

    @property
    def is_done(self) -> bool:
        return not self._wanted or self._room <= 0 or time.monotonic() > self._deadline

    def pick(self, items: Iterable[Any]) -> list[Any]:
        """Returns the first few items, and later ones that have a word. It is empty if none has one."""
        rest, first, found = iter(items), list[Any](), list[Any]()
        while not self.is_done and (block := list(islice(rest, _BLOCK_ITEMS))):
            first = first or block[:_FIRST_ITEMS]
            if self._words_of(lines := _encoder.encode_lines(block)):
                found += (item for item, line in zip(block, lines.split(b"\n"), strict=False) if self._takes(line))
        return first + found if found else []

    def prune(self, value: Any, depth: int = _MAX_DEPTH) -> Any:
        """Returns plain data with its long lists and texts cut down to what `pick` keeps of them."""
        if isinstance(value, str) and len(value) > _HEAD_CHARS:
            return "".join(self.pick(io.StringIO(value)))
        if not isinstance(value, dict | list | tuple):
            return value
        if not depth or self.is_done:
            return None
        if isinstance(value, dict) and len(value) <= _MAX_KEYS:
            return {str(key): self.prune(item, depth - 1) for key, item in value.items()}
        items = value.values() if isinstance(value, dict) else value
        if len(value) <= _FIRST_ITEMS or any(map(is_large, islice(items, _FIRST_ITEMS))):
            return [self.prune(item, depth - 1) for item in items]
        return self.pick(items)

    def _words_of(self, text: bytes) -> set[bytes]:
        return self._wanted.intersection(chain.from_iterable(split(text) for split in self._splitters))

    def _takes(self, line: bytes) -> bool:
        if self._room <= 0 or not (words := self._words_of(line)):
            return False
        self._counts.update(words)
        self._wanted -= {word for word in words if self._counts[word] >= _ITEMS_FOR_A_WORD}
        self._room -= len(line)
        return True


class _Source(NamedTuple):
    names: list[str]  # what may be the names of its fields
    search: Callable[[_Finder], Any]


def field_names(search: RecordQuery) -> list[str]:
    """Returns what may be the names of fields, in all the data."""
    return list({name for source in _sources(search.paths) for name in source.names if len(name) <= _MAX_NAME_CHARS})


def records(search: RecordQuery) -> bytes:
    """Returns a JSON list of what was found in each variable and file."""
    finder, found, room = _Finder(search), [], MAX_ANSWER_BYTES - _HEAD_CHARS
    for source in _sources(search.paths):
        with suppress(Exception):
            if finder.is_done or finder.fields.isdisjoint(source.names):
                continue
            if len(part := _encoder.encode(source.search(finder))) < room:
                found.append(msgspec.Raw(part))
                room -= len(part) + 1
    return _encoder.encode(found)


def _sources(patterns: list[str]) -> Iterator[_Source]:
    """Yields the newest variables first, and then the files. Whatever cannot be read is passed over."""
    paths = [path for pattern in patterns for path in islice(glob.iglob(pattern), _MAX_FILES)]
    for value in {id(value): value for value in reversed(inventory.variables().values())}.values():
        with suppress(Exception):
            if path := _path_of(value):
                paths.append(path)
            elif isinstance(value, dict | list | tuple | str):
                yield _Source(list(islice(_names_in(value), _MAX_NAMES)), partial(_Finder.prune, value=value))
            elif frame := _frame(value):
                yield frame
    for path in islice(dict.fromkeys(map(os.path.realpath, paths)), _MAX_FILES):
        with suppress(Exception):
            if os.path.isfile(path):
                yield from _database(path) if path.lower().endswith((".db", ".sqlite", ".sqlite3")) else _file(path)


def _path_of(value: object) -> str | None:
    """Returns the path of the data file that a value names, or has open."""
    value = value.name if isinstance(value, io.TextIOWrapper | io.BufferedReader) else value
    path = str(value) if isinstance(value, Path) else value
    return path if isinstance(path, str) and len(path) < _MAX_PATH_CHARS and path.lower().endswith(_ENDINGS) else None


def _names_in(value: Any, depth: int = _MAX_DEPTH) -> Iterator[str]:
    """Yields the keys and the words near the start of some plain data."""
    if isinstance(value, str):
        yield from map(str.strip, _NAME.findall(value, 0, _HEAD_CHARS))
    elif depth and isinstance(value, dict):
        yield from (key for key in islice(value, _MAX_KEYS) if isinstance(key, str))
        for item in islice(value.values(), _MAX_KEYS):
            yield from () if isinstance(item, str) and len(item) <= _HEAD_CHARS else _names_in(item, depth - 1)
    elif depth and isinstance(value, list | tuple):
        for item in value[: _MAX_KEYS if value and isinstance(value[0], str) else 2]:
            yield from _names_in(item, depth - 1)


def _table(names: list[str], rows_of: Callable[[list[int]], Iterable[Any]]) -> _Source:
    """Makes a source of a table, which reads only the wanted columns.

    `rows_of` gives the rows, with only the cells of the columns at the given positions.
    """

    def search(finder: _Finder) -> list[dict[str, Any]]:
        places = [place for place, name in enumerate(names) if name in finder.fields]
        chosen = [names[place] for place in places]
        return [dict.fromkeys(names) | dict(zip(chosen, row, strict=True)) for row in finder.pick(rows_of(places))]

    return _Source(names, search)


def _frame(value: Any) -> _Source | None:
    """Reads a table of pandas, polars or Arrow."""

    def is_a(module: str, name: str) -> bool:
        return isinstance(value, getattr(sys.modules.get(module), name, ()))

    def rows_of(places: list[int]) -> Iterator[Any]:
        for start in range(0, len(value), _BLOCK_ROWS):
            yield from zip(*(cells(place, slice(start, start + _BLOCK_ROWS)) for place in places), strict=True)

    def pandas_cells(place: int, rows: slice) -> Any:
        index, block = value.index[rows], value.iloc[rows]
        if place < index.nlevels:
            column = index.get_level_values(place)
        else:
            column = block.iloc[:, place - index.nlevels] if block.ndim > 1 else block
        # Plain dates are made many times as fast as Timestamps.
        return column.to_numpy("datetime64[D]" if column.dtype.kind == "M" else object).tolist()

    cells: Callable[[int, slice], Any]
    if is_a("pandas", "DataFrame") or is_a("pandas", "Series"):
        names, cells = [*value.index.names, *(value.columns if value.ndim > 1 else [value.name])], pandas_cells
    elif is_a("polars", "DataFrame"):
        names, cells = value.columns, lambda place, rows: value.to_series(place)[rows].to_list()
    elif is_a("pyarrow", "Table"):
        names, cells = value.column_names, lambda place, rows: value.column(place)[rows].to_pylist()
    else:
        return None
    return _table(list(map(str, names[:_MAX_NAMES])), rows_of)


def _file(path: str) -> Iterator[_Source]:
    opened = partial(open, path, encoding="utf-8-sig", errors="replace")

    def search(finder: _Finder) -> Any:
        with opened() as file:
            if path.lower().endswith(".json") and os.path.getsize(path) <= _MAX_JSON_BYTES:
                return finder.prune(msgspec.json.decode(file.read()))
            return "".join(finder.pick(iter(partial(file.readline, _MAX_LINE_CHARS), "")))

    with opened() as file:
        yield _Source(list(_names_in(file.read(_HEAD_CHARS))), search)


def _database(path: str) -> Iterator[_Source]:
    """Yields the tables of an SQLite file. As an immutable one, it is read with no lock and no file beside it."""
    import sqlite3

    def quoted(name: str) -> str:
        return '"{}"'.format(name.replace('"', '""'))

    def rows_of(table: str, names: list[str], places: list[int]) -> Iterable[Any]:
        return database.execute(f"select {', '.join(quoted(names[place]) for place in places)} from {quoted(table)}")

    with closing(sqlite3.connect(f"{Path(path).as_uri()}?immutable=1", uri=True)) as database:
        for (table,) in database.execute("select name from sqlite_master where type = 'table'").fetchall():
            names = [name for (name,) in database.execute("select name from pragma_table_info(?)", [table])]
            yield _table(names, partial(rows_of, table, names))
