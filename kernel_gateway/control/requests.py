"""What can be asked of a gateway. A connection carries one `Envelope` up, and `Answer`s down until it is closed."""

from msgspec import Raw, Struct

from kernel_gateway.journal.records import CellRequest

VERSION = 1
MAX_WINDOW = 1000


class _Request(Struct, frozen=True, tag=True):
    pass


class SessionRequest(_Request, frozen=True):
    handle: str


class ListSessions(_Request, frozen=True):
    """Lists the sessions that a gateway has awake, or only the one with this handle."""

    handle: str | None = None


class NewSession(_Request, frozen=True):
    pass


class Stay(_Request, frozen=True):
    """Never answered. A standby does not end while any request is open."""


class ListApprovals(_Request, frozen=True):
    pass


class Decide(_Request, frozen=True):
    id: str
    approve: bool


class ListServers(_Request, frozen=True):
    pass


class FindTools(_Request, frozen=True):
    query: str
    server: str | None
    limit: int
    handle: str | None = None  # for its caller's policy


class Interrupt(SessionRequest, frozen=True):
    pass


class Fork(SessionRequest, frozen=True):
    pass


class Close(SessionRequest, frozen=True):
    erase: bool = False


class Release(SessionRequest, frozen=True):
    """From another gateway, whose agent wants the session. It is granted if only operators are using it."""


class ReadCells(SessionRequest, frozen=True):
    after: int | None
    limit: int


class ReadCalls(SessionRequest, frozen=True):
    after: int | None
    limit: int


class ReadNotebook(SessionRequest, frozen=True):
    pass


class ListVariables(SessionRequest, frozen=True):
    pass


class ListFiles(SessionRequest, frozen=True):
    pass


class Download(SessionRequest, frozen=True):
    """Answered by the file's bytes, in pieces."""

    id: str


class Execute(SessionRequest, frozen=True):
    """Answered by `Progress`. Any frame that the client sends meanwhile interrupts the cell, as does its leaving."""

    cell: CellRequest
    reveal: bool = False


class Complete(SessionRequest, frozen=True):
    code: str
    cursor: int
    reveal: bool = False


class Inspect(SessionRequest, frozen=True):
    code: str
    cursor: int
    detail: int = 0
    reveal: bool = False


Query = (  # these have one answer
    ListSessions
    | NewSession
    | ListApprovals
    | Decide
    | ListServers
    | FindTools
    | Interrupt
    | Fork
    | Close
    | Release
    | ReadCells
    | ReadCalls
    | ReadNotebook
    | ListVariables
    | ListFiles
    | Complete
    | Inspect
)
ControlRequest = Query | Stay | Download | Execute


class Envelope(Struct, frozen=True):
    version: int
    key: str
    request: Raw


class Answer(Struct, frozen=True, omit_defaults=True):
    """An `error` is the last one. Otherwise the last has `is_last`, so that a gateway's death is not taken for it."""

    value: Raw = Raw(b"null")
    error: str | None = None
    is_last: bool = False
