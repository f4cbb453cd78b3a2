"""A running cell's text for a person: masked as a whole each time, and sent as far as it can no longer change."""

import itertools
import os
import re
from collections.abc import Callable, Iterator

from kernel_gateway.config.settings import MAX_OUTPUT_CHARS
from kernel_gateway.hosts.interface import Stream
from kernel_gateway.privacy.streams import REACH, unbroken_length
from kernel_gateway.privacy.vault import MAX_TOKEN_CHARS, Vault
from kernel_gateway.sessions.output.masked import MaskedText
from kernel_gateway.sessions.output.progress import counting_length
from kernel_gateway.sessions.output.transcript import TextSoFar, Transcript

_LAST_CHARS = 10_000
_MAX_STEPS_BACK = 20
_OPEN_TOKEN = re.compile(r"\[[A-Z0-9_]*\Z")
_FLOOD = "\n[... too much output to show here; its end follows ...]\n"


class Redactor:
    """Makes text fit to show. `show` is for a kernel's output, and `mask` for text whose tokens are meant as such."""

    def __init__(self, vault: Vault, *, reveals: bool) -> None:
        self._vault = vault
        self.reveals = reveals
        self.show: Callable[[str], str] = vault.reveal if reveals else vault.mask_output
        self.mask, self.restore = vault.mask, vault.restore

    def followed_by(self, hide: Callable[[str], str]) -> "Redactor":
        """Returns a redactor that hides more of what this one shows, unless this one reveals."""
        if self.reveals:
            return self
        stricter = Redactor(self._vault, reveals=self.reveals)
        stricter.show = lambda text: hide(self.show(text))
        return stricter

    def settled(self, text: str, *, in_whole_lines: bool = False) -> int:
        """Returns how much of a growing text can be shown, since nothing written later can change it."""
        if self.reveals:
            token = _OPEN_TOKEN.search(text, max(0, len(text) - MAX_TOKEN_CHARS))
            return token.start() if token else len(text)
        whole, text = text, text[: text.rfind("\n") + 1] if in_whole_lines else text
        text = text[: unbroken_length(text)]
        for _ in range(_MAX_STEPS_BACK):  # the line that one value starts on may hold the end of another
            if (length := self._vault.settled(text, whole[len(text) : len(text) + REACH])) == len(text):
                return length
            text = text[: text.rfind("\n", 0, length) + 1 if in_whole_lines else length]
        return 0

    def showable(self, so_far: TextSoFar, code: str) -> str:
        """Returns the start of a running cell's text that a person can be shown, with any line of progress."""
        text = so_far.lines + so_far.line
        settled = text[: self.settled(text)]
        if len(settled) == len(text) or self.settled(so_far.lines) < len(so_far.lines):
            return settled
        if so_far.drawn and self.settled(drawn := f"{so_far.lines}{so_far.drawn}\r") == len(drawn):
            return drawn[:-1]
        return max(settled, so_far.lines + so_far.line[: counting_length(so_far.line, code)], key=len)


class MaskedStream:
    """Masks what is printed between two displays, as it comes.

    Masking needs it all: a table's heading says what its rows hold.
    """

    def __init__(self, redactor: Redactor, code: str = "") -> None:
        self._code = code
        self._redactor = redactor
        self._transcript = Transcript()
        self._lines_written = 0
        self._error_lines: set[int] = set()
        self._settled = ""  # what has been sent, before masking
        self._sent = ""  # its whole lines, after masking
        self._line = ""  # what has been sent of the next
        self._is_flooded = False

    def go_on_with(self, redactor: Redactor) -> None:
        self._redactor = redactor

    def write(self, stream: Stream) -> None:
        self._transcript.write(stream.text)
        first = self._lines_written
        self._lines_written += stream.text.count("\n")
        if stream.name == "stderr" and first < MAX_OUTPUT_CHARS:
            self._error_lines.update(range(first, self._lines_written + (not stream.text.endswith("\n"))))

    def advance(self) -> list[Stream]:
        """Returns the masked text that has become safe to show since the last call."""
        if self._is_flooded:
            return []
        so_far = self._transcript.so_far()
        self._is_flooded = len(so_far.lines) + len(so_far.line) > MAX_OUTPUT_CHARS
        if self._is_flooded:
            so_far = TextSoFar((so_far.lines + so_far.line)[:MAX_OUTPUT_CHARS])
        settled = self._redactor.showable(so_far, self._code)
        pieces = [] if self._settled.startswith(settled) else self._send(settled)  # more may be held back than was
        return pieces + [Stream("stderr", _FLOOD)] * self._is_flooded

    def untouched(self) -> str:
        """Ends the text and returns it, not masked, if it is all standard output and none has been sent."""
        head, gap, _ = self._transcript.finish()
        return "" if self._settled or self._error_lines or self._is_flooded or gap else head

    def finish(self) -> list[Stream]:
        head, gap, tail = self._transcript.finish()
        if len(head) <= MAX_OUTPUT_CHARS and not self._is_flooded:
            return self._send(head)
        whole = MaskedText.of(head, gap, tail, self._redactor.show)
        return [*self.advance(), Stream("stdout", (whole.tail or whole.head)[-_LAST_CHARS:])]

    def _send(self, text: str) -> list[Stream]:
        covered = self._settled[: self._settled.rfind("\n") + 1]
        shown, first = self._redactor.show(text), covered.count("\n")
        if shown.startswith(self._sent):
            new = shown[len(self._sent) :]
        else:  # a value has been learned since, or has turned out to go on
            alike = os.path.commonprefix([self._redactor.show(covered), shown])  # noqa: RUF071 (these are not paths)
            new = shown[alike.rfind("\n") + 1 :]
        line, newline, rest = new.partition("\n")
        change = line[len(self._line) :] if line.startswith(self._line) else "\r" + line.ljust(len(self._line))
        self._settled = text
        self._sent, self._line = shown[: shown.rfind("\n") + 1], new.rpartition("\n")[2]
        return list(self._by_stream(change + newline + rest, first))

    def _by_stream(self, text: str, first: int) -> Iterator[Stream]:
        lines = enumerate(re.findall(r"[^\n]*\n|[^\n]+", text), first)
        for is_error, run in itertools.groupby(lines, lambda pair: pair[0] in self._error_lines):
            yield Stream("stderr" if is_error else "stdout", "".join(line for _, line in run))
