"""A cell's text, joined as a terminal would finally show it, in bounded memory."""

import io
import re
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from kernel_gateway.config.settings import MAX_OUTPUT_CHARS

HEAD_CHARS = 7_000_000
TAIL_CHARS = MAX_OUTPUT_CHARS

_MAX_LINE_CHARS = 65_536
_MAX_BLOCKS = 1000
_ANSI = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|[()][0-~]|[0-Z\\^-~])")
_UNFINISHED_ANSI = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|\][^\x07\x1b\n]{0,2048}\x1b?|[()])?\Z")
_MAX_ESCAPE_CHARS = 2100
_NUMBER = re.compile(r"\d+")
_BACKSPACES = re.compile("(\x08+)")


@dataclass
class TextRange:
    """Where a block is in the head. It moves when an update to a block before it is applied."""

    start: int
    end: int
    update: str | None = None
    is_fixed: bool = False


class TextSoFar(NamedTuple):
    """A running cell's text. `line` is the unfinished last one, and `drawn` its latest whole form, if it is redrawn."""

    lines: str
    line: str = ""
    drawn: str = ""


class Transcript:
    """Keeps the start and the end of a flood, and counts the characters between them."""

    def __init__(self) -> None:
        self._head = io.StringIO()
        self._tail: deque[io.StringIO] = deque()
        self._tail_chars = 0
        self._gap = 0
        self._newlines = 0
        self._line = ""  # unfinished, so it may yet be redrawn
        self._overwritten = ""  # what the unfinished line was before that
        self._escape = ""  # the start of an escape code, waiting for its end
        self._ends_in_newline = True
        self._after_block = False
        self._slots: list[TextRange] = []
        self._updated_chars = 0

    def write(self, text: str) -> None:
        if not text:
            return
        if self._after_block:
            self._after_block = False
            self._end_line()
        text, self._escape = self._escape + text, ""
        if "\x1b" in text:
            text = _ANSI.sub("", text)
            if unfinished := _UNFINISHED_ANSI.search(text[-_MAX_ESCAPE_CHARS:]):
                text, self._escape = text[: -len(unfinished[0])], unfinished[0]
        text = self._line + text
        if self._overwritten and "\n" in text:
            self._overwritten = ""
        if "\r" in text or "\x08" in text:
            *lines, last = text.split("\n")
            self._overwritten = last.rpartition("\r")[0].rstrip("\r").rpartition("\r")[2] or self._overwritten
            text = "\n".join([*map(_redraw, lines), _redraw(last) + "\r" * last.endswith("\r")])
        finished, newline, self._line = text.rpartition("\n")
        self._keep(finished + newline)
        if len(self._line) > _MAX_LINE_CHARS:
            self._keep(self._line[:-1])  # the last may be a carriage return
            self._line = self._line[-1:]

    def write_block(self, text: str) -> TextRange | None:
        """Writes a display or a traceback, starting on a line of its own.

        Returns where it is, or None if it cannot be updated later.
        """
        if not text:
            return None
        self._end_line()
        start = self._head.tell()
        self._keep(plain(text))
        self._after_block = True
        if len(self._slots) == _MAX_BLOCKS or self._tail:
            return None
        self._slots.append(TextRange(start, self._head.tell()))
        return self._slots[-1]

    def update_block(self, text: str, place: TextRange) -> bool:
        """Replaces a block's text. Returns False if there is no room, or the block is fixed."""
        growth = len(text := plain(text)) - len(place.update or "")
        if fits := not place.is_fixed and self._updated_chars + growth <= TAIL_CHARS:
            place.update = text
            self._updated_chars += growth
        return fits

    @property
    def lines(self) -> int:
        """How many lines have been begun."""
        return self._newlines + bool(self._line or not self._ends_in_newline)

    @property
    def unfinished_line(self) -> str:
        return self._line

    def so_far(self) -> TextSoFar:
        """Returns the text so far, without the updates to blocks.

        If there is a gap, it is closed up, a million characters from either end.
        """
        lines, line = "".join([self._head.getvalue(), *(part.getvalue() for part in self._tail)]), self._line
        earlier = _redraw(self._overwritten)
        is_whole = len(line) >= len(earlier) > 0 and _shape(line) == _shape(earlier)
        return TextSoFar(
            lines, line.removesuffix("\r"), line.rstrip("\r") if is_whole or line.endswith("\r") else earlier
        )

    def finished_lines(self) -> str:
        """Returns the head's finished lines, with the updates to blocks. A block at the end counts as finished."""
        head = self._updated_head()
        return head + "\n" * (self._after_block and not self._ends_in_newline)

    def fix_blocks(self) -> str:
        """Returns `finished_lines`, which may now be shown: a later update to a block in them is a new block."""
        for place in self._slots:
            place.is_fixed = True
        return self.finished_lines()

    def finish(self) -> tuple[str, int, str]:
        """Returns the head, how many characters are missing after it, and the tail. With no gap, all is in the head."""
        self._keep(self._line.removesuffix("\r"))
        self._line = ""
        head, tail = self._updated_head(), "".join(part.getvalue() for part in self._tail)
        return (head, self._gap, tail) if self._gap else (head + tail, 0, "")

    def _updated_head(self) -> str:
        """Applies the updates to blocks, and returns the head."""
        written, done, shift = self._head.getvalue(), 0, 0
        parts: list[str] = []
        for place in self._slots:
            start, end = place.start, place.end
            place.start += shift
            if place.update is not None:
                parts += written[done:start], place.update
                done = end
                shift += len(place.update) - (end - start)
            place.end, place.update = place.end + shift, None
        if parts:
            self._head, self._updated_chars = io.StringIO(), 0
            self._head.write(written := "".join([*parts, written[done:]]))
        return written

    def _end_line(self) -> None:
        self._overwritten = ""
        if self._line or not self._ends_in_newline:
            self._keep(self._line.removesuffix("\r") + "\n")
            self._line = ""

    def _keep(self, text: str) -> None:
        if not (text := text.replace("\x1b", "")):
            return
        self._ends_in_newline = text.endswith("\n")
        self._newlines += text.count("\n")
        room = 0 if self._tail else max(0, HEAD_CHARS - self._head.tell())
        self._head.write(text[:room])
        if not (text := text[room:]):
            return
        if not self._tail or self._tail[-1].tell() > _MAX_LINE_CHARS:
            self._tail.append(io.StringIO())
        self._tail_chars += self._tail[-1].write(text)
        while self._tail_chars - self._tail[0].tell() >= TAIL_CHARS:
            dropped = self._tail.popleft().tell()
            self._tail_chars -= dropped
            self._gap += dropped


def plain(text: str) -> str:
    return _ANSI.sub("", text)


def _redraw(line: str) -> str:
    """Applies a line's carriage returns and backspaces.

    A carriage return starts the line again, instead of leaving the end of a longer one behind.
    """
    line = line.rstrip("\r").rpartition("\r")[2]
    if "\x08" not in line:
        return line
    shown: list[str] = []
    for part in _BACKSPACES.split(line):
        if part.startswith("\x08"):
            del shown[-len(part) :]
        else:
            shown += part
    return "".join(shown)


def _shape(line: str) -> list[str]:
    return _NUMBER.sub("0", line).split()
