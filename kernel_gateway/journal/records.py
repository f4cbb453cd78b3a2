"""What a journal holds. These are stored as MessagePack maps, so a new field needs a default."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from kernel_gateway.wire.cells import NotebookCell, Table
from kernel_gateway.wire.launch import Language

HOME = "home"  # a note in the journal: `ControlEndpoint.home` of the gateway that last ran a cell

AWAITING_APPROVAL = "waiting for approval"  # the detail of an audit entry that is a question, until it is answered

REVEAL = "reveal"  # the name of an audit entry for values that an operator was shown
VIEW_PREFIX = "view:"  # starts the name of an audit entry for what was done in the view

Author = Literal["agent", "person"]
State = Literal["kept", "restored", "lost"]
Status = Literal["ok", "error", "timeout", "died", "cancelled"]


class SessionHeader(Struct, frozen=True):
    """Whose a session is, and whether it is closed.

    Its first `inherited` cells were run by the session that it was forked from. `scope` stands for the project and the
    settings that it was started under, and `name` is from `serve --session`.
    """

    handle: str
    caller: str
    created: float
    inherited: int = 0
    closed: bool = False
    scope: str = ""
    name: str = ""
    forked: bool = False

    @property
    def is_fork(self) -> bool:
        return self.forked or self.inherited > 0  # an older header lacks `forked`

    def own_cell(self, cell: int) -> int:
        """Returns the cell that a person's action on `cell` goes on record under. The log has no inherited cell."""
        return max(cell, self.inherited + 1)


class CellRequest(Struct, frozen=True, omit_defaults=True):
    """A cell as it was asked for: not masked, and with its tokens not yet restored."""

    code: str
    timeout: float | None = None
    context: dict[str, Any] = {}
    language: Language = "python"
    packages: tuple[str, ...] = ()
    author: Author = "agent"
    notebook: NotebookCell | None = None
    has_view: bool = False  # whether its client shows it to a person


class Image(Struct, frozen=True):
    """A picture in a cell's reply."""

    mime_type: str
    data: bytes


class Block(Struct, frozen=True, omit_defaults=True):
    """Lines of a reply's text that were one display or traceback, and the display's other forms by MIME type.

    A `printed` one is plain output that is the text of a frame.
    """

    kind: Literal["result", "display", "error", "printed"]
    first_line: int
    lines: int
    forms: dict[str, str] = {}
    table: Table | None = None  # masked; kept for a view, and where masking changed the text


class ShownFile(Struct, frozen=True):
    """A `Delivery` as the view lists it: its `name` and `location` are masked as they were for the model."""

    id: str
    name: str
    size: int
    location: str


class CellReply(Struct, frozen=True, omit_defaults=True):
    """What a session answered, with every text masked and cut. `error` is the name of the exception.

    `remarks` is what a person who reads the cell is shown of `notices`. Only an older record has None.
    """

    status: Status
    state: State
    text: str
    blocks: tuple[Block, ...] = ()
    images: tuple[Image, ...] = ()
    image_lines: tuple[int, ...] = ()  # how many lines of the uncut text came before each image
    error: str = ""
    notices: str = ""
    tool_calls: int = 0
    was_stopped: bool = False  # by a person, or because its gateway was ending
    remarks: str | None = None
    is_cut: bool = False  # `text` leaves out some of the output
    files: tuple[ShownFile, ...] = ()  # the first that it delivered, for a cell that has a view


class CellRecord(Struct, frozen=True):
    """A cell as the journal has it.

    `base` is set for the first cell in a kernel: the cell whose checkpoint it started from, or 0 for none. A cell has
    no reply while it runs, or if its gateway was killed.
    """

    number: int
    started: float
    seconds: float | None
    base: int | None
    request: CellRequest
    reply: CellReply | None
    so_far: str = ""  # the end of the output of one that has no reply, masked

    @property
    def shown(self) -> CellReply:
        """Its reply, or else a stand-in that has its output so far."""
        return self.reply or CellReply("cancelled", "lost", self.so_far)


def is_persons_action(name: str) -> bool:
    """Tells whether an audit entry of that name is for what a person did, and not a cell. A tool's name has a dot."""
    return name in ("put", "get", REVEAL) or (name.startswith(VIEW_PREFIX) and "." not in name)


class AuditEntry(Struct, frozen=True):
    """A tool call, refusal, approval, installation or connection, masked. It has no outcome while it is under way."""

    cell: int
    started: float
    seconds: float | None
    tool: str
    arguments: str
    outcome: str | None
    detail: str

    @property
    def is_call(self) -> bool:
        """Whether it may have reached a server."""
        return self.outcome in (None, "ok", "error", "unknown") and not self.awaits_approval

    @property
    def awaits_approval(self) -> bool:
        return self.outcome is None and self.detail == AWAITING_APPROVAL

    def masked(self, mask: Callable[[str], str]) -> "AuditEntry":
        """Returns the entry masked again: a name in it may have been learned only later, even from its own result."""
        return replace(self, arguments=mask(self.arguments), detail=self.detail and mask(self.detail))


class Exchange(Struct, frozen=True, omit_defaults=True):
    """What a kernel asked and what it was given, as JSON and not masked.

    With neither `value` nor `error`, it was given nothing.
    """

    op: str
    server: str | None
    tool: str | None
    arguments: bytes
    value: bytes | None = None
    error: str | None = None


class Delivery(Struct, frozen=True, omit_defaults=True):
    """A file that a cell handed to the person. Its `name` is not masked.

    `location` is a path in the outbox, or a link, which `expires`. The file is at `path`, and `identity` is its inode.
    """

    id: str
    cell: int
    name: str
    size: int
    location: str
    path: str
    identity: int
    expires: float = 0


class Arrival(Struct, frozen=True, omit_defaults=True):
    """A file that came into the workspace before or during `cell`.

    It `was_requested` if that cell asked for it, and `was_midway` if a person put it there while that cell ran.
    """

    id: str
    cell: int
    name: str
    size: int
    was_requested: bool = False
    was_midway: bool = False
    digest: str = ""  # SHA-256, unless the file is too large to be a picture or a document


class Snapshot(Struct, frozen=True, omit_defaults=True):
    """One save of a kernel's variables, as they were after `cell`. The blobs that `root` leads to are in `packs`.

    The other fields are those of the kernel's `ChoreReport`.
    """

    cell: int
    root: bytes | None
    packs: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    changed: dict[str, str] = {}
    large: tuple[str, ...] = ()
    unfinished: tuple[str, ...] = ()


class Checkpoint(Struct, frozen=True, omit_defaults=True):
    """A kernel's variables: all of them in `whole`, as they were after `cell`, and the small ones since in `recent`.

    In format 1, `file`, `crc` and `skipped` take the place of `whole`. The loss of later cells' effects has been told,
    up to the cell `told`.
    """

    cell: int = 0
    whole: Snapshot | None = None
    recent: Snapshot | None = None
    told: int = 0
    file: str | None = None
    crc: int = 0
    skipped: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.whole or self.recent or self.file)

    @property
    def newest_cell(self) -> int:
        return self.recent.cell if self.recent else self.cell

    @property
    def packs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(pack for it in (self.whole, self.recent) if it for pack in it.packs))

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.packs, self.file) if self.file else self.packs


class Untold(Struct, frozen=True):
    """What the next reply has to say. `remarks` has what a person is shown of a notice, if anything.

    `restores` has each language's notice of a restore that lost nothing, which the next restore makes stale.
    """

    notices: tuple[str, ...] = ()
    state: State = "kept"
    names_session: bool = False
    remarks: dict[str, str] = {}
    restores: dict[str, str] = {}
