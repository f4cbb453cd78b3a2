"""Finds a session by the words in its title, its code and the tools that it has called."""

from collections.abc import Callable

from kernel_gateway.control.views import SessionView
from kernel_gateway.journal.notebook import Mask
from kernel_gateway.journal.session_folder import SessionFolder

_MAX_CELLS, _MAX_CHARS = 1000, 200_000
_CHARS_BEFORE, _LINE_CHARS = 12, 120


class SessionText:
    """The tools and the newest code of one session, as they were when this was made.

    Only masked text can match, or searching would be a way to guess a value. Masking is slow, so it is done only for a
    session whose real text matches.
    """

    def __init__(self, folder: SessionFolder) -> None:
        self._code: list[str] = []
        self._masked: str | None = None
        with folder.read() as journal:
            self._tools = journal.tools()
            cells, room = journal.code(journal.latest()[0] - _MAX_CELLS), _MAX_CHARS
        for code in reversed(cells):
            if len(code) <= room:
                self._code.append(code)
                room -= len(code)

    def find(self, query: str, view: SessionView, load_mask: Callable[[], Mask]) -> str | None:
        """Returns None unless the session has every word. Else returns a line with one that its title lacks, if any."""
        heading = f"{view.title} {view.name} {view.handle} {view.caller or ''}".lower()
        if not (words := [word for word in query.lower().split() if word not in heading]):
            return ""
        if not _has_all("\n".join([*self._tools, *self._code]), words):
            return None
        if self._masked is None:
            self._masked = "\n".join([*self._tools, *map(load_mask(), self._code)])
        if not _has_all(self._masked, words):
            return None
        line = next(line for line in self._masked.splitlines() if words[0] in line.lower()).strip()
        start = max(0, line.lower().find(words[0]) - _CHARS_BEFORE)
        return "…" * bool(start) + line[start : start + _LINE_CHARS]


def _has_all(text: str, words: list[str]) -> bool:
    return all(map(text.lower().__contains__, words))
