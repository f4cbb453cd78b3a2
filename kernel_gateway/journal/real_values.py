"""Turns the tokens in a text into their values, for a person. Nothing that this returns may reach a model.

It reads the journals, which have every token before it is shown. So it needs no gateway, and wakes no session.
Every function blocks.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field

from kernel_gateway.config.pii import KINDS
from kernel_gateway.errors import GatewayError
from kernel_gateway.journal.database import at_rest
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import SessionHeader
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.journal.store import SessionStore
from kernel_gateway.privacy import stored_form
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.tokens.pasted import Pasted, pasted_tokens
from kernel_gateway.privacy.tokens.table import PART, is_odd, kind_of

_MAX_NAMED = 20


@dataclass(frozen=True)
class Revealed:
    """A text with `count` tokens replaced. `notices` tell a person which tokens stay and why, and hold no value."""

    text: str
    count: int
    notices: tuple[str, ...]


@dataclass
class _Stored:
    """What one session has stored about a text's tokens."""

    header: SessionHeader
    values: dict[str, str | None] = field(default_factory=dict)
    reused: set[str] = field(default_factory=set)  # tokens from when each session's numbers started at 1
    data: set[str] = field(default_factory=set)  # respelled tokens that its data has as ordinary text
    kinds: set[str] = field(default_factory=set)


class PastedText:
    """A text, and what the stored sessions that it is looked up in say of its tokens."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._places = list(pasted_tokens(text))
        self._tokens = {it.token for it in self._places}
        self._respelled = {it.respelled for it in self._places}
        self._sessions: list[_Stored] = []
        self._unreadable = 0
        self._is_one_session = False

    @property
    def callers(self) -> list[str]:
        """The callers that have any of its tokens."""
        return sorted({it.header.caller for it in self._sessions if it.values})

    def look_in_session(self, folder: SessionFolder) -> None:
        self._is_one_session = True
        self._sessions += filter(None, [self._read(folder, None)] if self._places else [])

    def look_in_store(self, store: SessionStore, caller: str | None = None) -> None:
        """Looks in all of a caller's sessions, or everyone's. One that has expired counts as erased."""
        for folder in store.folders() if self._places else ():
            try:
                stored = self._read(folder, caller)
            except GatewayError:
                self._unreadable += bool(store.summary(folder))
                continue
            with suppress(GatewayError):
                if stored and (not stored.values or store.find(stored.header.handle)):
                    self._sessions.append(stored)

    def reveal(
        self, caller: str | None = None, credentials: Credentials | None = None, show: Callable[[str], str] = str
    ) -> Revealed:
        """Replaces each token that has one value by `show(value)`."""
        sessions = [it for it in self._sessions if caller in (None, it.header.caller)]
        meanings = defaultdict[str, set[str | None]](set)
        for session in sessions:
            for token, value in session.values.items():
                meanings[token].add(None if value and credentials and credentials.are_in(value) else value)
        data = set[str]().union(*(it.data for it in sessions))
        kinds = set(KINDS).union(*(it.kinds for it in sessions))
        parts, done, shown = list[str](), 0, dict[str, None]()
        unknown, withheld, ambiguous, like_data = (dict[str, None]() for _ in range(4))
        for it in self._places:
            values = meanings.get(it.token, ())
            if not values:
                unknown |= {it.token: None} if _seems_meant(it, kinds) else {}
            elif it.respelled in data:
                like_data[it.respelled] = None
            elif len(values) > 1:
                ambiguous[it.token] = None
            elif (value := next(iter(values))) is None:
                withheld[it.token] = None
            else:
                parts += self._text[done : it.start], show(value)
                done, shown[it.token] = it.end, None
        notices = [
            unknown and self._about_unknown(unknown),
            withheld and f"Credentials of the gateway are never shown: {_listed(withheld)}.",
            like_data and f"Left as written, because the data has that very text: {_listed(like_data)}.",
            ambiguous
            and f"Left as written, because each has several values: {_listed(ambiguous)}. Name the session that the "
            f"text is from: {_holders(sessions, ambiguous)}.",
            self._about_reused(sessions, shown),
        ]
        return Revealed("".join([*parts, self._text[done:]]), len(parts) // 2, tuple(str(it) for it in notices if it))

    def _about_unknown(self, tokens: Iterable[str]) -> str:
        if self._is_one_session:
            return f"Unknown in this session: {_listed(tokens)}."
        unread = f" {self._unreadable} of the stored sessions could not be read." if self._unreadable else ""
        return f"Unknown: {_listed(tokens)}. A token's value is erased with its session.{unread}"

    def _about_reused(self, sessions: list[_Stored], shown: Iterable[str]) -> str:
        """Warns of tokens that an erased session may have had too, with other values."""
        reused = set[str]().union(*(it.reused for it in sessions))
        if self._is_one_session or not (unsure := [token for token in shown if token in reused]):
            return ""
        return (
            f"Check {_listed(unsure)}: an earlier release numbered each session's tokens from 1, so these values are "
            f"right only for text from {_holders(sessions, unsure)}."
        )

    def _read(self, folder: SessionFolder, caller: str | None) -> _Stored | None:
        if (changed := at_rest(folder.path)) is not None:
            with suppress(GatewayError), closing(Journal(folder.path, unlocked=True)) as journal:
                stored = self._stored_in(journal, caller)
                if at_rest(folder.path) == changed:
                    return stored
        with folder.read() as journal:
            return self._stored_in(journal, caller)

    def _stored_in(self, journal: Journal, caller: str | None) -> _Stored | None:
        if (header := journal.header()) is None or caller not in (None, header.caller):
            return None
        stored = _Stored(header)
        for chunk in map(stored_form.tokens_in, journal.vault_chunks()):
            found = chunk.tokens.keys() & self._tokens
            stored.values |= {token: chunk.tokens[token] for token in found}
            stored.reused |= set() if chunk.unique else found
            stored.data |= self._respelled.intersection(chunk.foreign)
            stored.kinds.update(chunk.counts)
        return stored


def reveal(store: SessionStore, caller: str, text: str, credentials: Credentials | None = None) -> Revealed:
    """Replaces the tokens of all a caller's sessions."""
    pasted = PastedText(text)
    pasted.look_in_store(store, caller)
    return pasted.reveal(caller, credentials)


def reveal_in(folder: SessionFolder, text: str, credentials: Credentials | None = None) -> Revealed:
    """Replaces the tokens of one session."""
    pasted = PastedText(text)
    pasted.look_in_session(folder)
    return pasted.reveal(None, credentials)


def _seems_meant(pasted: Pasted, kinds: set[str]) -> bool:
    """Tells an unknown token from other text of its shape, such as `[ERROR_404]` or `[phone 2]`."""
    kind = kind_of(pasted.token).removesuffix(PART)
    return (kind in kinds or is_odd(kind)) and (not pasted.respelled or pasted.token[1:-1] in pasted.respelled)


def _holders(sessions: list[_Stored], tokens: Collection[str]) -> str:
    newest_first = sorted(sessions, key=lambda it: -it.header.created)
    return _listed(it.header.handle for it in newest_first if not it.values.keys().isdisjoint(tokens))


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:_MAX_NAMED]) + f" and {len(names) - _MAX_NAMED} more" * (len(names) > _MAX_NAMED)
