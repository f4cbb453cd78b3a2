"""What the model has yet to be told. It is kept in the journal, so hibernating loses none of it."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse
from typing import NamedTuple

from msgspec.structs import replace

from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import Arrival, State, Untold
from kernel_gateway.sessions.notices.notice import Notice, worst_state
from kernel_gateway.sessions.output.masked import excerpt

_NOTE = "untold"
_BY_PERSON = "untold cells"
_PUT = "untold files"
_RESET = "After that the session was reset, so those variables are gone."
_MAX_KEPT = 20
_MAX_CHARS = 3000


class Told(NamedTuple):
    """Notices as a reply has them, masked. `remarks` is what a person is shown of them."""

    text: str = ""
    remarks: str = ""
    state: State = "kept"
    names_session: bool = False

    def followed_by(self, masked: str, remark: str = "") -> "Told":
        """Returns these notices with one more, which needs no more masking."""
        return self._replace(text=_lines([self.text, masked]), remarks=_lines([self.remarks, remark]))


class PendingNotices:
    """Collects notices until the model's next reply takes them."""

    def __init__(self, journal: Journal, mask: Callable[[str], str]) -> None:
        self._journal = journal
        self._mask = mask
        self._untold = journal.note(_NOTE, Untold) or Untold()
        self._by_person: list[int] = journal.note(_BY_PERSON, list[int]) or []  # the first and the last
        self.put_files: list[Arrival] = journal.note(_PUT, list[Arrival]) or []  # their names are not yet masked
        self._news: deque[Notice] = deque(maxlen=_MAX_KEPT)  # since the last reply to anyone
        self._is_session_news = False

    def add(self, notice: Notice) -> None:
        self._news.append(notice)
        texts = list(dict.fromkeys([*self._untold.notices, notice.text]))
        if len(texts) > _MAX_KEPT:
            del texts[_MAX_KEPT // 2]  # the oldest say what became of the model's own last cells
        state = worst_state([notice.state, self._untold.state])
        known = self._untold.remarks | {notice.text: notice.remark}
        remarks = {text: known[text] for text in texts if known.get(text)}
        self._set(replace(self._untold, notices=tuple(texts), state=state, remarks=remarks))

    def add_restore(self, notice: Notice, language: str, *, is_whole: bool) -> None:
        """Adds a notice of restored variables, in place of a pending one of a restore that `is_whole`."""
        restores = dict(self._untold.restores)
        stale = restores.pop(language, None)
        self._drop_news(lambda it: it.text == stale)
        texts = tuple(text for text in self._untold.notices if text != stale)
        self._untold = replace(
            self._untold, notices=texts, restores=restores | ({language: notice.text} if is_whole else {})
        )
        self.add(notice)

    def name_session(self) -> None:
        """Has the next reply give the session's handle."""
        self._is_session_news = True
        self._set(replace(self._untold, names_session=True))

    def note_persons_cell(self, number: int) -> None:
        self._by_person = [*self._by_person[:1], number]
        self._journal.set_note(_BY_PERSON, self._by_person)

    def note_put(self, arrival: Arrival) -> None:
        self.put_files = [*self.put_files, arrival]
        self._journal.set_note(_PUT, self.put_files)

    def take_put_files(self) -> list[Arrival]:
        """Returns the files that a person has put in the workspace, for a reply to the model."""
        if taken := self.put_files:
            self.put_files = []
            self._journal.set_note(_PUT, [])
        return taken

    def note_reset(self) -> None:
        """Adds a notice of the reset, if one that the variables were restored is still pending.

        A person is told of neither.
        """
        self._drop_news(lambda it: it.state == "restored")
        if self._untold.state == "restored":
            texts = (*(it for it in self._untold.notices if it != _RESET), _RESET)
            self._set(
                replace(self._untold, notices=texts, state="kept", remarks=self._untold.remarks | {_RESET: _RESET})
            )

    def peek(self, more: Sequence[Notice]) -> Told:
        """Returns the pending notices and then `more`, and leaves them pending."""
        pending = (Notice(text, remark=self._untold.remarks.get(text, "")) for text in self._untold.notices)
        told = self.worded([Notice(_about_person(self._by_person)), *pending, *more])
        return told._replace(state=self._untold.state, names_session=self._untold.names_session)

    def take(self, more: Sequence[Notice]) -> Told:
        """Returns the pending notices and then `more`, for a reply to the model."""
        told = self.peek(more)
        self._forget_news()
        if self._untold.notices or self._untold.names_session:
            self._set(Untold())
        if self._by_person:
            self._by_person = []
            self._journal.set_note(_BY_PERSON, [])
        return told

    def worded(self, notices: Sequence[Notice]) -> Told:
        """Returns only these notices, masked and cut, since they can quote a kernel. The pending ones stay pending."""
        texts = _lines(it.text for it in notices), _lines(it.remark for it in notices)
        shown = {each: each and excerpt(each, _MAX_CHARS, self._mask) for each in dict.fromkeys(texts)}
        return Told(shown[texts[0]], shown[texts[1]])

    def tell_person(self, more: Sequence[Notice]) -> Told:
        """Returns the new notices for an operator's reply, and leaves them pending for the model."""
        every = [*map(Notice, dict.fromkeys(it.text for it in self._news)), *more]
        told = self.worded([it._replace(remark="" if it.is_routine else it.text) for it in every])
        told = told._replace(names_session=self._is_session_news)
        self._forget_news()
        return told

    def _drop_news(self, is_stale: Callable[[Notice], bool]) -> None:
        self._news = deque(filterfalse(is_stale, self._news), _MAX_KEPT)

    def _forget_news(self) -> None:
        self._news.clear()
        self._is_session_news = False

    def _set(self, untold: Untold) -> None:
        self._untold = untold
        self._journal.set_note(_NOTE, untold)


def _lines(texts: Iterable[str]) -> str:
    return "\n".join(filter(None, texts))


def _about_person(numbers: list[int]) -> str:
    if not numbers:
        return ""
    cells = f"cell {numbers[0]}" if len(numbers) == 1 else f"cells {numbers[0]} to {numbers[-1]}"
    return f"A person ran {cells} in this session, so variables and files may have changed. read_output has the output."
