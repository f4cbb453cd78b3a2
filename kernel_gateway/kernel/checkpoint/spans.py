"""Stores raw memory by its address, so that what values share is stored once and comes back shared.

A span is the memory that one value uses. Spans that overlap make up a region, which is loaded as one allocation.
"""

import ctypes
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from kernel_gateway.kernel.checkpoint.pieces import BlobFetcher, JoinedParts, Piece, PieceWriter, Put, store
from kernel_gateway.wire.blobs import MIN_BLOB_BYTES

Maker = tuple[Callable[..., Any], tuple[Any, ...]]  # a call that allocates an object like the one that owns a span

_ALIGNMENT = 64
_ANY_CONTIGUOUS = 0x98
_CHECKED_BYTES = 2**20


class _Span(NamedTuple):
    address: int
    size: int
    number: int
    variable: str
    maker: Maker | None
    holder: object  # keeps the memory allocated


class _Region(NamedTuple):
    address: int
    size: int
    spans: list[_Span]


class SpanTable(NamedTuple):
    """Says where a checkpoint's raw memory is stored.

    `places` has each span's region, offset and size. A region with no pieces is the next part of `small`.
    """

    places: list[tuple[int, int, int]]
    regions: list[tuple[int, int, Maker | None, list[Piece] | None]]  # size, misalignment, maker, pieces
    small: list[Piece]


class _BufferInfo(ctypes.Structure):
    _fields_ = (("address", ctypes.c_size_t), ("rest", ctypes.c_size_t * 15))


def address_of(buffer: Any) -> int:
    """Returns the address of a contiguous buffer. ctypes has no public way to tell that of one that is read-only."""
    info = _BufferInfo()
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(buffer), ctypes.byref(info), _ANY_CONTIGUOUS)
    ctypes.pythonapi.PyBuffer_Release(ctypes.byref(info))
    return int(info.address)


_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_size_t, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


def _memory_at(address: int, size: int) -> memoryview:
    """Returns a writable view of raw memory, which is valid only while the caller keeps its owner alive."""
    memory: memoryview = _view(address, size, 0x200)  # writable
    return memory


class SpanCollector:
    """Gathers the spans that a save meets, and stores them as regions."""

    def __init__(self) -> None:
        self._spans: dict[tuple[int, int], _Span] = {}

    def add(self, address: int, size: int, variable: str, holder: object, maker: Maker | None) -> int:
        """Adds a span, unless the same one is there already, and returns its number."""
        span = self._spans.get((address, size))
        if span is None or (maker and not span.maker):
            number = span.number if span else len(self._spans)
            span = self._spans[address, size] = _Span(address, size, number, variable, maker, holder)
        return span.number

    def too_large(self, most: int) -> str | None:
        """Names the variable with the most memory, if all together have more than `most` bytes.

        Mapped files can make them that large.
        """
        if sum(span.size for span in self._spans.values()) <= most:
            return None
        sizes = Counter[str]()
        for region in self._regions():
            sizes[region.spans[0].variable] += region.size
        return max(sizes, key=sizes.__getitem__) if sizes.total() > most else None

    def store(self, put: Put) -> SpanTable:
        table, small = SpanTable([(0, 0, 0)] * len(self._spans), [], []), PieceWriter(put)
        for number, (address, size, spans) in enumerate(self._regions()):
            for span in spans:
                table.places[span.number] = number, span.address - address, span.size
            pieces = None
            if size < MIN_BLOB_BYTES:
                small.write(_memory_at(address, size))
            else:
                pieces = store(put, _memory_at(address, size))
            maker = next((span.maker for span in spans if span.maker and span.size == size), None)
            table.regions.append((size, 0 if maker else address % _ALIGNMENT, maker, pieces))
        return table._replace(small=small.finish())

    def _regions(self) -> list[_Region]:
        """Merges overlapping spans into regions.

        They are in the order in which they were met, which unlike their addresses is the same from one save to the
        next.
        """
        regions: list[_Region] = []
        for _, span in sorted(self._spans.items()):
            if regions and span.address < (last := regions[-1]).address + last.size:
                last.spans.append(span)
                regions[-1] = last._replace(size=max(last.size, span.address + span.size - last.address))
            else:
                regions.append(_Region(span.address, span.size, [span]))
        return sorted(regions, key=lambda region: min(span.number for span in region.spans))


class SpanLoader:
    """Loads a large region when a value first needs it, so one that cannot be loaded costs only those values."""

    def __init__(self, table: SpanTable, blobs: BlobFetcher, require_room: Callable[[int], None]) -> None:
        self._table = table
        self._blobs = blobs
        self._require_room = require_room
        self._loaded: dict[int, tuple[Any, int]] = {}  # each region's owner, and where in that it starts
        self._has_loaded_small = False

    def locate(self, span: int) -> tuple[Any, int, int]:
        """Returns the object that owns the span's memory, the span's offset in it, and its size.

        Loads it if need be.
        """
        number, offset, size = self._table.places[span]
        if number not in self._loaded:
            if (pieces := self._table.regions[number][3]) is not None:
                self._load(number, JoinedParts(self._blobs.read(pieces)))
            elif not self._has_loaded_small:
                self._has_loaded_small, small = True, JoinedParts(self._blobs.read(self._table.small))
                for other, (*_, pieces) in enumerate(self._table.regions):
                    if pieces is None:
                        self._load_or_skip(other, small)
        owner, start = self._loaded[number]
        return owner, start + offset, size

    def memory(self, span: int) -> memoryview:
        """Returns the span as writable bytes, which keep their owner alive."""
        owner, offset, size = self.locate(span)
        window: Any = (ctypes.c_char * size).from_address(_start_of(owner) + offset)
        window.base = owner
        return memoryview(window).cast("B")

    def _load_or_skip(self, number: int, source: JoinedParts) -> None:
        """Loads a small region, or passes over its bytes if its owner cannot be made, as when its library has gone."""
        size, _, maker, _ = self._table.regions[number]
        try:
            owner = maker[0](*maker[1]) if maker else None
        except Exception:
            _fill(memoryview(bytearray(size)), source)
        else:
            self._load(number, source, owner)

    def _load(self, number: int, source: JoinedParts, owner: Any = None) -> None:
        size, misalignment, maker, _ = self._table.regions[number]
        if size >= _CHECKED_BYTES:
            self._require_room(size)
        if owner is None:
            owner = maker[0](*maker[1]) if maker else bytearray(size + _ALIGNMENT)
        start = 0 if maker else (misalignment - _start_of(owner)) % _ALIGNMENT
        _fill(_memory_at(_start_of(owner) + start, size), source)
        self._loaded[number] = owner, start


def _fill(rest: memoryview, source: JoinedParts) -> None:
    while rest:
        if not (count := source.readinto(rest)):
            raise EOFError
        rest = rest[count:]


def _start_of(owner: Any) -> int:
    return int(owner.data_ptr()) if hasattr(owner, "data_ptr") else address_of(owner)
