"""What a cell carries beyond the Jupyter protocol: its inputs, and the bounds on its output."""

import struct
from typing import Any

from msgspec import Struct

from kernel_gateway.wire.chores import Chore

METADATA_KEY = "kernel_gateway"
PROCESS_ID = struct.Struct("!Q")  # an unconfined kernel sends its own after its key
TOOL_PORT_VARIABLE = "KERNEL_GATEWAY_TOOL_PORT"  # for unconfined kernels, which inherit no socket

MAX_MESSAGE_BYTES = 16 * 2**20
MAX_IMAGES = 8
MAX_IMAGE_BYTES = 700_000  # for all of a reply's images: some clients refuse a result over 1 MB
MAX_IMAGE_SIDE = 8000
IMAGE_TYPES = {"image/png": "png", "image/jpeg": "jpg"}
MAX_NOTEBOOK_IMAGE_BYTES = 4_000_000  # for each picture, of which a message can have a masked and a real one
REVEALED_TYPE = "application/vnd.kernel-gateway.revealed+json"
# A sealed kernel draws a revealed figure as SVG, with each token padded so that the gateway can put its value there.
TOKEN_ROOM, TOKEN_PADDING = 24, "\N{EN SPACE}"
TABLE_TYPE = "application/vnd.kernel-gateway.table+json"
MAX_TABLE_CELLS = 10_000
PRINTED_TYPE = "application/vnd.kernel-gateway.printed+json"  # a list of `PrintedFrame`, sent as a cell ends
MAX_PRINTED_CHARS = 500_000

# Neither byte occurs in UTF-8, so they can bracket stderr text in the pipe that it shares with stdout.
STDERR_START = b"\xfe"
STDERR_END = b"\xff"


class RevealedFigure(Struct, frozen=True):
    """A figure with its real text, for a notebook that shows real values."""

    data: dict[str, str]
    size: tuple[int, int] | None = None


class NotebookCell(Struct, frozen=True, omit_defaults=True):
    """What makes a person's cell a notebook's.

    `notebook` stands for one run of the notebook's kernel, and `count` is the cell's number there, or 0 for none.
    `inputs` are its cells by that number, for a cell that reads them.
    """

    notebook: str
    count: int = 0
    inputs: dict[int, str] = {}
    reveals: bool = False


class CellInputs(Struct, frozen=True):
    """What a cell is given besides its code, sent as the metadata of an execute request.

    `tokens` maps the PII tokens in the code to their values.
    """

    number: int
    context: dict[str, Any] = {}
    tokens: dict[str, str] = {}
    chore: Chore | None = None  # done in place of any code
    by_person: bool = False
    notebook: NotebookCell | None = None
    has_view: bool = False  # if so, the tables that it prints are found too
    caller: str = ""  # a digest of a remote caller's name; kernels that have the same one share its CPU


class Table(Struct, frozen=True, omit_defaults=True):
    """A display's cells as text. `types` is a second line of headings, and `rest` the text that is in no cell."""

    columns: list[str]
    rows: list[list[str]]
    types: list[str] = []
    rest: str = ""


class PrintedFrame(Struct, frozen=True):
    """The text that a frame was turned into, and its cells if it can be shown as a table."""

    text: str
    table: Table | None
