"""Keeps the real text of saved figures from the model."""

import base64
import re
from contextlib import suppress
from dataclasses import replace

import msgspec

from kernel_gateway.errors import JournalError
from kernel_gateway.hosts.interface import Display
from kernel_gateway.journal.journal import Journal
from kernel_gateway.wire.calls import GatewayReply, KernelRequest
from kernel_gateway.wire.cells import IMAGE_TYPES
from kernel_gateway.wire.pictures import Origin, PictureReport, PrivateFigure, ReadPicture, SavedFigure, digest_of

WITHHELD = (
    "A picture was withheld: this session has saved a figure with personal data in its text, and the picture could "
    "have been made from that. No file was changed."
)
WITHHELD_ADVICE = (
    "To see a figure masked, display the figure itself, or its saved PNG, JPEG or SVG file as it is. Draw a large "
    "heatmap with pcolormesh, and show other pictures in a new session."
)

_NOTE = "pictures"
_SVG = "image/svg+xml"
_MAX_KNOWN, _MAX_COPIES = 20_000, 50
_PICTURES_IN_JSON = re.compile(rb'"((?:iVBORw0KGgo|/9j/)[A-Za-z0-9+/=]*+)"')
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


class _Known(msgspec.Struct, frozen=True):
    is_private: bool = False
    is_masked: bool = False
    copy: int | None = None  # the number of its masked copy


class PictureFilter:
    """Decides what the model gets of each picture that a session shows.

    Until the session draws a figure with private text for a file, every picture passes. From then on, that figure is
    replaced by its masked copy, and another picture passes only if it is known not to have been made from one.
    All of this is in the journal, so it holds after a restart and in a fork.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._state = journal.note(_NOTE, _State) or _State()

    def filtered(self, display: Display) -> Display | None:
        """Returns a display as the model may see it, or None if it is withheld."""
        if self._state.private_since is None:
            return display
        try:
            return self._allowed(display)
        except JournalError:
            return None

    def _allowed(self, display: Display) -> Display | None:
        if encoded := next((display.data[mime] for mime in IMAGE_TYPES if mime in display.data), None):
            known = self._find(_digest_of_base64(encoded)) or self._find(display.source)
            if known is None:
                return display if self._is_safe(display.origin) else None
        elif _SVG not in display.data or (known := self._find(digest_of(display.data[_SVG].encode()))) is None:
            data = {mime: _EMBEDDED.sub("(withheld)", form) for mime, form in display.data.items()}
            return replace(display, data=data)  # the rest is masked as text
        if not known.is_private:
            return replace(display, is_masked=known.is_masked)
        if (copy := self._copy(known.copy)) is None:
            return None
        data = {"image/png" if copy.startswith(b"\x89PNG") else "image/jpeg": base64.b64encode(copy).decode()}
        return replace(display, data=data, is_masked=known.is_masked)

    def answer(self, call: KernelRequest) -> GatewayReply:
        """Takes a kernel's report. The reply says whether the session has a private figure."""
        try:
            self._take(msgspec.json.decode(call.arguments, type=PictureReport))
            self._journal.commit()
        except (msgspec.DecodeError, JournalError) as error:
            return GatewayReply(call.id, error=str(error))
        return GatewayReply(call.id, msgspec.Raw(msgspec.json.encode(self._state.private_since is not None)))

    def note_call(self, call: KernelRequest, reply: GatewayReply | None) -> None:
        """Lets the pictures in a server's result pass, unless that server has been handed a picture."""
        if self._state.private_since is None or not call.server or call.server in self._state.servers:
            return
        if _HANDS_OVER_PICTURE(call.arguments):
            self._state.servers.add(call.server)
            self._journal.set_note(_NOTE, self._state)
        elif reply is not None and reply.error is None:
            for encoded in _PICTURES_IN_JSON.findall(reply.value):
                with suppress(JournalError):  # the call has been made; its picture stays unknown
                    if not self._find(digest := _digest_of_base64(encoded)):
                        self._remember(digest, _Known())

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
            case SavedFigure() if self._is_safe(report.origin) and not self._find(report.digest):
                self._remember(report.digest, _Known(is_masked=report.is_masked))
            case ReadPicture() if state.private_since is not None:
                known = self._find(report.digest)
                if known is None and report.modified is not None and report.modified < state.private_since:
                    self._remember(report.digest, _Known())
                elif report.is_decoded and not state.was_decoded and (known is None or known.is_private):
                    state.was_decoded = True
                    self._journal.set_note(_NOTE, state)

    def _is_safe(self, origin: Origin) -> bool:
        if self._state.private_since is None:
            return True
        return origin == "shapes" or (origin == "pixels" and not self._state.was_decoded)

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


def _digest_of_base64(encoded: str | bytes) -> str:
    try:
        return digest_of(base64.b64decode(encoded))
    except ValueError:
        return ""
