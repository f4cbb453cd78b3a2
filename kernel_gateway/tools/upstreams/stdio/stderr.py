"""A server's stderr, passed to the log in whole lines, so that no secret is split and slips past masking."""

import logging
import re
from collections import deque
from collections.abc import Callable
from typing import Literal

import anyio

logger = logging.getLogger(__name__)

_MAX_LINE_BYTES = 4000
_LINES_PER_MINUTE = 100
_LAST_LINES = 20
_MAX_QUOTED_CHARS = 500  # a longer line is not cut, since half a secret would not be recognised
_COMPLAINT = re.compile(r"(?!\s).*(error|exception|fatal)", re.IGNORECASE)
# Version 1 of the Python SDK answers the gateway's first request, `server/discover`, with about 100 lines.
_REJECTION = re.compile(rb"Failed to validate request:|validation errors for ClientRequest")
_MORE_OF_REJECTION = re.compile(rb"\s(?!\s*(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)\s)|\w+Request\.")


class StderrLog:
    """Logs a server's stderr at a bounded rate, and keeps its last lines to explain an exit."""

    def __init__(self, name: str, hide: Callable[[str], str]) -> None:
        self._name = name
        self._hide = hide
        self._last: deque[bytes] = deque(maxlen=_LAST_LINES)
        self._minute_ends = 0.0
        self._allowance = 0
        self._unlogged = 0
        self._rest = b""
        self._rejection: Literal["expected", "under way", "over"] = "expected"

    @property
    def last_lines(self) -> list[str]:
        return list(map(self._text, self._last))

    @property
    def complaint(self) -> str | None:
        """The line that best says why the process ended. Stack frames are indented, and Node ends with its version."""
        lines = [line for line in self.last_lines if len(line) <= _MAX_QUOTED_CHARS]
        return next(filter(_COMPLAINT.match, lines), lines[-1] if lines else None)

    def begin(self) -> None:
        """Forgets the last lines, because a new process is starting."""
        self._last.clear()
        self._rejection = "expected"

    def feed(self, chunk: bytes) -> None:
        *lines, rest = (self._rest + chunk).split(b"\n")
        self._rest = rest[: _MAX_LINE_BYTES + 1]
        self._take(lines)

    def end(self) -> None:
        """Logs what is left once the stream has closed."""
        self.feed(b"\n")
        self._catch_up()

    def _take(self, lines: list[bytes]) -> None:
        if (now := anyio.current_time()) >= self._minute_ends:
            self._catch_up()
            self._minute_ends, self._allowance = now + 60, _LINES_PER_MINUTE
        lines = [line for line in lines if line.strip() and not self._is_of_rejection(line)]
        shown = lines[: self._allowance]
        self._allowance -= len(shown)
        self._unlogged += len(lines) - len(shown)
        self._last.extend(lines)
        for line in shown:
            self._log(self._text(line))

    def _is_of_rejection(self, line: bytes) -> bool:
        """Tells whether the next line is part of the process's first complaint about an unknown request."""
        if self._rejection == "expected" and _REJECTION.search(line):
            self._rejection = "under way"
        elif self._rejection == "under way" and not _MORE_OF_REJECTION.match(line):
            self._rejection = "over"
        return self._rejection == "under way"

    def _catch_up(self) -> None:
        """Logs the last of the lines that were held back, since those say why a server ended."""
        if self._unlogged > _LAST_LINES:
            self._log(f"({self._unlogged - _LAST_LINES} lines left out)")
        for line in self.last_lines[-self._unlogged :] if self._unlogged else ():
            self._log(line)
        self._unlogged = 0

    def _log(self, text: str) -> None:
        logger.warning("[%s] %s", self._name, text)

    def _text(self, line: bytes) -> str:
        if len(line) > _MAX_LINE_BYTES:
            return f"(a line of more than {_MAX_LINE_BYTES} bytes left out)"
        return self._hide(line.decode(errors="replace").rstrip())
