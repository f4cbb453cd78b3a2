"""What the model has yet to be told. It is kept in the journal, so hibernating loses none of it."""

from collections.abc import Callable

from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import State, Untold
from kernel_gateway.sessions.text import excerpt

_NOTE = "untold"
_MAX_KEPT = 20
_MAX_CHARS = 3000
_WORST_FIRST: tuple[State, ...] = ("lost", "restored", "kept")


class Mailbox:
    def __init__(self, journal: Journal, mask: Callable[[str], str]) -> None:
        self._journal = journal
        self._mask = mask
        self._untold = journal.note(_NOTE, Untold) or Untold()

    def add(self, notice: str, state: State = "kept") -> None:
        notices = tuple(dict.fromkeys([*self._untold.notices, notice]))[-_MAX_KEPT:]
        self._set(Untold(notices, min(state, self._untold.state, key=_WORST_FIRST.index)))

    def peek(self, more: list[str]) -> str:
        """Notices can quote a kernel, so they are masked and cut too."""
        text = "\n".join(filter(None, [*self._untold.notices, *more]))
        return text and excerpt(text, _MAX_CHARS, self._mask)

    def take(self, more: list[str]) -> tuple[str, State]:
        told = self.peek(more), self._untold.state
        if self._untold.notices:
            self._set(Untold())
        return told

    def _set(self, untold: Untold) -> None:
        self._untold = untold
        self._journal.set_note(_NOTE, untold)
