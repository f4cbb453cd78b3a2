"""Work that the gateway gives a kernel between cells, and the stream of bytes that goes with it."""

from typing import Literal

from msgspec import Struct

CHUNK_BYTES = 2**21

# A frame on the tool socket that starts with one of these is a chunk. Any other is JSON.
_MORE, _LAST = 0, 1

ChoreName = Literal["status", "save", "load", "salvage", "pack", "unpack"]


class Chore(Struct, frozen=True):
    """`save` and `pack` send the variables or the workspace up; `load`, `salvage` and `unpack` take them back."""

    name: ChoreName
    memory_mb: int


class Chunk(Struct, frozen=True):
    """The last one down is empty. The last one up, which every chore sends, holds its `ChoreReport`."""

    data: bytes | bytearray | memoryview
    is_last: bool = False

    @property
    def prefix(self) -> bytes:
        return bytes([_LAST if self.is_last else _MORE])

    @classmethod
    def parse(cls, frame: bytearray) -> "Chunk | None":
        return cls(memoryview(frame)[1:], frame[0] == _LAST) if frame and frame[0] in (_MORE, _LAST) else None


class ChoreReport(Struct, frozen=True):
    """`skipped` names the variables or files that could not be kept."""

    error: str | None = None
    skipped: tuple[str, ...] = ()
