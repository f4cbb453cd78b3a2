"""One cell while it runs: all that it has produced so far."""

import re

import anyio

from kernel_gateway.hosts.seam import Cleared, Died, Display, Done, Output, Raised, Stream
from kernel_gateway.sessions.gallery import Gallery
from kernel_gateway.sessions.transcript import Transcript
from kernel_gateway.tools.origin import CallRecord
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.launch import Limit

_RICH_TEXT = ("text/markdown", "text/latex", "application/json", "text/html", "image/svg+xml")
_PLACEHOLDER = re.compile(r"<IPython\.[\w.]+ object>")


class Cell:
    def __init__(self, code: str, inputs: CellInputs, timeout: float) -> None:
        self.code = code
        self.inputs = inputs
        self.timeout = timeout
        self.transcript = Transcript()
        self.gallery = Gallery()
        self.calls = CallRecord()
        self.limits_hit: set[Limit] = set()
        self.error: Raised | None = None
        self.timed_out = False
        self.outcome: Done | Died | None = None
        self.ended = anyio.Event()
        self._clears_at_next_output = False

    def end(self, outcome: Done | Died) -> None:
        if self.outcome is None:
            self.outcome = outcome
            self.ended.set()

    def add(self, output: Output) -> None:
        if self._clears_at_next_output or output == Cleared(wait=False):
            self.transcript, self.gallery = Transcript(), Gallery()
        self._clears_at_next_output = output == Cleared(wait=True)
        match output:
            case Stream():
                self.transcript.write(output.text)
            case Raised():
                self.transcript.write_block(output.traceback)
                self.error = output
            case Display() if not self.gallery.add(output):
                if output.is_update and output.display_id is not None:
                    self.transcript.update_block(_text(output.data), output.display_id)
                else:
                    self.transcript.write_block(_text(output.data), output.display_id)


def _text(data: dict[str, str]) -> str:
    """The plain form, unless that is only the name of a wrapper such as `Markdown`."""
    plain = data.get("text/plain", "")
    if plain and not _PLACEHOLDER.fullmatch(plain):
        return plain
    return next((data[mime] for mime in _RICH_TEXT if mime in data), plain)
