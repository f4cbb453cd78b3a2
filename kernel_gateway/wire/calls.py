"""What a kernel asks of the gateway during a cell, and the answers."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

MAX_OPEN_CALLS = 32
MAX_NAME_CHARS = 1000

Operation = Literal["call", "raw", "describe", "mask", "install", "cancel"]
_Name = Annotated[str, Meta(max_length=MAX_NAME_CHARS)]


class ToolCall(Struct, frozen=True):
    """Asks for a tool's value, its `raw` result or a `Description`, or cancels the call that has the same id."""

    id: int
    cell: int
    op: Operation
    server: _Name | None
    tool: _Name | None
    arguments: Raw


class ToolReply(Struct, frozen=True):
    id: int
    value: Raw = Raw(b"null")
    error: str | None = None


class Description(Struct, frozen=True):
    """All servers, one server or one tool: text to read, and the Python names directly below it."""

    text: str
    names: tuple[str, ...] = ()
