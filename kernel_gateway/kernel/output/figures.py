"""Masks the text of a matplotlib figure that is drawn for the model. The figure and its files keep the real text."""

import base64
import io
import os
import re
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from typing import Any, TypeVar
from weakref import ref

import msgspec
from IPython.core import pylabtools
from IPython.core.getipython import get_ipython
from IPython.display import SVG

from kernel_gateway.kernel.channel import Channel
from kernel_gateway.kernel.chores import record_search
from kernel_gateway.kernel.install.after_import import after_import
from kernel_gateway.kernel.output import fonts, showing
from kernel_gateway.kernel.output.origins import Made, Origins, written_to
from kernel_gateway.kernel.output.pictures import size_in, within_limits
from kernel_gateway.wire.calls import Operation
from kernel_gateway.wire.cells import (
    IMAGE_TYPES,
    MAX_NOTEBOOK_IMAGE_BYTES,
    REVEALED_TYPE,
    TOKEN_PADDING,
    TOKEN_ROOM,
    NotebookCell,
    RevealedFigure,
)
from kernel_gateway.wire.pictures import PrivateFigure, ReadPicture, SavedFigure, digest_of
from kernel_gateway.wire.record_search import FigureTexts, FoundRecords, Traced

_MODULE, _AGG = "matplotlib.figure", "matplotlib.backends.backend_agg"
_CAN_BE_SHOWN = ("png", "jpg", "jpeg", "gif", "tif", "tiff", "svg")  # as they are, or opened with Pillow
_RAW = ("raw", "rgba")
_LOOKS = ("dpi", "facecolor", "edgecolor", "bbox_inches", "pad_inches", "bbox_extra_artists")
_MAX_TEXTLESS_SIDE = 32  # an array of this many pixels is too small to spell a value
_BROKEN_WORD = re.compile(r"(?<=\S)\n(?=[^\WA-Z])")
_TOKEN = re.compile(r"\[\w+_\d+\]")
_LIST_BREAK = '"\n"'

_Answer = TypeVar("_Answer")


class _Drawing(threading.local):
    shown: Callable[[str], str] | None = None
    is_for_model = False
    displays = 0  # how many figures have been drawn masked


class Figures:
    """Patches matplotlib to mask the figures that a cell displays, and to report those that it saves.

    The gateway gets a masked copy of a saved figure that has private text, to show in the place of the file.
    It waits for a cell to import matplotlib, so that a kernel which draws nothing never loads it.
    """

    def __init__(self, channel: Channel, origins: Origins) -> None:
        self._channel = channel
        self._origins = origins
        self._pid = os.getpid()
        self._drawing = _Drawing()
        self._unchecked: dict[str, str] = {}  # the texts of figures that were saved between cells
        self._unchecked_since = 0.0
        self._notebook: NotebookCell | None = None
        self._has_had_notebook = False

    def begin_cell(self, notebook: NotebookCell | None) -> None:
        self._notebook = notebook
        self._has_had_notebook |= notebook is not None

    def install(self) -> None:
        after_import(_MODULE, self._patch)
        after_import(_AGG, self._patch_buffers)

    @property
    def _is_new_drawing(self) -> bool:
        # A forked child has no channel. What it saves is like any other program's picture.
        return self._drawing.shown is None and os.getpid() == self._pid

    def _patch(self) -> None:
        figure, text = sys.modules[_MODULE].Figure, sys.modules["matplotlib.text"].Text
        canvas = sys.modules["matplotlib.backend_bases"].FigureCanvasBase
        shell: Any = get_ipython()
        draw, get_text, print_figure = figure.draw, text.get_text, canvas.print_figure
        format_display = shell.display_formatter.format

        @wraps(get_text)
        def get_shown_text(artist: Any) -> Any:
            shown = self._drawing.shown(get_text(artist)) if self._drawing.shown else get_text(artist)
            fonts.add_fallbacks(artist.get_fontproperties(), shown)  # all measuring and drawing starts with the text
            return shown

        @wraps(draw)
        def draw_and_note(artist: Any, renderer: Any) -> Any:
            renderer._drawn_figure = ref(artist)
            return draw(artist, renderer)

        @wraps(print_figure)
        def print_for_reader(artist: Any, filename: Any, *args: Any, **options: Any) -> Any:
            if not self._is_new_drawing:
                return print_figure(artist, filename, *args, **options)
            form, target = _format_and_target(artist, filename, options.get("format"))
            write = partial(print_figure, artist, filename, *args, **options)
            if self._drawing.is_for_model:
                return self._display(artist.figure, write, target)
            return self._save(artist.figure, write, target, form, options)

        @wraps(format_display)
        def format_for_model(obj: Any, *args: Any, **options: Any) -> Any:
            was_for_model, self._drawing.is_for_model = self._drawing.is_for_model, True
            try:
                drawn = self._drawing.displays
                # A person may have chosen a format that is larger than the model needs, or that it cannot see.
                has_chosen_format = self._has_had_notebook and isinstance(obj, figure)
                if has_chosen_format and self._notebook is None:
                    data, metadata = format_display(obj, include=["text/plain"])
                else:
                    data, metadata = format_display(obj, *args, **options)
                if has_chosen_format and data.keys().isdisjoint(IMAGE_TYPES) and (png := _printed(obj, "png")):
                    data["image/png"] = png
                if self._notebook is not None and self._notebook.reveals and self._drawing.displays != drawn:
                    has_tokens = isinstance(obj, figure) and any(map(_TOKEN.search, _texts(obj)))
                    with self._drawn_as(str):
                        if has_tokens:
                            data[REVEALED_TYPE] = _revealed(self._with_room(obj), {})
                        else:
                            data[REVEALED_TYPE] = _revealed(*format_display(obj, *args, **options))
                return data, metadata
            finally:
                self._drawing.is_for_model = was_for_model

        figure.draw, text.get_text, canvas.print_figure = draw_and_note, get_shown_text, print_for_reader
        shell.display_formatter.format = format_for_model
        shell.events.register("pre_run_cell", self._check_saved)
        fonts.warn_once()
        showing.patch()

    def _patch_buffers(self) -> None:
        """Reports a cell that takes a figure's pixels straight from its canvas."""

        def reporting(take: Callable[[Any], Any]) -> Callable[[Any], Any]:
            @wraps(take)
            def report_and_take(renderer: Any) -> Any:
                figure = renderer._drawn_figure() if hasattr(renderer, "_drawn_figure") else None
                if figure is not None and self._is_new_drawing:
                    mask = self._masker(figure)
                    if any(mask(text) != text for text in _texts(figure)):
                        self._origins.report(PrivateFigure(time.time()))
                        self._origins.report(ReadPicture())
                return take(renderer)

            return report_and_take

        agg = sys.modules[_AGG].RendererAgg
        agg.buffer_rgba, agg.tostring_argb = reporting(agg.buffer_rgba), reporting(agg.tostring_argb)

    def _display(self, figure: Any, write: Callable[[], Any], target: Any) -> Any:
        read_back = written_to(target)
        self._drawing.displays += 1
        with _layout_kept(figure), self._drawn_as(self._masker(figure)):
            printed = write()
        self._origins.remember(digest_of(read_back()), self._made_of(figure))
        return printed

    def _with_room(self, figure: Any) -> dict[str, str]:
        """Returns a figure as SVG whose text is text, with room for the values that a sealed kernel does not have."""
        padded = partial(_TOKEN.sub, lambda token: (token[0] + TOKEN_PADDING).ljust(TOKEN_ROOM, TOKEN_PADDING))
        as_text = sys.modules["matplotlib"].rc_context({"svg.fonttype": "none"})
        with as_text, _layout_kept(figure), self._drawn_as(padded):
            return {"image/svg+xml": _printed(figure, "svg")}

    def _save(self, figure: Any, write: Callable[[], Any], target: Any, form: str, options: dict[str, Any]) -> Any:
        if not self._channel.cell:  # in a thread between cells, when the gateway answers nothing
            self._unchecked_since = self._unchecked_since or time.time()
            with self._drawn_as(lambda text: self._unchecked.setdefault(text, text)):
                return write()
        mask, read_back, is_private = self._masker(figure), written_to(target), False

        def real(text: str) -> str:
            nonlocal is_private
            if not is_private and mask(text) != text:
                self._origins.report(PrivateFigure(time.time()))  # before any file has it
                is_private = True
            return text

        with self._drawn_as(real):
            printed = write()
        if is_private and form in _RAW:
            self._origins.report(ReadPicture())
        if form not in _CAN_BE_SHOWN or (form == "svg" and not is_private) or not (picture := read_back()):
            return printed
        digest = digest_of(SVG(picture).data.encode() if form == "svg" else picture)  # type: ignore[no-untyped-call]
        made, copy = self._made_of(figure), self._masked_copy(figure, mask, options) if is_private else b""
        self._origins.remember(digest, Made() if is_private else made)
        self._origins.report(SavedFigure(digest, made.origin, made.masked, is_private, copy))
        return printed

    def _check_saved(self, _: object) -> None:
        """Reports, before a cell's code runs, that a figure which was saved between cells has private text."""
        if (texts := list(self._unchecked)) and self._channel.cell:
            if self._ask(texts, []) != texts:
                self._origins.report(PrivateFigure(self._unchecked_since))
            self._unchecked, self._unchecked_since = {}, 0

    def _masked_copy(self, figure: Any, mask: Callable[[str], str], options: dict[str, Any]) -> bytes:
        """Returns a picture of the figure with its text masked, or no bytes if it cannot be drawn so."""
        looks = {name: options[name] for name in _LOOKS if name in options}
        with suppress(Exception), _layout_kept(figure), self._drawn_as(mask):
            figure.canvas.print_figure(file := io.BytesIO(), format="png", **looks)
            return within_limits(file.getvalue())
        return b""

    def _made_of(self, figure: Any) -> Made:
        images = figure.findobj(sys.modules["matplotlib.image"]._ImageBase)
        shapes = [getattr(image.get_array(), "shape", ()) for image in images]
        has_pixels = any(side > _MAX_TEXTLESS_SIDE for shape in shapes for side in shape)
        has_photograph = any(len(shape) == 3 for shape in shapes)  # in which any text is only pixels
        return Made(self._origins.of_pixels if has_pixels else "shapes", masked=not has_photograph)

    @contextmanager
    def _drawn_as(self, shown: Callable[[str], str]) -> Iterator[None]:
        self._drawing.shown = shown
        try:
            with self._origins.paused():
                yield
        finally:
            self._drawing.shown = None

    def _masker(self, figure: Any) -> Callable[[str], str]:
        """Returns a function that gives the masked form of each text in a figure.

        It asks the gateway at once for all the text that there is now, and for what drawing adds as it comes.
        """
        lists = [[label.get_text() for label in labels] for labels in _lists(figure)]
        texts = _texts(figure)
        unwrapped = {text: _unwrapped(text) for text in texts if _BROKEN_WORD.search(text)}
        texts += unwrapped.values()
        answers = self._ask([*texts, *map(_LIST_BREAK.join, lists)], list(filter(None, _records(figure))))
        masked = dict(zip(texts, answers, strict=False))
        for text, whole in unwrapped.items():
            masked[text] = min(masked[text], masked[whole], key=_letters_outside_tokens)
        # Labels are also masked as a list: among other surnames, "Brown" is recognised as one too.
        for real, answer in zip(lists, answers[len(texts) :], strict=True):
            if len(shown := answer.split(_LIST_BREAK)) == len(real):
                masked.update((text, other) for text, other in zip(real, shown, strict=True) if text != other)

        def mask(text: str) -> str:
            if text not in masked:
                (masked[text],) = self._ask([text], [])
            return masked[text]

        return mask

    def _ask(self, texts: list[str], records: list[list[dict[str, str]]]) -> list[str]:
        texts = list(map(_encodable, texts))
        unchecked = self._trace(FigureTexts(texts, records=records))
        masked = self._request("mask", {"texts": texts}, list[str])
        return [unchecked.get(text, shown) for text, shown in zip(texts, masked, strict=True)]

    def _trace(self, figure: FigureTexts) -> dict[str, str]:
        """Finds for the gateway the records that some texts came from, so that it knows a file's values as personal."""
        texts = figure.texts
        while (traced := self._request("trace", figure, Traced)).query is not None:
            if figure.names is None:
                figure = FigureTexts(texts, record_search.field_names(traced.query))
            else:
                found = msgspec.json.decode(record_search.records(traced.query), type=FoundRecords)
                figure = FigureTexts(texts, figure.names, found)
        return traced.unchecked

    def _request(self, op: Operation, arguments: object, kind: type[_Answer]) -> _Answer:
        reply = self._channel.request(op, None, None, msgspec.json.encode(arguments))
        if reply.error is not None:
            raise RuntimeError(
                f"The figure was withheld, and not saved, because masking its text failed: {reply.error}"
            )
        return msgspec.json.decode(reply.value, type=kind)


def _printed(figure: Any, form: str) -> str:
    """Returns a figure as a display holds it, or nothing if it is empty."""
    return pylabtools.print_figure(figure, form, base64=True) or ""  # type: ignore[no-untyped-call]


def _revealed(data: dict[str, Any], metadata: dict[str, Any]) -> str:
    """Returns the best of a display's pictures as a `RevealedFigure`, which has none if that is too large."""
    mime = next((mime for mime in ("image/svg+xml", *IMAGE_TYPES) if mime in data), "")
    picture = data.get(mime, "")
    text = picture if isinstance(picture, str) else base64.b64encode(picture).decode()
    fits = 0 < len(text) <= MAX_NOTEBOOK_IMAGE_BYTES * 4 // 3
    return msgspec.json.encode(RevealedFigure({mime: text} if fits else {}, size_in(metadata, mime))).decode()


def _format_and_target(canvas: Any, target: Any, form: str | None) -> tuple[str, Any]:
    """Returns the format that matplotlib will write, and where: it adds a suffix to a name that has none."""
    if form is None and isinstance(target, str | os.PathLike):
        target = os.fsdecode(target)
        if not (form := os.path.splitext(target)[1][1:]):
            target = f"{target.rstrip('.')}.{canvas.get_default_filetype()}"
    return (form or canvas.get_default_filetype()).lower(), target


@contextmanager
def _layout_kept(figure: Any) -> Iterator[None]:
    """Puts the axes back after the block, in which a layout engine may move them to make room for tokens."""
    boxes = [box for axes in figure.axes for box in (axes._position, axes._originalPosition)]
    places, margins = [box.frozen() for box in boxes], dict(vars(figure.subplotpars))
    try:
        yield
    finally:
        if figure.get_layout_engine() is not None:
            vars(figure.subplotpars).update(margins)
            for box, place in zip(boxes, places, strict=True):
                box.set(place)


def _texts(figure: Any) -> list[str]:
    return list({text.get_text() for text in figure.findobj(sys.modules["matplotlib.text"].Text)})


def _records(figure: Any) -> Iterator[list[dict[str, str]]]:
    """Yields the words along each named axis, in each titled legend and in each table, under their headings."""
    modules = sys.modules
    axes = [(axis.label, axis.get_ticklabels()) for axis in figure.findobj(modules["matplotlib.axis"].Axis)]
    legends = [(each.get_title(), each.get_texts()) for each in figure.findobj(modules["matplotlib.legend"].Legend)]
    for heading, labels in (*axes, *legends):
        words = (each.get_text() for each in labels if any(map(str.isalpha, each.get_text())))
        yield [{_encodable(heading.get_text()): _encodable(each)} for each in words if heading.get_text()]
    for table in (table for each in figure.axes for table in each.tables):
        cells = {place: _encodable(cell.get_text().get_text()) for place, cell in table.get_celld().items()}
        rows = defaultdict[int, dict[str, str]](dict)
        for (row, column), text in cells.items():
            rows[row][cells.get((0, column), "")] = text
        yield [record for row, record in rows.items() if row]


def _unwrapped(text: str) -> str:
    """Returns a label on one line, with its words whole again where wrapping has broken them."""
    return _BROKEN_WORD.sub("", text).replace("\n", " ")


def _letters_outside_tokens(text: str) -> int:
    return sum(map(str.isalpha, _TOKEN.sub("", text)))


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _lists(figure: Any) -> Iterator[list[Any]]:
    for axis in figure.findobj(sys.modules["matplotlib.axis"].Axis):
        yield axis.get_ticklabels()
    for legend in figure.findobj(sys.modules["matplotlib.legend"].Legend):
        yield legend.get_texts()
