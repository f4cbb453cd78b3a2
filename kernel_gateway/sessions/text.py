"""A cell's masked text, cut for the reply or read a page at a time."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from kernel_gateway.errors import SessionError
from kernel_gateway.privacy.vault import MAX_TOKEN_CHARS, TOKEN

# Longer than any value. One that the gap has cut in two cannot be recognised, so this much more is dropped.
_GAP_MARGIN = 512
_FIRST_PART_CHARS, _GROWTH = 250_000, 4
_MASK_SECONDS = 1


@dataclass(frozen=True)
class Page:
    text: str
    notice: str


@dataclass(frozen=True)
class MaskedText:
    """`gap` characters between `head` and `tail` were too many to keep. Offsets count them all the same."""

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

    def cut(self, budget: int, cell: int | None) -> str:
        """At most `budget` characters, the marker included."""
        if self.fits(budget):
            return self.head
        room = budget - len(_marker(len(self), cell, budget))
        start = self.head[: _boundary(self.head, min(room // 2, len(self.head)), -room // 10)]
        source = self.tail or self.head
        end = source[_boundary(source, max(0, len(source) - (room - room // 2)), room // 10) :]
        return start + _marker(len(self) - len(start) - len(end), cell, len(start)) + end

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
        return Page(text, f"{notice} Next: read_output(cell={cell}, offset={end})" if end < len(self) else notice)


def whole_excerpt(text: str, budget: int, mask: Callable[[str], str]) -> str:
    """Masked and cut as a reply is."""
    return MaskedText.of(text, 0, "", mask).cut(budget, None)


def excerpt(text: str, budget: int, mask: Callable[[str], str]) -> str:
    """At a cost that does not grow with the text. Not for tables: the end is masked without the heading."""
    part = budget // 2 + _GAP_MARGIN
    if len(text) <= 2 * part:
        return masked if len(masked := mask(text)) <= budget else MaskedText(masked).cut(budget, None)
    return MaskedText.of(text[:part], len(text) - 2 * part, text[-part:], mask).cut(budget, None)


def opening(text: str, budget: int, mask: Callable[[str], str], *, is_cut: bool) -> str:
    """The start of a text, masked. One that `is_cut` already may end inside a value."""
    masked = mask(text)[:-_GAP_MARGIN] if is_cut else mask(text)
    if len(masked) <= budget and not is_cut:
        return masked
    return masked[: _boundary(masked, min(budget, len(masked)), -1)] + "..."


def _mask_affordable(mask_part: Callable[[int], str], total: int) -> tuple[str, int]:
    """As many characters as can be masked in good time. Millions of personal values would hold the reply up."""
    count = _FIRST_PART_CHARS
    while True:
        count = total if total < 2 * count else count
        started = time.thread_time()
        masked = mask_part(count)
        if count == total or (time.thread_time() - started) * min(_GROWTH, total / count) > _MASK_SECONDS:
            return masked, count
        count *= _GROWTH


def _marker(count: int, cell: int | None, offset: int) -> str:
    how = "" if cell is None else f"; read them with read_output(cell={cell}, offset={offset})"
    return f"\n[... {count} characters left out{how} ...]\n"


def _boundary(text: str, position: int, reach: int) -> int:
    """The start of a line within `reach` of `position`, or failing that a place outside any token."""
    newline = text.rfind("\n", position + reach, position) if reach < 0 else text.find("\n", position, position + reach)
    if 0 <= newline < len(text) - 1:
        return newline + 1
    for token in TOKEN.finditer(text, max(0, position - MAX_TOKEN_CHARS), position + MAX_TOKEN_CHARS):
        if token.start() < position < token.end():
            return token.start() if reach < 0 else token.end()
    return position
