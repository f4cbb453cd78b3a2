"""A session's recent output, for `read_output`: masked, on disk, and bounded."""

import tempfile
from collections import deque
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from kernel_gateway.sessions.text import MaskedText

MAX_BYTES = 64 * 2**20
MAX_CELLS = 1000


class _Entry(NamedTuple):
    cell: int
    start: int
    size: int


class Archive:
    """A ring in a file with no name, which goes with the gateway however that ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._entries: deque[_Entry] = deque(maxlen=MAX_CELLS)
        self._end = 0

    def add(self, cell: int, text: MaskedText) -> None:
        data = msgspec.msgpack.encode(text)
        if self._end % MAX_BYTES + len(data) > MAX_BYTES:
            self._end += -self._end % MAX_BYTES
        entry = _Entry(cell, self._end, len(data))
        self._end += len(data)
        while self._entries and self._entries[0].start < self._end - MAX_BYTES:
            self._entries.popleft()
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
        self._file.seek(entry.start % MAX_BYTES)
        if self._file.write(data) < len(data):
            raise OSError("the disk is full")
        self._entries.append(entry)

    def get(self, cell: int) -> MaskedText | None:
        entry = next((entry for entry in self._entries if entry.cell == cell), None)
        if entry is None or self._file is None:
            return None
        self._file.seek(entry.start % MAX_BYTES)
        return msgspec.msgpack.decode(self._file.read(entry.size), type=MaskedText)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
