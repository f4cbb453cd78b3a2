"""The output that the model has not had, of cells that outlast the request that sent them."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import anyio
from msgspec import Struct
from msgspec.structs import replace

from kernel_gateway.config.settings import MAX_OUTPUT_CHARS
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import CellReply, Image
from kernel_gateway.privacy.tokens.table import UNCHECKED
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.sessions.output.display import DisplayMask
from kernel_gateway.sessions.output.masked import MaskedText
from kernel_gateway.sessions.output.stream import Redactor

_NOTE = "sent so far"
_MAX_CELLS = 200
_CONTEXT_SECONDS = 0.1


class _Sent(Struct, frozen=True, omit_defaults=True):
    """How much of a cell's output has been sent since it was last cleared, for the `clears`th time.

    It counts lines, which stay the same when a value that is learned later changes the masking of earlier ones.
    """

    clears: int = 0
    lines: int = 0
    images: tuple[int, ...] = ()  # their checksums
    lines_left: int = 0  # when the cell ended
    is_told: bool = False  # whether the model has been told that it ended


class Piece(NamedTuple):
    """Some of a running cell's output, masked and cut. `is_flooded` says that no more comes until the cell ends."""

    text: str = ""
    images: tuple[Image, ...] = ()
    is_flooded: bool = False


class UnsentOutput:
    """Hands out each piece of a cell's output once. How far it has got is in the journal, so a restart repeats none."""

    def __init__(self, journal: Journal, display: DisplayMask, budget: int, version: Callable[[], object]) -> None:
        """Reads how far it had got. `version` changes whenever masking may have learned something."""
        self._version = version
        self._journal = journal
        self._display = display
        self._budget = budget
        self._sent = _stored(journal)  # of the cells whose endings have not been sent
        self._masked: tuple[object, str] = None, ""
        self._peeked: tuple[object, str] = None, ""

    @property
    def untold(self) -> list[int]:
        """The cells whose endings the model knows nothing of, in order. The last may still be running."""
        return sorted(cell for cell, sent in self._sent.items() if not sent.is_told)

    @property
    def next_to_read(self) -> int | None:
        """The first of `untold`, or else the last cell whose ending has not been sent."""
        return next(iter(self.untold), max(self._sent, default=None))

    def __contains__(self, cell: int) -> bool:
        return cell in self._sent

    def keep(self, cell: int) -> None:
        """Notes that a cell's ending has not been sent."""
        if cell not in self._sent:
            self._set(cell, _Sent())

    def note_told(self, cell: int) -> None:
        self._set(cell, replace(self._sent[cell], is_told=True))

    async def record(self, cell: Cell, hide: Callable[[str], str]) -> int:
        """Puts a running cell's output on record, in case the gateway is killed. Returns its length."""
        return len(await self._settled(cell, cell.outputs.transcript.finished_lines(), hide) or "")

    async def take_so_far(self, cell: Cell, hide: Callable[[str], str]) -> Piece:
        """Returns a running cell's whole lines and images that have not been sent, and counts them as sent."""
        outputs, number = cell.outputs, cell.inputs.number
        text, images = outputs.transcript.fix_blocks(), outputs.images.kept
        if (masked := await self._settled(cell, text, hide)) is None:
            return Piece()
        sent = self._sent[number]
        piece = self._rest(number, sent, MaskedText(masked), images, has_ended=False)
        lines = max(sent.lines, masked.count("\n"))
        self._set(number, replace(sent, lines=lines, images=(*sent.images, *map(_checksum, piece.images))))
        self._journal.commit()
        return piece._replace(is_flooded=len(text) > MAX_OUTPUT_CHARS)

    async def peek(self, cell: Cell, hide: Callable[[str], str]) -> str:
        """Returns a running cell's whole lines, masked and cut, and counts none as sent."""
        text = cell.outputs.transcript.finished_lines()[:MAX_OUTPUT_CHARS]
        known, masked = self._peeked
        if (key := self._key(cell, text)) != known:
            masked = MaskedText(await self._mask_running(cell, text, hide)).cut(self._budget, None)
            self._peeked = key, masked
        return masked

    def note_end(self, cell: Cell) -> None:
        """Notes how much is left to send, before the cell's ending goes on record."""
        if (number := cell.inputs.number) in self._sent:
            sent, (head, gap, tail) = self._since(number, cell.outputs.clears), cell.outputs.transcript.finish()
            self._set(number, replace(sent, lines_left=head.count("\n") + gap + tail.count("\n") - sent.lines))
            self._journal.set_so_far(number, "")
            self._masked = None, ""

    def take_ending(self, cell: int, reply: CellReply) -> CellReply:
        """Returns an ended cell's reply without the output that has been sent, and counts the rest as sent."""
        sent = self._sent.pop(cell)
        self._journal.set_note(_NOTE, self._sent)
        whole = self._journal.output(cell, MaskedText)
        if not sent.lines or whole is None:  # which is dropped if the journal needs the room
            whole, sent = reply.text, replace(sent, lines=0)
        piece = self._rest(
            cell, sent, MaskedText(whole) if isinstance(whole, str) else whole, reply.images, has_ended=True
        )
        return replace(reply, text=piece.text, images=piece.images)

    async def _settled(self, cell: Cell, text: str, hide: Callable[[str], str]) -> str | None:
        """Masks and records a running cell's lines. Returns None if it ends or clears its output meanwhile."""
        outputs, text = cell.outputs, text[:MAX_OUTPUT_CHARS]
        number, clears = cell.inputs.number, outputs.clears
        known, masked = self._masked
        if (key := self._key(cell, text)) != known:
            masked = await self._mask_running(cell, text, hide)
        if cell.outcome is not None or outputs.clears != clears:
            return None
        if key != known:
            self._masked = key, masked
            self._set(number, self._since(number, clears))
            self._journal.set_so_far(number, masked)
            self._journal.commit()
        return masked

    def _key(self, cell: Cell, text: str) -> object:
        """Returns what stays the same for as long as the masking of a running cell's text does."""
        return cell.inputs.number, cell.outputs.clears, hash(text), self._version()

    async def _mask_running(self, cell: Cell, text: str, hide: Callable[[str], str]) -> str:
        """Masks lines with what is printed a moment later, since the rest of a record can show what its start is."""
        await anyio.sleep(_CONTEXT_SECONDS if text else 0)
        longer = cell.outputs.transcript.finished_lines()[:MAX_OUTPUT_CHARS]
        return await self._display.render(partial(_masked_lines, longer, text.count("\n"), hide))

    def _since(self, cell: int, clears: int) -> _Sent:
        sent = self._sent.get(cell, _Sent())
        return sent if sent.clears == clears else _Sent(clears)

    def _rest(self, cell: int, sent: _Sent, text: MaskedText, images: tuple[Image, ...], *, has_ended: bool) -> Piece:
        rest = "".join(text.head.split("\n", sent.lines)[sent.lines :])
        unsent = MaskedText(rest, text.gap, text.tail)
        if sent.lines and (more := text.tail.count("\n") - sent.lines_left) > 0:  # it was sent to past the gap
            unsent = MaskedText(text.tail.split("\n", more)[-1])
        page = cell if has_ended or f"[{UNCHECKED}" not in text.head else None  # or its offsets are going to change
        shown = unsent.cut(self._budget, page, offset=len(text) - len(unsent))
        old = list(sent.images)
        return Piece(shown, tuple(image for image in images if not _take(old, _checksum(image))))

    def _set(self, cell: int, sent: _Sent) -> None:
        self._sent[cell] = sent
        if len(self._sent) > _MAX_CELLS:
            del self._sent[min(self._sent)]
        self._journal.set_note(_NOTE, self._sent)


def has_untold(journal: Journal) -> bool:
    """Tells whether a session that is asleep has a cell whose ending the model knows nothing of."""
    return not all(sent.is_told for sent in _stored(journal).values())


def _stored(journal: Journal) -> dict[int, _Sent]:
    return journal.note(_NOTE, dict[int, _Sent]) or {}


def _masked_lines(text: str, most: int, hide: Callable[[str], str], redactor: Redactor) -> str:
    """Masks the lines that no later one can continue, and returns `most` of them at most."""
    text = text[: redactor.settled(text, in_whole_lines=True)]
    masked, extra = hide(redactor.show(text)), text.count("\n") - most
    return masked if extra <= 0 else "".join(f"{line}\n" for line in masked.split("\n")[: -extra - 1])


def _checksum(image: Image) -> int:
    return zlib.crc32(image.data)


def _take(items: list[int], item: int) -> bool:
    """Removes an item once, and returns whether it was there."""
    if is_there := item in items:
        items.remove(item)
    return is_there
