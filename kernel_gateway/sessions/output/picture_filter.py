"""Keeps from the model the pictures that may show personal data, since their text cannot be masked."""

import base64
import re
import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import msgspec

from kernel_gateway.config.pii import Pii
from kernel_gateway.errors import JournalError
from kernel_gateway.hosts.interface import Display
from kernel_gateway.journal.files import arrivals
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.private_figures import PrivateFigures
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions.output import picture_servers
from kernel_gateway.wire.calls import GatewayReply, KernelRequest
from kernel_gateway.wire.cells import IMAGE_TYPES
from kernel_gateway.wire.pictures import (
    Origin,
    PictureReport,
    PrivateFigure,
    ReadPicture,
    SavedFigure,
    digest_of,
    is_a_figure,
)


class Withheld(NamedTuple):
    """Why a picture is not shown, and what a model can do instead."""

    reason: str
    advice: str


_DERIVED = Withheld(
    "A picture was withheld: this session has a figure or another picture with personal data in its text, and the "
    "picture could have been made from that. No file was changed.",
    "To see a figure masked, display the figure itself, or its saved PNG, JPEG or SVG file as it is. Draw a large "
    "heatmap with pcolormesh, and a page of the user's PDF with pymupdf or pypdfium2.",
)
_FOR_THE_USER = (
    'deliver() gives the picture to the user, who can set `pictures = "show"` under [pii] to let you see it.'
)
_OF_A_SERVER = Withheld(
    "A picture from {} was withheld: that server has handled personal data in this session, and text in a picture "
    "cannot be masked.",
    f"Read the content as text, such as a page's snapshot. {_FOR_THE_USER}",
)
_OF_AN_UNREAD_PAGE = Withheld(
    "A screenshot from {} was withheld: nothing shows that it has no personal data, which could not be masked.",
    "Directly before each screenshot, call that server's tool for the whole page's snapshot or text, with no "
    f"arguments. It is then shown if that text has none. {_FOR_THE_USER}",
)
_OF_ANOTHER_PROGRAM = Withheld(
    "A picture was withheld: it is a figure that was drawn outside this kernel, so its text was never masked.",
    f"To see it masked, draw it in a cell, or run its script with %run. {_FOR_THE_USER}",
)
_NOT_MASKED = Withheld(
    "A picture was withheld: the gateway is set to show only matplotlib figures, whose text it masks.",
    "Read the content as text. deliver() gives the picture to the user.",
)

_NOTE = "pictures"
_SVG = "image/svg+xml"
_MAX_KNOWN, _MAX_COPIES = 20_000, 50
# The makers of figures, and of screenshots that could show anything. No server has such a name.
_PROGRAM, _SESSION, _UNREAD = "another program", "another session", "an unread page"
_EMBEDDED = re.compile(r"(?<=;base64,)(?:\s{0,2}[A-Za-z0-9+/=]{64,}+)+[A-Za-z0-9+/=]*+")  # a file within HTML or SVG
_HANDS_OVER_PICTURE = re.compile(
    rb'iVBORw0KGgo|[",](?:/9j/|JVBERi0)|<svg|[/\\][^/\\"]{0,255}\.(?i:png|jpe?g|gif|webp|avif|tiff?|svg|pdf|e?ps)\b'
).search


class _State(msgspec.Struct):
    private_since: float | None = None
    was_decoded: bool = False  # a private figure's pixels may be in the kernel's memory
    servers: set[str] = set()  # those that may have been given a private figure
    known: int = 0
    copies: int = 0
    checked: set[str] = set()  # servers that return pictures, and all of whose calls have been checked
    personal: set[str] = set()  # servers that return pictures, and have handled personal data
    decoded: set[str] = set()  # the makers of the pictures whose pixels the kernel may have


class _Known(msgspec.Struct, frozen=True):
    is_private: bool = False
    is_masked: bool = False
    copy: int | None = None  # the number of its masked copy
    maker: str = ""  # a server, `_PROGRAM` or `_SESSION`
    is_unread: bool = False  # a screenshot that did not follow a reading of its page's text


_FOREIGN = _Known(maker=_PROGRAM)


class PictureFilter:
    """Decides what the model gets of each picture that a session shows, by where the picture came from.

    A picture is private if it is a figure that was saved with private text, or if its maker has had personal data.
    Such a figure of the session's own is replaced by its masked copy, and the others are withheld. Once the session has
    a private figure or server's picture, another picture passes only if it is known not to have been made from one.
    All of this is in the journal, so it holds after a restart and in a fork.
    """

    def __init__(self, journal: Journal, vault: Vault, settings: Pii, private_figures: PrivateFigures) -> None:
        self._journal = journal
        self._vault = vault
        self._setting = settings.pictures if vault.is_on else "show"
        self._private_figures = private_figures
        self._state = journal.note(_NOTE, _State) or _State()
        self._pages = picture_servers.ReadPages()

    def filtered(self, display: Display) -> Display | Withheld:
        """Returns a display as the model may see it."""
        encoded = next((display.data[mime] for mime in IMAGE_TYPES if mime in display.data), None)
        try:
            if encoded is None:
                return display if self._state.private_since is None else self._allowed_text(display)
            allowed = self._allowed_picture(display, _decoded(encoded))
        except JournalError:
            return _DERIVED
        is_refused = self._setting == "withhold" and isinstance(allowed, Display) and not allowed.is_masked
        return _NOT_MASKED if is_refused else allowed

    def _allowed_picture(self, display: Display, picture: bytes) -> Display | Withheld:
        digest, is_anothers = digest_of(picture), display.origin == "unknown"
        known = self._find(digest) or self._find(display.source)
        if is_anothers or known:
            known = self._traced(digest, known, is_a_figure=is_anothers and is_a_figure(picture))
        if known is None:
            return display if self._is_safe(display.origin) else _DERIVED
        return self._allowed(display, known)

    def _allowed_text(self, display: Display) -> Display | Withheld:
        if _SVG in display.data and (known := self._find(digest_of(display.data[_SVG].encode()))):
            return self._allowed(display, known)
        data = {mime: _EMBEDDED.sub("(withheld)", form) for mime, form in display.data.items()}
        return replace(display, data=data)  # the rest is masked as text

    def _allowed(self, display: Display, known: _Known) -> Display | Withheld:
        if self._is_personal(known.maker):
            is_a_servers = known.maker not in (_PROGRAM, _SESSION)
            reason = _OF_A_SERVER.reason.format(known.maker)
            return _OF_A_SERVER._replace(reason=reason) if is_a_servers else _OF_ANOTHER_PROGRAM
        if known.is_unread and self._setting != "show":
            return _OF_AN_UNREAD_PAGE._replace(reason=_OF_AN_UNREAD_PAGE.reason.format(known.maker))
        if not known.is_private:
            return replace(display, is_masked=known.is_masked)
        if (copy := self._copy(known.copy)) is None:
            return _DERIVED
        data = {"image/png" if copy.startswith(b"\x89PNG") else "image/jpeg": base64.b64encode(copy).decode()}
        return replace(display, data=data, is_masked=known.is_masked)

    def answer(self, call: KernelRequest) -> GatewayReply:
        """Takes a kernel's report. The reply says whether the session has, or may come to have, a private picture."""
        try:
            self._take(msgspec.json.decode(call.arguments, type=PictureReport))
            self._journal.commit()
        except (msgspec.DecodeError, JournalError) as error:
            return GatewayReply(call.id, error=str(error))
        has_private = self._state.private_since is not None or bool(self._state.checked)
        return GatewayReply(call.id, msgspec.Raw(msgspec.json.encode(has_private)))

    def note_call(self, call: KernelRequest, reply: GatewayReply | None) -> bool:
        """Records where a result's pictures came from. Returns whether the call needs `check_server`."""
        state, server = self._state, call.server
        if not server or not self._vault.is_on:
            return False
        if state.private_since is not None and server not in state.servers and _HANDS_OVER_PICTURE(call.arguments):
            state.servers.add(server)
            self._journal.set_note(_NOTE, state)
        pictures, is_unread = [], self._pages.note(server, call, is_ok=bool(reply and reply.error is None))
        if reply is not None and reply.error is None and picture_servers.may_have_picture(memoryview(reply.value)):
            pictures = picture_servers.pictures_in(memoryview(reply.value))
        # What a server made from a picture that it was handed stays unknown.
        for picture in pictures if server not in state.servers else ():
            with suppress(JournalError):  # the call has been made
                if (known := self._find(digest := digest_of(_decoded(picture)))) is None or known.is_unread:
                    self._remember(digest, _Known(maker=server, is_unread=is_unread))
        return bool(pictures or server in state.checked) and self._setting != "show" and server not in state.personal

    async def check_server(self, call: KernelRequest, reply: GatewayReply) -> None:
        """Finds out whether a server has handled personal data, up to a call that is on record. If unsure, it has."""
        state, server, is_personal = self._state, call.server or "", True
        try:
            if server in state.checked:
                documents = bytes(call.arguments), bytes(reply.value) if reply.error is None else b""
                is_personal = await picture_servers.has_personal_data(self._vault, *documents)
            else:
                with suppress(JournalError):
                    is_personal = await picture_servers.has_handled_personal_data(server, self._journal, self._vault)
        finally:
            if is_personal or server not in state.checked:
                (state.personal if is_personal else state.checked).add(server)
                state.private_since = state.private_since or (time.time() if is_personal else None)
                self._journal.set_note(_NOTE, state)

    def _take(self, report: PictureReport) -> None:
        state = self._state
        match report:
            case PrivateFigure() if state.private_since is None:
                state.private_since = report.time
                self._journal.set_note(_NOTE, state)
            case SavedFigure(is_private=True):
                has_copy = report.masked_copy and self._is_safe(report.origin)
                copy = self._keep_copy(report.masked_copy) if has_copy else None
                self._remember(report.digest, _Known(True, report.is_masked, copy))
                self._private_figures.add(report.digest)
            case SavedFigure() if self._is_safe(report.origin) and self._find(report.digest) in (None, _FOREIGN):
                self._remember(report.digest, _Known(is_masked=report.is_masked))
            case ReadPicture():
                self._take_read(report)

    def _take_read(self, report: ReadPicture) -> None:
        state, since, recorded = self._state, self._state.private_since, self._find(report.digest)
        known = self._traced(report.digest, recorded, is_a_figure=report.is_a_figure)
        if known is None and since is not None and report.modified is not None and report.modified < since:
            known = _Known()
        if known is not None and known != recorded:
            self._remember(report.digest, known)
        maker = known and (_UNREAD if known.is_unread else known.maker)
        if report.is_decoded and maker and maker not in state.decoded:
            state.decoded.add(maker)
            self._journal.set_note(_NOTE, state)
        is_private = since is not None and (known is None or known.is_private)
        if report.is_decoded and is_private and not state.was_decoded:
            state.was_decoded = True
            self._journal.set_note(_NOTE, state)

    def _traced(self, digest: str, known: _Known | None, *, is_a_figure: bool) -> _Known | None:
        """Returns what is known of a picture, once it has been looked for among other sessions' and the person's."""
        if not digest or (known and (not known.maker or self._is_personal(known.maker))):
            return known
        if self._setting != "show" and digest in self._private_figures:
            return _Known(maker=_SESSION)
        if known is None and any(arrival.digest == digest for arrival in arrivals(self._journal)):
            return _Known()
        is_anothers = is_a_figure and self._setting != "show"
        return _FOREIGN if is_anothers and (known is None or self._is_personal(_PROGRAM)) else known

    def _is_personal(self, maker: str) -> bool:
        if not maker or self._setting == "show":
            return False
        if maker == _PROGRAM:
            return self._state.private_since is not None or self._vault.has_met_personal_data()
        return maker in (_SESSION, _UNREAD) or maker in self._state.personal

    def _is_safe(self, origin: Origin) -> bool:
        if origin == "shapes":
            return True
        if any(map(self._is_personal, self._state.decoded)):
            return False
        return self._state.private_since is None or (origin == "pixels" and not self._state.was_decoded)

    def _find(self, digest: str) -> _Known | None:
        return self._journal.note(f"picture {digest}", _Known) if digest else None

    def _remember(self, digest: str, known: _Known) -> None:
        """Records what is known of a picture. Past the limit a new one stays unknown, and so is withheld."""
        if self._find(digest) is None:
            if self._state.known >= _MAX_KNOWN:
                return
            self._state.known += 1
        self._journal.set_note(f"picture {digest}", known)
        self._journal.set_note(_NOTE, self._state)

    def _keep_copy(self, copy: bytes) -> int:
        """Stores a masked copy in the place of the oldest, and returns its number."""
        number = self._state.copies = self._state.copies + 1
        self._journal.set_note(f"masked copy {number % _MAX_COPIES}", (number, copy))
        return number

    def _copy(self, number: int | None) -> bytes | None:
        kept = number and self._journal.note(f"masked copy {number % _MAX_COPIES}", tuple[int, bytes])
        return kept[1] if kept and kept[0] == number else None


def _decoded(encoded: str | bytes) -> bytes:
    try:
        return base64.b64decode(encoded)
    except ValueError:
        return b""
