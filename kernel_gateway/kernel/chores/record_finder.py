"""Picks out of plain data and text the parts that have a query's terms."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from kernel_gateway.kernel.chores.previews import is_large
from kernel_gateway.kernel.chores.term_search import ANYWHERE, TermSearch, decoded, under_key
from kernel_gateway.wire.record_search import (
    RecordQuery,
)

FIRST_ITEMS = 10  # are always sent, since they hold any headings and show what a column is
BLOCK_ITEMS, _BLOCK_CHARS = 500, 2**20
MAX_KEYS = 100  # a dict with more is a list of records, by their ids
MAX_DEPTH, HEAD_CHARS, MAX_LINE_CHARS = 8, 2000, 2**16


def _plain(value: object) -> str | None:
    """Converts text and dates of a library's own types. Any other object's `str` could run code or be slow."""
    return str(value) if isinstance(value, str | date) else None


_encoder = msgspec.json.Encoder(enc_hook=_plain)


def json_lines(items: Sequence[Any]) -> bytes:
    """Encodes each item on a line. It leaves out what JSON cannot hold, such as a list within itself."""
    with suppress(TypeError, ValueError, RecursionError):
        return _encoder.encode_lines(items)
    return _encoder.encode_lines([_encodable(item, set()) for item in items])


def _encodable(value: Any, seen: set[int]) -> Any:
    if not isinstance(value, dict | list | tuple):
        return value.encode(errors="replace").decode() if isinstance(value, str) else value
    if id(value) in seen:
        return None
    seen.add(id(value))
    if isinstance(value, dict):
        return {_encodable(_plain(key) or "", seen): _encodable(item, seen) for key, item in value.items()}
    return [_encodable(item, seen) for item in value]


class Finder:
    """Searches data that has one set of fields. Like sources share a finder, so a term is not found again in each."""

    def __init__(self, query: RecordQuery, fields: list[str], deadline: float) -> None:
        self.terms = {
            name: query.words * (name in query.word_fields) + query.numbers * (name in query.number_fields)
            for name in fields
        }
        self.search_in = partial(TermSearch, deadline=deadline)
        self.columns = {name: self.search_in({name: (ANYWHERE, terms)}) for name, terms in self.terms.items()}
        # A word that is common in another field, such as a country, is still looked for under each key.
        keys = {name: (under_key(name), terms) for name, terms in self.terms.items()}
        self._lines = self.search_in({"": (ANYWHERE, set().union(*self.terms.values())), **keys})

    def lines(self, blocks: Iterable[bytes]) -> str:
        """Returns the start of a text, and later lines that have a term. It is empty if none has one."""
        first, found = list[bytes](), list[bytes]()
        for block in blocks:
            first = first or block[:MAX_LINE_CHARS].splitlines()[:FIRST_ITEMS]
            found += (hit.line for hit in self._lines.hits(block))
        return "\n".join(map(decoded, first + found)) if found else ""

    def prune(self, value: Any, depth: int = MAX_DEPTH) -> Any:
        """Returns plain data with its long lists and texts cut down to their starts and what has a term."""
        if isinstance(value, str) and len(value) > HEAD_CHARS:
            return self.lines(text_blocks(io.StringIO(value)))
        if not isinstance(value, dict | list | tuple):
            return value
        if not is_large(value):
            if len(whole := json_lines([value])) <= HEAD_CHARS or not depth:
                return msgspec.Raw(whole)
            if not self._lines.has_any(whole) and isinstance(value, dict):
                return None
        if not depth:
            raise RecursionError
        if isinstance(value, dict) and len(value) <= MAX_KEYS:
            return {_plain(key) or "": self.prune(item, depth - 1) for key, item in value.items()}
        items = value.values() if isinstance(value, dict) else value
        if len(value) <= FIRST_ITEMS or any(map(is_large, islice(items, FIRST_ITEMS))):
            return [self.prune(item, depth - 1) for item in items]
        rest, found = iter(items), list[Any]()
        while block := list(islice(rest, BLOCK_ITEMS)):
            if self._lines.has_any(lines := json_lines(block)):
                found += self._pick(lines, depth)
        return [self.prune(item, depth - 1) for item in islice(items, FIRST_ITEMS)] + found

    def _pick(self, lines: bytes, depth: int) -> Iterator[Any]:
        for line in lines.splitlines():
            if len(line) > HEAD_CHARS:
                yield from [self.prune(msgspec.json.decode(line), depth - 1)] if self._lines.has_any(line) else ()
            elif any(self._lines.hits(line)):
                yield msgspec.Raw(line)


def text_blocks(file: io.TextIOBase) -> Iterator[bytes]:
    """Yields a text in blocks of lines. They overlap a little, since a record may have several lines."""
    overlap = ""
    while block := file.read(_BLOCK_CHARS) + file.readline(MAX_LINE_CHARS):
        try:
            yield (overlap + block).encode(errors="surrogateescape")
        except UnicodeEncodeError:
            yield (overlap + block).encode(errors="replace")
        overlap = block[-HEAD_CHARS:].split("\n", 1)[-1]
