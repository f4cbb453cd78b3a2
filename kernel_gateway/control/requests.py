"""What can be asked of a gateway. A connection carries one `Envelope` up, and `Answer`s down until it is closed."""

from msgspec import Raw, Struct

from kernel_gateway.journal.records import CellRequest
from kernel_gateway.wire.files import WantedFile

VERSION = 2
MAX_WINDOW = 1000


class _Request(Struct, frozen=True, tag=True):
    pass


class SessionRequest(_Request, frozen=True):
    """A request about one session."""

    handle: str


class ListSessions(_Request, frozen=True):
    """Lists the sessions that a gateway has awake, or only the one with this handle."""

    handle: str | None = None


class NewSession(_Request, frozen=True):
    """Starts a session. Answered by its handle."""


class Stay(_Request, frozen=True):
    """Keeps a standby running, which does not end while any request is open. It is never answered."""


class Reload(_Request, frozen=True):
    """Has an HTTP service read its config file again. Answered by the lines of a report, or None by other gateways.

    `variables` are the values that the sender has for the environment variables that `[http]` refers to.
    """

    variables: dict[str, str]


class ListApprovals(_Request, frozen=True):
    """Lists the calls that are waiting for approval."""


class Decide(_Request, frozen=True):
    """Approves or denies a waiting call. Answered by whether this gateway had it."""

    id: str
    approve: bool
    remember: bool = False


class ListServers(_Request, frozen=True):
    """Lists the upstream servers and their status."""

    caller: str | None = None  # whose policy applies


class FindTools(_Request, frozen=True):
    """Searches the upstream servers' tools."""

    query: str
    server: str | None
    limit: int
    caller: str | None = None  # whose policy applies


class Interrupt(SessionRequest, frozen=True):
    """Interrupts the running cell, or only the one with that number. Answered by whether it was running."""

    cell: int | None = None


class Fork(SessionRequest, frozen=True):
    """Copies a session. Answered by the new handle and its notices."""


class Close(SessionRequest, frozen=True):
    """Closes a session, and with `erase` deletes its record too."""

    erase: bool = False


class Restart(SessionRequest, frozen=True):
    """Clears a session's variables, unless an agent has run a cell in it. Answered by whether it did."""


class ListUndelivered(SessionRequest, frozen=True):
    """Asks which files closing a session would lose. Answered by a sentence, which is empty if there are none."""


class Release(SessionRequest, frozen=True):
    """Asks for a session on behalf of another gateway's agent. Answered by False if it is kept here."""


class Rename(SessionRequest, frozen=True):
    """Changes a session's title. Answered by the title as it is stored."""

    title: str


class ReadCells(SessionRequest, frozen=True):
    """Reads the cells after that number, or without one the latest."""

    after: int | None
    limit: int


class ReadCalls(SessionRequest, frozen=True):
    """Reads the audit log's entries after that number, or without one the latest."""

    after: int | None
    limit: int
    joins_approvals: bool = False


class ReadDeliveries(SessionRequest, frozen=True):
    """Lists the files that a session's cells have delivered."""


class Reveal(SessionRequest, frozen=True):
    """Replaces a session's tokens in a text. Answered by that text, for a person only, once that is on record."""

    text: str


class ReadNotebook(SessionRequest, frozen=True):
    """Reads a session as a notebook."""


class ListVariables(SessionRequest, frozen=True):
    """Lists a session's variables."""


class ListFiles(SessionRequest, frozen=True):
    """Lists the files in a session's workspace."""


class Download(SessionRequest, frozen=True):
    """Fetches a workspace file, or a folder as a zip. Answered by its `Downloaded`, and then its bytes in chunks.

    The client sends an empty `Answer` once it has saved them.
    """

    wanted: WantedFile


class Downloaded(Struct, frozen=True):
    """What is about to be sent: a name to save it under, and what a folder has that is not in its zip."""

    name: str
    left_out: list[str]


class Upload(SessionRequest, frozen=True):
    """Makes a workspace file from the chunks that follow. Answered by the name that it got."""

    name: str
    size: int | None


class Execute(SessionRequest, frozen=True):
    """Runs an operator's cell.

    Answered by `Progress`. Meanwhile the client may send an `Answer` that holds a `Typed`. An empty one interrupts
    the cell, as does the client's leaving.
    """

    cell: CellRequest
    reveal: bool = False


class Typed(Struct, frozen=True):
    """A person's answer to the `Prompted` with this id. It has no `line` if they gave none."""

    id: str
    line: str | None


class Complete(SessionRequest, frozen=True):
    """Asks for completions at the cursor."""

    code: str
    cursor: int
    reveal: bool = False


class Inspect(SessionRequest, frozen=True):
    """Asks for help on the code at the cursor."""

    code: str
    cursor: int
    detail: int = 0
    reveal: bool = False


Query = (  # these have one answer
    ListSessions
    | NewSession
    | Reload
    | ListApprovals
    | Decide
    | ListServers
    | FindTools
    | Interrupt
    | Fork
    | Close
    | Restart
    | Release
    | Rename
    | ReadCells
    | ReadCalls
    | ReadDeliveries
    | Reveal
    | ReadNotebook
    | ListVariables
    | ListFiles
    | ListUndelivered
    | Complete
    | Inspect
)
ControlRequest = Query | Stay | Download | Upload | Execute


class Envelope(Struct, frozen=True):
    """A request, with the protocol's version and the key that shows that its sender can read the state folder."""

    version: int
    key: str
    request: Raw


class Answer(Struct, frozen=True, omit_defaults=True):
    """One message in reply to a request.

    The last has an `error` or `is_last`, so that a gateway's death is not taken for the end of the answers.
    """

    value: Raw = Raw(b"null")
    error: str | None = None
    is_last: bool = False
