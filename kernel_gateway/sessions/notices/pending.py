"""What the model has yet to be told. It is kept in the journal, so hibernating loses none of it."""

from collections import deque
from collections.abc import Callable

from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import State, Untold
from kernel_gateway.sessions.output.masked import excerpt

_NOTE = "untold"
_BY_PERSON = "untold cells"
_RESET = "After that the session was reset, so those variables are gone."
_MAX_KEPT = 20
_MAX_CHARS = 3000
_WORST_FIRST: tuple[State, ...] = ("lost", "restored", "kept")


class PendingNotices:
    def __init__(self, journal: Journal, mask: Callable[[str], str]) -> None:
        self._journal = journal
        self._mask = mask
        self._untold = journal.note(_NOTE, Untold) or Untold()
        self._by_person: list[int] = journal.note(_BY_PERSON, list[int]) or []  # the first and the last
        self._news: deque[str] = deque(maxlen=_MAX_KEPT)  # since the last reply to anyone

    def add_persons_cell(self, number: int) -> None:
        self._by_person = [*self._by_person[:1], number]
        self._journal.set_note(_BY_PERSON, self._by_person)

    def add(self, notice: str, state: State = "kept") -> None:
        self._news.append(notice)
        notices = list(dict.fromkeys([*self._untold.notices, notice]))
        if len(notices) > _MAX_KEPT:
            del notices[_MAX_KEPT // 2]  # the oldest say what became of the model's own last cells
        self._set(Untold(tuple(notices), min(state, self._untold.state, key=_WORST_FIRST.index)))

    def introduce(self, handle: str) -> None:
        """A fork can have its source's introduction, if that was never told."""
        for notice in self._untold.notices:
            if notice.startswith("Session s_"):
                self.withdraw(notice)
        self.add(f"Session {handle}")

    def note_reset(self) -> None:
        """Or the next reply would say only that the variables were restored."""
        if self._untold.state == "restored":
            self._news.append(_RESET)
            self._set(Untold((*(it for it in self._untold.notices if it != _RESET), _RESET)))

    def withdraw(self, notice: str) -> None:
        if notice in self._untold.notices:
            rest = tuple(other for other in self._untold.notices if other != notice)
            self._set(Untold(rest, self._untold.state if rest else "kept"))

    def peek(self, more: list[str]) -> str:
        return self._word([_about_person(self._by_person), *self._untold.notices, *more])

    def tell_person(self, more: list[str]) -> str:
        """The model has yet to be told all the same."""
        told = self._word([*dict.fromkeys(self._news), *more])
        self._news.clear()
        return told

    def take(self, more: list[str]) -> tuple[str, State]:
        told = self.peek(more), self._untold.state
        self._news.clear()
        if self._untold.notices:
            self._set(Untold())
        if self._by_person:
            self._by_person = []
            self._journal.set_note(_BY_PERSON, [])
        return told

    def _word(self, notices: list[str]) -> str:
        """Notices can quote a kernel, so they are masked and cut too."""
        text = "\n".join(filter(None, notices))
        return text and excerpt(text, _MAX_CHARS, self._mask)

    def _set(self, untold: Untold) -> None:
        self._untold = untold
        self._journal.set_note(_NOTE, untold)


def _about_person(numbers: list[int]) -> str:
    if not numbers:
        return ""
    cells = f"cell {numbers[0]}" if len(numbers) == 1 else f"cells {numbers[0]} to {numbers[-1]}"
    return f"A person ran {cells} in this session, so variables and files may have changed. read_output has the output."
