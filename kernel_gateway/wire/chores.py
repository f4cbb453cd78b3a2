"""Work that the gateway gives a kernel between cells, and the stream of bytes that goes with it."""

from typing import Generic, Literal, TypeVar

from msgspec import Struct

T = TypeVar("T")

CHUNK_BYTES = 2**21

# A frame on the tool socket that starts with one of these is a chunk. Any other is JSON.
_MORE, _LAST = 0, 1

MAX_PREVIEW_CHARS = 1500

ChoreName = Literal[
    "save", "load", "salvage", "flush", "close", "pack", "unpack",
    "status", "variables", "files", "read", "write", "usage", "complete", "inspect", "field_names", "records",
]  # fmt: skip


class Chore(Struct, frozen=True, omit_defaults=True):
    """One piece of work for a kernel, with its arguments. "Up" means from the kernel to the gateway.

    `save` sends the variables up, as `wire.blobs` describes, without the blobs whose digests are in `known`. One that
    `is_light` has no headroom and may start no process, which spares the warden two orders.
    `load` and `salvage` take them back from `root`, or with none from a stream in format 1. `salvage` leaves out the
    steps in `refused`. With `is_older`, a newer checkpoint follows, which takes its large variables from this one.
    `flush` and `close` do that to open files, and `flush` skips those that it cannot make complete.
    `pack` sends the workspace up, and `unpack` takes it back. `read` sends up the `wire.files.WantedFile` in
    `subject`, `write` takes a new file of that name, and `usage` sends up the workspace's size.
    `complete` and `inspect` look at the code in `subject`, and `field_names` and `records` answer the
    `wire.record_search.RecordQuery` there. They, `variables` and `files` send up their findings as JSON.
    """

    name: ChoreName
    memory_mb: int = 0
    subject: str = ""
    cursor: int = 0
    detail: int = 0
    only_small: bool = False
    is_light: bool = False
    known: bytes = b""
    root: bytes | None = None
    refused: tuple[int, ...] = ()
    is_older: bool = False

    @property
    def is_for_checkpoint(self) -> bool:
        return self.name in ("save", "load", "salvage")

    @property
    def needs_headroom(self) -> bool:
        """Whether it runs libraries' own code for saving or loading, which can copy a value on the way."""
        return self.is_for_checkpoint and not self.is_light


class Chunk(Struct, frozen=True):
    """One part of a stream of bytes between the gateway and a kernel.

    The gateway's last one is empty. The kernel's last one, which every chore sends, holds its `ChoreReport`.
    """

    data: bytes | bytearray | memoryview
    is_last: bool = False

    @property
    def prefix(self) -> bytes:
        return bytes([_LAST if self.is_last else _MORE])

    @classmethod
    def parse(cls, frame: bytes | bytearray) -> "Chunk | None":
        return cls(memoryview(frame)[1:], frame[0] == _LAST) if frame and frame[0] in (_MORE, _LAST) else None


class ChoreReport(Struct, frozen=True):
    """The outcome of a chore.

    `skipped` names the variables or files that could not be kept, and `closed` counts the files that were closed.
    `changed` says what some variables will come back without. `large` names those that a save of the small ones left
    for a save of all. `unfinished` names the workspace's files that stay incomplete until a variable is closed.
    `was_light` says that a save left nothing out and needed no process. A light one that says otherwise is void.
    `has_threads` says that threads of cells were running when a save began.
    """

    error: str | None = None
    skipped: tuple[str, ...] = ()
    changed: dict[str, str] = {}
    large: tuple[str, ...] = ()
    closed: int = 0
    unfinished: tuple[str, ...] = ()
    was_light: bool = False
    has_threads: bool = False


class Rows(Struct, Generic[T], frozen=True):
    """The first items of a listing, and how many `more` were left out."""

    items: list[T]
    more: int


class Variable(Struct, frozen=True):
    """One variable in a listing. A preview of `MAX_PREVIEW_CHARS` has been cut off, perhaps inside a personal value."""

    name: str
    type: str
    shape: str
    size: int | None
    preview: str


class File(Struct, frozen=True):
    """One file in a listing of the workspace. The `read` chore takes its `id`."""

    id: str
    path: str
    size: int
    modified: float


class Completions(Struct, frozen=True):
    """The ways to complete some code.

    Each match takes the place of the code from `start` to `end`. `types` has one for each.
    """

    matches: list[str]
    types: list[str]
    start: int
    end: int


class Inspection(Struct, frozen=True):
    """The help text for the name at a cursor, and a preview of its value."""

    text: str = ""
    preview: str = ""
