"""What the person has typed in this notebook since its kernel started. It is kept only in memory."""

import re
from collections import deque
from fnmatch import fnmatchcase
from typing import Any

_MAX_ENTRIES = 1000
_MAX_SENT_CHARS = 1_000_000
_READS_INPUTS = re.compile(r"\b(?:In|_i(?:h|i{0,2}|\d+))\b|(?:%|^)(?:hist|history|save|rerun|macro)\b", re.MULTILINE)


class InputHistory:
    """A notebook's cells by their numbers in it. `count` is the running one's, or 0 if it is not kept."""

    def __init__(self) -> None:
        self.count = 0
        self._entries: deque[tuple[int, str]] = deque(maxlen=_MAX_ENTRIES)

    def begin(self, count: int, code: str) -> None:
        self.count = count
        if count:
            self._entries.append((count, code))

    def for_code(self, code: str) -> dict[int, str]:
        """Returns the latest entries for the session's kernel, if the code looks as if it reads them."""
        sent, room = {}, _MAX_SENT_CHARS
        for count, entry in reversed(self._entries) if _READS_INPUTS.search(code) else ():
            if (room := room - len(entry)) < 0:
                break
            sent[count] = entry
        return sent

    def find(self, access_type: str, asked: dict[str, Any]) -> list[tuple[int, str]]:
        """Returns the entries that a `history_request` asks for."""
        entries = list(self._entries)
        if access_type == "range":
            start, stop = asked.get("start") or 0, asked.get("stop")
            entries = [(number, code) for number, code in entries if start <= number < (stop or number + 1)]
        elif access_type == "search":
            entries = [(number, code) for number, code in entries if fnmatchcase(code, asked.get("pattern") or "*")]
            if asked.get("unique"):
                entries = sorted({code: (number, code) for number, code in entries}.values())
        return entries[-(asked.get("n") or len(entries)) :]
