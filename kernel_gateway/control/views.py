"""What an operator is shown. Times are seconds since 1970. All is masked, but for an approval's arguments."""

from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.journal.records import CellReply

T = TypeVar("T")

SessionState = Literal["running", "waiting", "idle", "hibernated", "closed", "damaged", "silent"]


class GatewayView(Struct, frozen=True):
    """A running gateway.

    A `standby` serves no agent: a client of the socket started it, and it ends with that client.
    """

    id: str
    pid: int
    launch: GatewayOptions
    standby: bool = False


class SessionView(Struct, frozen=True):
    """A session in a listing.

    The state `waiting` means that it waits for an approval, and `silent` that a gateway has it which does not answer. A
    damaged session has a `problem`, and its folder's name as its handle.
    """

    handle: str
    state: SessionState
    cells: int
    last_used: float
    created: float | None = None
    caller: str | None = None
    memory: int | None = None  # bytes
    gateway: str | None = None  # the id of the gateway that has it awake
    folder: str = ""
    problem: str | None = None
    title: str = ""
    name: str = ""  # from `serve --session`
    inherited: int = 0  # the cells that a fork has from its source
    is_fork: bool = False


class CellView(Struct, frozen=True):
    """A cell and its outputs.

    `status` is a reply's, or `running`, or `unfinished` if its gateway was killed. `outputs` are nbformat's.
    """

    number: int
    author: str
    language: str
    status: str
    started: float
    seconds: float | None
    source: str
    outputs: list[dict[str, Any]]
    notices: str = ""
    tool_calls: int = 0
    remarks: str = ""  # what a person is shown of `notices`


class Approved(Struct, frozen=True):
    """An approval that was given after `seconds`. `detail` says if it covers more than one call."""

    seconds: float
    detail: str


class CallView(Struct, frozen=True):
    """An entry of the audit log. It has no `seconds` or `outcome` while it is under way."""

    number: int
    cell: int
    started: float
    seconds: float | None
    tool: str
    arguments: str
    outcome: str | None
    detail: str
    approval: Approved | None = None  # only where approvals are joined to their calls
    awaits_approval: bool = False
    is_by_person: bool = False  # such as an upload


class Window(Struct, Generic[T], frozen=True):
    """Some of the items numbered 1 to `total`, oldest first."""

    items: list[T]
    total: int


class Listing(Struct, Generic[T], frozen=True):
    """A session's variables or files.

    Unless it is `current`, the items are the last that were seen, if any. `more` counts those that did not fit.
    `lost` names the variables that did not come back when the kernel was last replaced.
    """

    state: Literal["current", "busy", "hibernated"]
    items: list[T] = []
    more: int = 0
    lost: list[str] = []


class VariableView(Struct, frozen=True):
    """A variable in a session's kernel."""

    name: str
    type: str
    shape: str  # such as "3x4", or a length; may be empty
    size: int | None  # bytes, estimated
    preview: str


class FileView(Struct, frozen=True):
    """A file in a workspace. `path` is masked, so a download names the file by its `id`."""

    id: str
    path: str
    size: int
    modified: float


class DeliveryView(Struct, frozen=True):
    """A file that a cell delivered. `location` is its path in the outbox, or empty if it was given as a link."""

    id: str
    cell: int
    name: str
    size: int
    location: str
    is_in_place: bool


class ApprovalView(Struct, frozen=True):
    """A call that is waiting for approval.

    `arguments` is JSON text with the real values, in which every character can be seen.
    """

    id: str
    session: str
    caller: str
    cell: int
    tool: str
    arguments: str
    asked: float
    expires: float
    can_be_remembered: bool = False

    @property
    def question(self) -> str:
        """The text that asks about it, wherever a person types the answer."""
        offer = 'Answer "a" to allow this tool for the rest of the session.\n' if self.can_be_remembered else ""
        return f"{offer}Allow this call? [y/N] "


def typed_answer(line: str) -> dict[str, bool]:
    """Returns the arguments for `Control.decide` that a person's answer to `ApprovalView.question` stands for."""
    word = line.strip().lower()
    return {"approve": word in ("y", "yes", "a", "all"), "remember": word in ("a", "all")}


class ServerView(Struct, frozen=True):
    """An upstream server: its state, the reason for that, and how many tools it offers."""

    name: str
    state: Literal["starting", "ready", "down", "off"]
    reason: str
    tools: int


class ToolView(Struct, frozen=True):
    """An upstream tool. `call` is Python to put in a cell, with the required parameters.

    `blank` is where the first value to fill in starts and ends in `call`. With `only_if_client_can_ask`, a call
    from any other client, or from a notebook, needs no approval.
    """

    server: str
    tool: str
    name: str  # in Python
    summary: str
    documentation: str
    call: str
    needs_approval: bool
    blank: tuple[int, int] | None = None
    only_if_client_can_ask: bool = False
    purpose: str = ""  # the start of its description


class Shown(Struct, frozen=True, tag=True):
    """A piece of a running cell's output, as the type and content of a Jupyter message."""

    kind: str
    content: dict[str, Any]


class Queued(Struct, frozen=True, tag=True):
    """The cell waits for another."""


class Asked(Struct, frozen=True, tag=True):
    """A call of the cell's is waiting for approval. `shown_arguments` are masked as the cell's output is."""

    approval: ApprovalView
    shown_arguments: str

    @property
    def id(self) -> str:
        return self.approval.id


class Prompted(Struct, frozen=True, tag=True):
    """A notebook's cell has called `input`, and waits for the `Typed` with this id."""

    id: str
    text: str
    is_password: bool


class Withdrawn(Struct, frozen=True, tag=True):
    """The approval with this id waits no longer. `is_approved` is None if it got no answer."""

    id: str
    is_approved: bool | None = None


class Finished(Struct, frozen=True, tag=True):
    """A cell has ended. `text` is as the model would get it, and `remarks` is what a person is shown of `notices`."""

    cell: int
    status: str
    text: str
    error: str
    notices: str
    images: int
    remarks: str = ""
    is_cut: bool = False

    @classmethod
    def of(cls, cell: int, reply: CellReply, notices: str) -> "Finished":
        images, remarks = len(reply.images), reply.remarks or ""
        return cls(cell, reply.status, reply.text, reply.error, notices, images, remarks, reply.is_cut)


Progress = Queued | Shown | Asked | Prompted | Withdrawn | Finished
