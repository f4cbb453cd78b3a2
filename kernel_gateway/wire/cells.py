"""What a cell carries beyond the Jupyter protocol: its inputs, its tool calls and the bounds on both."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

METADATA_KEY = "kernel_gateway"
TOOL_PORT_VARIABLE = "KERNEL_GATEWAY_TOOL_PORT"  # for unconfined kernels, which inherit no socket

MAX_MESSAGE_BYTES = 16 * 2**20
MAX_OPEN_CALLS = 32
MAX_NAME_CHARS = 1000
MAX_IMAGES = 8
MAX_IMAGE_BYTES = 700_000  # for all of a reply's images: some clients refuse a result over 1 MB
MAX_IMAGE_SIDE = 8000
IMAGE_TYPES = {"image/png": "png", "image/jpeg": "jpg"}

# Neither byte occurs in UTF-8, so they can bracket stderr text in the pipe that it shares with stdout.
STDERR_START = b"\xfe"
STDERR_END = b"\xff"

Operation = Literal["call", "raw", "describe", "cancel"]
_Name = Annotated[str, Meta(max_length=MAX_NAME_CHARS)]


class CellInputs(Struct, frozen=True):
    """Sent as the metadata of an execute request. `tokens` maps the PII tokens in the code to their values."""

    number: int
    context: dict[str, Any] = {}
    tokens: dict[str, str] = {}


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
