"""A running cell's output as Jupyter messages for a person, masked unless they have asked for real values."""

import hashlib
import html
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from typing import Any, TypeGuard

import msgspec

from kernel_gateway.control.views import Prompted, Shown
from kernel_gateway.hosts.interface import Cleared, Display, Output, Raised, Stream
from kernel_gateway.journal.notebook import bundle, has_tokens, outputs, table_forms
from kernel_gateway.journal.records import CellReply
from kernel_gateway.privacy.tokens.table import TOKEN, UNCHECKED
from kernel_gateway.sessions.output.collect import rich_forms, text_of
from kernel_gateway.sessions.output.masked import excerpt, whole_excerpt
from kernel_gateway.sessions.output.stream import MaskedStream, Redactor
from kernel_gateway.sessions.output.tables import displayed_table, with_printed_tables
from kernel_gateway.sessions.output.transcript import plain
from kernel_gateway.wire.cells import (
    IMAGE_TYPES,
    MAX_PRINTED_CHARS,
    PRINTED_TYPE,
    REVEALED_TYPE,
    TABLE_TYPE,
    TOKEN_PADDING,
    TOKEN_ROOM,
    RevealedFigure,
)

MAX_HELD_CHARS = 2**25

_SVG = "image/svg+xml"
_WAITS = Cleared(wait=True)  # for the next output
_PADDED_TOKEN = re.compile(f"({TOKEN.pattern}){TOKEN_PADDING}+")
_CHARS_PER_OUTPUT = 500
_MAX_TEXT_CHARS = 2**20
_MAX_PRINTED_TABLE_CHARS = 100_000
_MAX_NAME_CHARS = 200
_MAX_PROMPT_CHARS = 10_000
_OVERRUN = "\n[... the rest came too fast to show here; the panel has its end ...]\n"
_TAKEN_BACK = "The output was cleared, because it turned out to hold personal values. The panel has it masked.\n"


class Echo(Stream):
    """A prompt and its answer. The front end shows them itself, so they are sent only if the output is drawn anew."""


class ShownOutput:
    """Turns one cell's output into messages, a batch at a time. Its methods block."""

    def __init__(self, code: str) -> None:
        self._code = code
        self._stream: MaskedStream | None = None
        self._earlier: list[Output] = []  # since the last clear, unless that is more than `MAX_HELD_CHARS`
        self._earlier_chars = 0
        self._sent: list[str] = []
        self._frames = ""  # those that the cell printed, which the kernel sends as it ends

    def more(
        self, batch: Sequence[Output | Prompted], hide: Callable[[str], str], redactor: Redactor
    ) -> list[Shown | Prompted]:
        """Returns the messages for output that has come while the cell runs."""
        shown = self._render(batch, redactor.followed_by(hide))
        shown += map(_stream, self._stream.advance() if self._stream else ())
        if not redactor.reveals:
            self._hold(batch, shown)
        return shown

    def last(
        self, batch: Sequence[Output | Prompted], hide: Callable[[str], str], is_overrun: bool, redactor: Redactor
    ) -> list[Shown | Prompted]:
        """Returns the messages for the end of the output, which show it all anew if it is now masked otherwise.

        A file's values are learned only when a cell has ended, and a notebook is saved with its output.
        """
        shown: list[Shown | Prompted] = []
        redactor = redactor.followed_by(hide)
        rest = [output for output in batch if not isinstance(output, Prompted)]
        if (sent := "".join(self._sent)) and (f"[{UNCHECKED}" in sent or hide(redactor.mask(sent)) != sent):
            shown.append(Shown("clear_output", {"wait": False}))
            if self._earlier_chars > MAX_HELD_CHARS:
                return [*shown, _stream(Stream("stderr", _TAKEN_BACK))]
            rest = [Stream(it.name, it.text) if isinstance(it, Echo) else it for it in (*self._earlier, *rest)]
            self._stream = None
        if (rest := _lasting(rest)) and isinstance(rest[0], Cleared):
            self._stream = None
        if self._stream:
            self._stream.go_on_with(redactor)
        shown += self._render(rest, redactor)
        if self._stream:  # text that ends at a gap could end in half a value
            shown += (
                map(_stream, self._stream.advance()) if is_overrun else _ending(self._stream, self._frames, redactor)
            )
        return shown + [_stream(Stream("stderr", _OVERRUN))] * is_overrun

    def _render(self, batch: Sequence[Output | Prompted], redactor: Redactor) -> list[Shown | Prompted]:
        shown: list[Shown | Prompted] = []
        for frames in filter(_is_frames, batch):
            self._frames = frames.data[PRINTED_TYPE][:MAX_PRINTED_CHARS]
        for output in filterfalse(_is_frames, batch):
            if isinstance(output, Echo):
                continue
            if isinstance(output, Stream):
                self._stream = self._stream or MaskedStream(redactor, self._code)
                self._stream.write(output)
                continue
            if self._stream and not (isinstance(output, Display) and output.is_update):  # which ends no line
                shown += _ending(self._stream, self._frames, redactor)
                self._stream = None
            shown.append(self._message(output, redactor))
        return shown

    def _hold(self, batch: Sequence[Output | Prompted], shown: list[Shown | Prompted]) -> None:
        for output in batch:
            if isinstance(output, Cleared):
                self._earlier, self._earlier_chars, self._sent = [], 0, []
            if not isinstance(output, Prompted):
                self._earlier_chars += size_of(output)
                self._earlier += [output] * (self._earlier_chars <= MAX_HELD_CHARS)
        if self._earlier_chars <= 2 * MAX_HELD_CHARS:
            self._sent += (_text_in(each.content) for each in shown if isinstance(each, Shown))

    def _message(self, output: Display | Raised | Cleared | Prompted, redactor: Redactor) -> Shown | Prompted:
        show = redactor.show
        if isinstance(output, Prompted):
            return Prompted(output.id, excerpt(plain(output.text), _MAX_PROMPT_CHARS, show), output.is_password)
        if isinstance(output, Cleared):
            return Shown("clear_output", {"wait": output.wait})
        if isinstance(output, Raised):
            lines = whole_excerpt(plain(output.traceback), _MAX_TEXT_CHARS, show).split("\n")
            name = excerpt(output.name, _MAX_NAME_CHARS, show)
            return Shown("error", {"ename": name, "evalue": lines[-1].partition(": ")[2], "traceback": lines})
        content = _display(output, redactor)
        if output.is_result:
            return Shown("execute_result", content)
        if output.display_id is not None:
            content["transient"] = {"display_id": hashlib.sha256(output.display_id.encode()).hexdigest()[:32]}
        return Shown("update_display_data" if output.is_update else "display_data", content)


def size_of(output: Output) -> int:
    """Returns about how many characters an output holds."""
    texts = output.data.values() if isinstance(output, Display) else vars(output).values()
    return _CHARS_PER_OUTPUT + sum(len(text) for text in texts if isinstance(text, str))


def _lasting(outputs: list[Output]) -> list[Output]:
    """Returns the outputs without those that a later one clears or updates, whose words were never looked for."""
    shows = [at for at, output in enumerate(outputs) if not _is_frames(output)]
    clears = [at for at in shows if outputs[at] == Cleared(wait=False) or (outputs[at] == _WAITS and at != shows[-1])]
    outputs = outputs[max(clears, default=0) :]
    latest = {it.display_id: it for it in outputs if isinstance(it, Display) and it.display_id is not None}
    lasting: list[Output] = []
    for output in outputs:
        if isinstance(output, Display) and (update := latest.get(output.display_id or "", output)) is not output:
            lasting += [] if output.is_update else [replace(update, is_update=False)]
        else:
            lasting.append(output)
    return lasting


def _is_frames(output: object) -> TypeGuard[Display]:
    return isinstance(output, Display) and PRINTED_TYPE in output.data


def _ending(stream: MaskedStream, frames: str, redactor: Redactor) -> list[Shown]:
    """Returns the rest of some printed text. If it comes all at once, a table that masking shifts stays a table."""
    text = stream.untouched() if frames and not redactor.reveals else ""
    masked = redactor.show(text) if len(text) <= _MAX_PRINTED_TABLE_CHARS else text
    if masked != text and masked.count("\n") == text.count("\n"):
        blocks = with_printed_tables([], frames, text, masked, redactor.restore)
        if any(has_tokens(block.table) for block in blocks):
            return [
                Shown(it.pop("output_type"), it) for it in outputs(0, CellReply("ok", "kept", masked, tuple(blocks)))
            ]
    return list(map(_stream, stream.finish()))


def _forms(data: dict[str, str], redactor: Redactor) -> dict[str, Any]:
    """Returns a display's text and rich forms. Those stay only if none needs masking, but a table stays a table."""
    text, show = plain(text_of(data)), redactor.show
    shown = whole_excerpt(text, _MAX_TEXT_CHARS, show)
    rich = {mime: form for mime, form in rich_forms(data).items() if len(form) <= _MAX_TEXT_CHARS}
    if shown == text and all(show(form) == form for form in rich.values()):
        return bundle(shown, rich)
    if len(sent := data.get(TABLE_TYPE, "")) > _MAX_TEXT_CHARS:
        return bundle(shown, {})
    if redactor.reveals:  # a sealed kernel's table, which has tokens
        return bundle(shown, table_forms(displayed_table(sent, text, str), show))
    return bundle(shown, table_forms(displayed_table(sent, shown, redactor.restore)))


def _display(display: Display, redactor: Redactor) -> dict[str, Any]:
    """Returns the data and the metadata of a display's message."""
    pictures, size = {mime: display.data[mime] for mime in IMAGE_TYPES if mime in display.data}, display.size
    if display.is_masked and _SVG in display.data:  # it was drawn masked, and its coordinates only look like values
        pictures = {_SVG: display.data[_SVG]}
    if redactor.reveals and REVEALED_TYPE in display.data:
        with suppress(msgspec.DecodeError, RecursionError):
            if (real := msgspec.json.decode(display.data[REVEALED_TYPE], type=RevealedFigure)).data:
                pictures, size = real.data, real.size
                if _SVG in pictures:
                    pictures = {_SVG: _PADDED_TOKEN.sub(lambda it: _svg_text(redactor.show(it[1])), pictures[_SVG])}
    others = {mime: form for mime, form in display.data.items() if mime not in pictures}
    sides = {side: length for side, length in zip(("width", "height"), size or (), strict=False) if length}
    metadata = {mime: sides for mime in IMAGE_TYPES if sides and mime in pictures}
    return {"data": _forms(others, redactor) | pictures, "metadata": metadata}


def _svg_text(value: str) -> str:
    """Returns a value as a part of an SVG's text, made smaller if it is longer than the room that its token has."""
    text = html.escape("".join(char if char.isprintable() else " " for char in value))
    return f'<tspan font-size="{TOKEN_ROOM / len(value):.0%}">{text}</tspan>' if len(value) > TOKEN_ROOM else text


def _stream(stream: Stream) -> Shown:
    return Shown("stream", {"name": stream.name, "text": stream.text})


def _text_in(content: dict[str, Any]) -> str:
    lines = content.get("traceback") or [content.get("data", {}).get("text/plain", "")]
    return str(content["text"]) if "text" in content else "\n".join(["", *lines, ""])
