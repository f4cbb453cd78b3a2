"""Work that the gateway gives a kernel between cells, and the stream of bytes that goes with it."""

from typing import Generic, Literal, TypeVar

from msgspec import Struct

T = TypeVar("T")

CHUNK_BYTES = 2**21

# A frame on the tool socket that starts with one of these is a chunk. Any other is JSON.
_MORE, _LAST = 0, 1

MAX_PREVIEW_CHARS = 1500

ChoreName = Literal[
    "status", "save", "load", "salvage", "pack", "unpack", "variables", "files", "read", "complete", "inspect"
]


class Chore(Struct, frozen=True):
    """`save` and `pack` send the variables or the workspace up; `load`, `salvage` and `unpack` take them back.

    `read` sends up the file whose id is `subject`. `complete` and `inspect` look at the code in `subject`. They,
    `variables` and `files` send up their findings as JSON.
    """

    name: ChoreName
    memory_mb: int = 0
    subject: str = ""
    cursor: int = 0
    detail: int = 0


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


class Rows(Struct, Generic[T], frozen=True):
    items: list[T]
    more: int


class Variable(Struct, frozen=True):
    """A preview of `MAX_PREVIEW_CHARS` has been cut off, perhaps inside a personal value."""

    name: str
    type: str
    shape: str
    size: int | None
    preview: str


class File(Struct, frozen=True):
    id: str
    path: str
    size: int
    modified: float


class Completions(Struct, frozen=True):
    """Each match takes the place of the code from `start` to `end`. `types` has one for each."""

    matches: list[str]
    types: list[str]
    start: int
    end: int


class Inspection(Struct, frozen=True):
    text: str = ""
    preview: str = ""
