"""A cell's text on its one path to a reader: joined, masked, and then cut for the reply or read a page at a time."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from kernel_gateway.errors import JournalError, SessionError
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import Block
from kernel_gateway.privacy.vault import MAX_TOKEN_CHARS, TOKEN, Vault
from kernel_gateway.sessions.output.collect import Outputs

# Longer than any value. One that the gap has cut in two cannot be recognised, so this much more is dropped.
_GAP_MARGIN = 512
_FIRST_PART_CHARS, _GROWTH = 250_000, 4
_MASK_SECONDS = 1


logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Page:
    """A page of a cell's output, and a notice that says which part it is."""

    cell: int
    text: str
    notice: str


class Parts(NamedTuple):
    """The start and the end of a text, and the marker that stands for what is left out between them."""

    start: str
    marker: str = ""
    end: str = ""


@dataclass(frozen=True)
class MaskedText:
    """A cell's masked text. `gap` characters between `head` and `tail` were not kept, but offsets count them."""

    head: str
    gap: int = 0
    tail: str = ""

    @classmethod
    def of(cls, head: str, gap: int, tail: str, mask: Callable[[str], str]) -> "MaskedText":
        start, start_chars = _mask_affordable(lambda count: mask(head[:count]), len(head))
        if start_chars == len(head) and not gap:
            return cls(start)
        rest = tail or head[start_chars:]
        end, end_chars = _mask_affordable(lambda count: mask(rest[-count:]), len(rest))
        gap = len(head) + gap + len(tail) - start_chars - end_chars
        return cls(start[:-_GAP_MARGIN], gap + 2 * _GAP_MARGIN, end[_GAP_MARGIN:])

    def __len__(self) -> int:
        return len(self.head) + self.gap + len(self.tail)

    def fits(self, budget: int) -> bool:
        return len(self) <= budget and not self.gap

    def cut(self, budget: int, cell: int | None, offset: int = 0, how: str = "") -> str:
        """Returns at most `budget` characters: the start and the end, with a marker between them.

        `offset` is where this text starts in the cell's output. With no `cell`, the marker ends with `how`.
        """
        return "".join(self.cut_parts(budget, cell, offset, how))

    def cut_parts(self, budget: int, cell: int | None, offset: int = 0, how: str = "") -> Parts:
        if self.fits(budget):
            return Parts(self.head)
        room = budget - len(_marker(len(self), cell, offset + budget, how))
        start = self.head[: _boundary(self.head, min(room // 2, len(self.head)), -room // 10)]
        source = self.tail or self.head
        end = source[_boundary(source, max(0, len(source) - (room - room // 2)), room // 10) :]
        return Parts(start, _marker(len(self) - len(start) - len(end), cell, offset + len(start), how), end)

    def whole_parts(self) -> Parts:
        """Returns all that was kept, with a marker at any gap."""
        return Parts(self.head, _marker(self.gap, None, 0, "; they were too many to keep") * bool(self.gap), self.tail)

    def parts_of(self, cut: str) -> Parts:
        """Divides a text that `cut` returned into its parts again."""
        start = os.path.commonprefix([cut, self.head[: len(cut)]])  # noqa: RUF071 (these are not paths)
        backwards = [cut[len(start) :][::-1], (self.tail or self.head)[: -len(cut) : -1]]
        end = os.path.commonprefix(backwards)[::-1].removeprefix("\n")  # noqa: RUF071
        return Parts(start, cut[len(start) : len(cut) - len(end)], end)

    def line_in(self, parts: Parts, line: int) -> int:
        """Returns a line's number once the text is cut into these parts. One that is left out follows the marker.

        The lines in a gap were not counted, so whatever may be past one is at the end.
        """
        if line <= parts.start.count("\n") or not parts.marker:
            return line
        to_marker, in_end = (parts.start + parts.marker).count("\n"), parts.end.count("\n")
        if self.gap:
            return to_marker if line <= self.head.count("\n") else to_marker + in_end + 1
        return to_marker + max(0, line - (self.head.count("\n") - in_end))

    def page(self, cell: int, offset: int, limit: int) -> Page:
        if offset > len(self):
            raise SessionError(f"Offset {offset} is past the end: cell {cell} has {len(self)} characters of output.")
        tail_start = len(self.head) + self.gap
        notice = ""
        if offset < len(self.head):
            text = self.head[offset : offset + limit]
        else:
            if offset < tail_start:
                notice = (
                    f"Characters {len(self.head)} to {tail_start} were too many to keep; write such output to a file. "
                )
                offset = tail_start
            text = self.tail[offset - tail_start : offset - tail_start + limit]
        end = offset + len(text)
        notice += f"Characters {offset} to {end} of {len(self)}."
        return Page(cell, text, f"{notice} Next: read_output(cell={cell}, offset={end})" if end < len(self) else notice)


def whole_excerpt(text: str, budget: int, mask: Callable[[str], str]) -> str:
    """Masks all of a text, and cuts it as a reply is cut."""
    return MaskedText.of(text, 0, "", mask).cut(budget, None)


def excerpt(text: str, budget: int, mask: Callable[[str], str]) -> str:
    """Masks only the two ends of a text, and cuts it. It is not for tables, whose last rows need their heading."""
    part = budget // 2 + _GAP_MARGIN
    if len(text) <= 2 * part:
        return masked if len(masked := mask(text)) <= budget else MaskedText(masked).cut(budget, None)
    return MaskedText.of(text[:part], len(text) - 2 * part, text[-part:], mask).cut(budget, None)


def opening(text: str, budget: int, mask: Callable[[str], str], *, is_cut: bool) -> str:
    """Returns the start of a text, masked. One that `is_cut` already may end inside a value."""
    return start_of(mask(text)[:-_GAP_MARGIN] if is_cut else mask(text), budget, is_cut=is_cut)


def start_of(masked: str, budget: int, *, is_cut: bool = False) -> str:
    """Returns the start of a masked text, with "..." if there is more. It cuts no token in two."""
    if len(masked) <= budget and not is_cut:
        return masked
    return masked[: _boundary(masked, min(budget, len(masked)), -1)] + "..."


def _mask_affordable(mask_part: Callable[[int], str], total: int) -> tuple[str, int]:
    """Masks as many characters as it can in good time. Millions of personal values would hold the reply up."""
    count = _FIRST_PART_CHARS
    while 2 * count <= total:
        started = time.thread_time()
        masked = mask_part(count)
        if (time.thread_time() - started) * min(_GROWTH, total / count) > _MASK_SECONDS:
            return masked, count
        count *= _GROWTH
    return mask_part(total), total


def _marker(count: int, cell: int | None, offset: int, how: str) -> str:
    how = how if cell is None else f"; read them with read_output(cell={cell}, offset={offset})"
    return f"\n[... {count} characters left out{how} ...]\n"


def _boundary(text: str, position: int, reach: int) -> int:
    """Returns the start of a line within `reach` of `position`, or failing that a place outside any token."""
    newline = text.rfind("\n", position + reach, position) if reach < 0 else text.find("\n", position, position + reach)
    if 0 <= newline < len(text) - 1:
        return newline + 1
    for token in TOKEN.finditer(text, max(0, position - MAX_TOKEN_CHARS), position + MAX_TOKEN_CHARS):
        if token.start() < position < token.end():
            return token.start() if reach < 0 else token.end()
    return position


def read_page(journal: Journal, cell: int | None, offset: int, limit: int, is_last_running: bool) -> Page:
    """Returns a page of a cell's stored output, by default the last cell's. Raises SessionError if there is none."""
    journal.commit()  # a reply may have been held back
    cells, _ = journal.latest()
    if (output := journal.output(cell := cell or max(1, cells), MaskedText)) is not None:
        return (MaskedText(output) if isinstance(output, str) else output).page(cell, offset, limit)
    if so_far := journal.so_far(cell):
        page = MaskedText(so_far).page(cell, offset, limit)
        return Page(cell, page.text, f"{page.notice}\nCell {cell} had not ended when this was recorded.")
    if cell > cells:
        raise SessionError(f"There is no cell {cell}: this session has run {cells}.")
    if cell == cells and is_last_running:
        raise SessionError(f"Cell {cell} is still running. Pass `wait` to get its output so far.")
    if cell == cells and all(record.reply is None for record in journal.cells(after=cell - 1)):
        raise SessionError(
            f"Cell {cell} has no output on record: another gateway is running it, or was killed meanwhile."
        )
    raise SessionError(f"The output of cell {cell} is no longer kept. Print it again.")


async def mask_outputs(
    outputs: Outputs, vault: Vault, budget: int, hide_more: Callable[[str], str] = str
) -> tuple[MaskedText, tuple[Block, ...]]:
    """Masks a finished cell's text, and finds its displays if it fits the budget. It cannot be cancelled."""
    head, gap, tail = outputs.transcript.finish()

    def work() -> tuple[MaskedText, tuple[Block, ...]]:
        text = MaskedText.of(head, gap, tail, lambda part: hide_more(vault.mask_output(part)))
        if not text.fits(budget):
            return text, ()
        return text, outputs.blocks(head, text.head, lambda form: hide_more(vault.mask(form)), vault.restore)

    try:
        return await vault.run(work, len(head))
    except JournalError as error:
        return MaskedText(f"(The output was withheld. {error})"), ()
    except Exception as error:
        logger.error("Masking failed with %s", type(error).__name__)  # its message could quote the output
    return MaskedText("(The output was withheld, because masking it failed.)"), ()
