"""All that a cell has shown: its text, its pictures, and which of its lines were displays."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from kernel_gateway.hosts.interface import Cleared, Display, Output, Raised, Stream
from kernel_gateway.journal.records import Block
from kernel_gateway.sessions.output.images import Images
from kernel_gateway.sessions.output.transcript import TextRange, Transcript
from kernel_gateway.wire.cells import MAX_PRINTED_CHARS, PRINTED_TYPE, TABLE_TYPE

MAX_RICH_CHARS = 200_000  # of one cell, kept for its notebook

_RICH_TEXT = ("text/markdown", "text/latex", "application/json", "text/html", "image/svg+xml")
_PLACEHOLDER = re.compile(r"<IPython\.[\w.]+ object>")
_MAX_ID_CHARS = 1000
_CLEAR_NOW, _CLEAR_LATER = Cleared(wait=False), Cleared(wait=True)


@dataclass
class _Shown:
    kind: Literal["result", "display", "error"]
    place: TextRange
    forms: dict[str, str]


class Outputs:
    """Collects one cell's output, and applies its clears and display updates."""

    def __init__(self, *, has_view: bool = False) -> None:
        self._has_view = has_view
        self.error: Raised | None = None
        self.clears = 0
        self._printed_frames = ""
        self._clears_at_next_output = False
        self._clear()

    def add(self, output: Output) -> None:
        if isinstance(output, Display) and PRINTED_TYPE in output.data:  # it shows nothing, so it clears nothing
            self._printed_frames = output.data[PRINTED_TYPE][:MAX_PRINTED_CHARS]
            return
        if self._clears_at_next_output or output == _CLEAR_NOW:
            self.clears += 1
            self._clear()
        self._clears_at_next_output = output == _CLEAR_LATER
        match output:
            case Stream():
                self.transcript.write(output.text)
            case Raised():
                self.error = output
                if place := self.transcript.write_block(output.traceback):
                    self._shown.append(_Shown("error", place, {}))
            case Display() if not self.images.add(output, self.transcript.lines):
                self._display(output)

    def blocks(
        self, text: str, masked: str, mask: Callable[[str], str], restore: Callable[[str], str]
    ) -> tuple[Block, ...]:
        """Returns where the displays and tracebacks are in the finished text, and the printed tables.

        Those are looked for only for a view, or if masking may have shifted their columns.

        A display keeps its other forms only if nothing in any of them needs masking. A table keeps its cells.
        """
        finds_printed = self._printed_frames and (self._has_view or text != masked)
        if not (self._shown or finds_printed) or text.count("\n") != masked.count("\n"):
            return ()
        from kernel_gateway.sessions.output.tables import displayed_table, with_printed_tables  # seldom needed

        blocks, line, done = [], 0, 0
        lines = masked.split("\n") if self._rich_chars else []
        for shown in self._shown:
            line += text.count("\n", done, shown.place.start)
            done = shown.place.start
            if own := text[done : shown.place.end].removesuffix("\n"):
                count = own.count("\n") + 1
                own_masked, forms = "\n".join(lines[line : line + count]), dict(shown.forms)
                sent = forms.pop(TABLE_TYPE, None)
                is_clean = own_masked == own and all(mask(form) == form for form in forms.values())
                table = (
                    displayed_table(sent, own_masked, restore) if sent and (self._has_view or not is_clean) else None
                )
                blocks.append(Block(shown.kind, line, count, forms if is_clean else {}, table))
        if finds_printed:
            return tuple(with_printed_tables(blocks, self._printed_frames, text, masked, restore))
        return tuple(blocks)

    def _clear(self) -> None:
        self.transcript, self.images = Transcript(), Images()
        self._shown: list[_Shown] = []
        self._by_id: dict[str | None, _Shown] = {}
        self._rich_chars = 0

    def _display(self, display: Display) -> None:
        text = text_of(display.data)
        shown = self._by_id.get(display.display_id) if display.is_update else None
        if shown is None or not self.transcript.update_block(text, shown.place):
            if (place := self.transcript.write_block(text)) is None:
                return
            self._shown.append(shown := _Shown("result" if display.is_result else "display", place, {}))
            if display.display_id is not None and len(display.display_id) < _MAX_ID_CHARS:
                self._by_id[display.display_id] = shown
        self._rich_chars -= _size(shown.forms)
        forms = rich_forms(display.data)
        if TABLE_TYPE in display.data:
            forms[TABLE_TYPE] = display.data[TABLE_TYPE]
        shown.forms = forms if self._rich_chars + _size(forms) <= MAX_RICH_CHARS else {}
        self._rich_chars += _size(shown.forms)


def rich_forms(data: dict[str, str]) -> dict[str, str]:
    return {mime: data[mime] for mime in _RICH_TEXT if mime in data}


def _size(forms: dict[str, str]) -> int:
    return sum(map(len, forms.values()))


def text_of(data: dict[str, str]) -> str:
    """Returns a display's plain form, or a rich one if that only names a wrapper such as `Markdown`."""
    plain = data.get("text/plain", "")
    if plain and not _PLACEHOLDER.fullmatch(plain):
        return plain
    return next((data[mime] for mime in _RICH_TEXT if mime in data), plain)
