"""The cells of the pandas frames that a cell turns into text. The text alone does not say where its columns are."""

import functools
import sys
from contextlib import suppress
from typing import Any

import msgspec

from kernel_gateway.kernel.install.after_import import after_import
from kernel_gateway.wire.cells import MAX_PRINTED_CHARS, PrintedFrame, Table

_MODULE = "pandas.io.formats.string"


class PrintedFrames:
    """Notes the frames of each cell. It waits for a cell to import pandas."""

    def __init__(self) -> None:
        self._noted: dict[bytes, None] = {}
        self._room = 0
        after_import(_MODULE, self._patch)

    def begin_cell(self) -> None:
        self._room = MAX_PRINTED_CHARS

    def end_cell(self) -> str:
        """Returns the cell's frames as a JSON list of `PrintedFrame`, or nothing if it has none."""
        noted, self._noted, self._room = list(self._noted), {}, 0
        return f"[{b','.join(noted).decode()}]" if noted else ""

    def _patch(self) -> None:
        with suppress(AttributeError):  # the frames of a pandas that is built otherwise stay text
            formatter = sys.modules[_MODULE].StringFormatter
            get_columns, to_string = formatter._get_strcols, formatter.to_string

            @functools.wraps(get_columns)
            def keep_columns(it: Any) -> Any:
                it.kept_columns = get_columns(it)
                return list(it.kept_columns)

            @functools.wraps(to_string)
            def note_text(it: Any) -> Any:
                text = to_string(it)
                if len(text) < self._room:
                    with suppress(AttributeError, ValueError):  # it is empty or ragged, or is not valid Unicode
                        self._note(PrintedFrame(text, _table(it.fmt, it.kept_columns)))
                return text

            formatter._get_strcols, formatter.to_string = keep_columns, note_text

    def _note(self, frame: PrintedFrame) -> None:
        if (encoded := msgspec.json.encode(frame)) not in self._noted:
            self._room -= len(encoded) + 1
            if self._room > 0:
                self._noted[encoded] = None


def _table(options: Any, columns: list[list[str]]) -> Table | None:
    """Returns a frame's cells, unless it has no headings or several levels of labels, which pandas runs together."""
    frame = options.frame
    if not options.header or frame.columns.nlevels > 1 or (options.index and frame.index.nlevels > 1):
        return None
    headings, *rows = ([cell.strip() for cell in row] for row in zip(*columns, strict=True))
    if not options.index:
        return Table(headings, rows)
    across, headings[0] = headings[0], rows.pop(0)[0] if options.show_row_idx_names else ""
    return Table(headings, rows, ["", *[across] * (len(headings) - 1)] if across else [])
