"""The arguments of the view's tools. A struct's docstring is its tool's description."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from kernel_gateway.config.view import Ability
from kernel_gateway.privacy.vault import MAX_TOKEN_CHARS

MAX_TEXT_CHARS = 200_000
MAX_TOKENS = 20_000

_Number = Annotated[int, Meta(ge=1, le=2**53)]


class Request(Struct, frozen=True, forbid_unknown_fields=True):
    tool: ClassVar[str]
    needs: ClassVar[Ability | None] = None

    key: str


class AboutSent(Request, frozen=True):
    """Names a cell by its session and number, or else, while it has no reply, by the arguments that sent it."""

    session: str | None = None
    cell: _Number | None = None
    code: str | None = None
    view: Annotated[str, Meta(max_length=100)] = ""  # tells the views of identical calls apart


class AboutCell(Request, frozen=True):
    session: str
    cell: _Number


class ShowCell(AboutSent, frozen=True):
    """Gives a cell's state and its masked output."""

    tool = "view_cell"

    images_id: int = 0  # of the images that the view has already


class StopCell(AboutSent, frozen=True):
    """Stops a cell."""

    tool = "view_stop"


class ListCalls(AboutCell, frozen=True):
    """Gives a cell's tool calls, masked."""

    tool = "view_calls"


class ShowValues(AboutCell, frozen=True):
    """Gives the values of a session's tokens."""

    tool, needs = "view_values", "reveal"

    tokens: Annotated[list[Annotated[str, Meta(max_length=MAX_TOKEN_CHARS)]], Meta(max_length=MAX_TOKENS)]


class RevealText(AboutCell, frozen=True):
    """Replaces the tokens in a text by their values."""

    tool, needs = "view_reveal", "reveal"

    text: Annotated[str, Meta(max_length=MAX_TEXT_CHARS)]


class Download(AboutCell, frozen=True):
    """Gives a piece of a delivered file, or its link."""

    tool, needs = "view_download", "downloads"

    id: str
    offset: Annotated[int, Meta(ge=0)] = 0
    can_save: bool = True  # whether the host takes a file from its view


class Upload(AboutCell, frozen=True):
    """Puts a file in a session's workspace."""

    tool, needs = "view_upload", "uploads"

    name: Annotated[str, Meta(max_length=1000)]
    data: bytes


REQUESTS: dict[str, type[Request]] = {
    each.tool: each for each in (ShowCell, StopCell, ListCalls, ShowValues, RevealText, Download, Upload)
}
