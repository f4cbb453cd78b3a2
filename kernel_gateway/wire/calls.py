"""What a kernel asks of the gateway during a cell, and the answers."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

MAX_OPEN_CALLS = 32
MAX_NAME_CHARS = 1000

Operation = Literal[
    "call",  # server, tool, its arguments -> its value
    "raw",  # the same -> the whole MCP result
    "unsent",  # server, tool, {"reason"} why its arguments have no JSON form -> null; only for the audit log
    "extra",  # server, tool -> the blocks that its latest call sent beside a structured result
    "describe",  # neither, a server, or a server and a tool -> Description
    "search_tools",  # that tool's arguments -> SearchResult
    "describe_tools",  # that tool's arguments -> text
    "list_resources",  # a server, or none for all -> MCP resources and templates, each with its `server`
    "read_resource",  # server, {"uri"} -> its content
    "list_skills",  # -> Description
    "load_skill",  # tool: a skill's name -> its Python source
    "save_skill",  # tool: its name, {"source"} -> null
    "remove_skill",  # tool: its name -> null
    "mask",  # {"texts"} -> those texts, masked
    "install",  # answered by the session, as the next four are
    "trace",  # FigureTexts -> Traced
    "picture",  # a PictureReport -> whether the session has saved a private figure
    "deliver",  # {"path", "name"} -> where the file went
    "request_file",  # {"path"} -> the name of its copy in the workspace
    "input",  # {"prompt", "is_password"} -> the line that the person at a notebook typed
    "cancel",  # the call that has the same id
]
_Name = Annotated[str, Meta(max_length=MAX_NAME_CHARS)]


class KernelRequest(Struct, frozen=True):
    """One thing that a kernel asks of the gateway. `Operation` says what `server`, `tool` and `arguments` mean."""

    id: int
    cell: int
    op: Operation
    server: _Name | None
    tool: _Name | None
    arguments: Raw


class GatewayReply(Struct, frozen=True):
    """The answer to the `KernelRequest` with the same id: a value as JSON, or an error."""

    id: int
    value: Raw = Raw(b"null")
    error: str | None = None


class Unsent(Struct, frozen=True):
    """Why a kernel refused a call itself."""

    reason: str


class LineRequest(Struct, frozen=True):
    """The arguments of an `input` request."""

    prompt: str
    is_password: bool


class Parameter(Struct, frozen=True):
    """One parameter of a tool. `type` and `default` are text to show, and a required one has no default."""

    name: str
    type: str
    default: str | None


class Description(Struct, frozen=True):
    """Text to read, with the Python names directly below what it describes, or a tool's parameters."""

    text: str
    names: tuple[str, ...] = ()
    parameters: tuple[Parameter, ...] = ()


class SearchResult(Struct, frozen=True):
    """The answer to a search, as text to read and as data."""

    text: str
    items: list[dict[str, Any]]
