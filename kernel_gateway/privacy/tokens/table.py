"""A session's tokens, and the values that they stand for."""

import re
import threading
from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse
from typing import Protocol

from kernel_gateway.config.pii import KIND_PATTERN
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.stored_form import VaultChunk

PART = "_PART"  # ends the kind of a token that stands for only a part of a value
TEXT = "TEXT"  # the kind for data that looks like a token
NUMBER = "NUMBER"  # in sealed mode, the kind for a personal number in JSON text
UNCHECKED = "UNCHECKED"  # the kind for a word that could not be looked for in the session's data
TOKEN = re.compile(rf"\[{KIND_PATTERN}(?:{PART})?_[0-9]{{1,15}}\]")
MAX_TOKEN_CHARS = 55
MAX_TOKENS = 2_000_000


class Numbers(Protocol):
    """The source of token numbers, which gives out none twice."""

    def take(self, kind: str, count: int, above: int) -> range:
        """Returns `count` unused numbers that are greater than `above`."""

    def highest(self, kind: str) -> int:
        """Returns the last number that was taken, by any session, or 0."""


class LoneNumbers:
    """Numbers for a vault that shares them with no other."""

    def __init__(self) -> None:
        self._highest = Counter[str]()

    def take(self, kind: str, count: int, above: int) -> range:
        last = self._highest[kind] = max(self._highest[kind], above) + count
        return range(last - count + 1, last + 1)

    def highest(self, kind: str) -> int:
        return self._highest[kind]


def kind_of(token: str) -> str:
    return token[1 : token.rindex("_")]


class Tokens:
    """The table of one session's tokens, which issues new ones and looks them up in both directions."""

    def __init__(self, credentials: Credentials, numbers: Numbers | None) -> None:
        """Starts an empty table. Without `numbers`, no token is issued: a new value is shown as its kind alone."""
        self._credentials = credentials
        self._numbers = numbers
        self._tokens: dict[str, str] = {}  # by value; a value has one token, whatever kind it is next taken for
        self._by_kind: dict[str, dict[str, str]] = {}  # the same, for the kinds that are no whole personal value
        self.values: dict[str, str | None] = {}  # None for a credential that an earlier gateway had
        self.foreign: set[str] = set()  # text that looks like a token, and is known to be data
        self.reserved: set[str] = set()  # text that looks like a token, and that the model made up
        self.lent: set[str] = set()  # tokens that tools were given in place of their values
        self._counts = Counter[str]()
        self._unsaved: VaultChunk | None = None
        self._lock = threading.Lock()

    def __contains__(self, value: str) -> bool:
        return value in self._tokens

    @property
    def is_full(self) -> bool:
        return len(self.values) >= MAX_TOKENS

    def issued_for(self, value: str) -> str | None:
        return self._tokens.get(value)

    def token_for(self, kind: str, value: str) -> str:
        return self.tokens_for(kind, [value])[0]

    def tokens_for(self, kind: str, values: list[str]) -> list[str]:
        """Returns each value's token, and issues those that are new. No value may be there twice."""
        issued = self._table(kind)
        with self._lock:
            new = list(filterfalse(issued.__contains__, values))[: max(0, MAX_TOKENS - len(self.values))]
            if new and self._numbers:
                tokens = self._new_tokens(self._numbers, kind, len(new))
                self.values.update(meanings := dict(zip(tokens, new, strict=True)))
                self._changes().tokens.update(meanings)
                issued.update(zip(new, tokens, strict=True))
                if len(new) == len(values):
                    return tokens
        return [issued.get(value) or f"[{kind}]" for value in values]

    def value_of(self, token: str) -> str | None:
        """Returns a token's value, unless it is a credential: no cell was meant to have that, nor another server."""
        value = self.values.get(token)
        return None if value is None or self._credentials.are_in(value) else value

    def was_issued(self, kind: str, number: int) -> bool:
        """Tells whether this session or another of its caller's has used that number."""
        return 0 < number <= max(self._counts[kind], self._numbers.highest(kind) if self._numbers else 0)

    def add_foreign(self, texts: Iterable[str]) -> None:
        with self._lock:
            if new := list(set(texts) - self.foreign)[: max(0, MAX_TOKENS - len(self.foreign))]:
                self.foreign.update(new)
                self._changes().foreign += new

    def reserve(self, texts: Iterable[str]) -> None:
        """Notes token-shaped text that the model made up. This session never issues such a token."""
        with self._lock:
            if new := list(set(texts) - self.reserved)[: max(0, MAX_TOKENS - len(self.reserved))]:
                self.reserved.update(new)
                self._changes().reserved += new

    def lend(self, token: str) -> None:
        """Notes that a tool was given this token in place of its value, and so may hand it back."""
        if token not in self.lent:
            with self._lock:
                self.lent.add(token)
                self._changes().lent.append(token)

    def unsaved(self, most: int = MAX_TOKENS) -> VaultChunk | None:
        """Takes the changes since the last call, with at most `most` tokens. A credential's value is left out."""
        if self._unsaved is None:
            return None
        with self._lock:
            if len(tokens := self._changes().tokens) > most:
                chunk = VaultChunk(tokens=dict(tokens.popitem() for _ in range(most)))
            else:
                chunk, self._unsaved = self._changes(), None
            chunk.counts, chunk.unique = dict(self._counts), bool(chunk.tokens)
        if self._credentials.are_in("\0".join(filter(None, chunk.tokens.values()))):
            chunk.tokens = {token: self.value_of(token) for token in chunk.tokens}
        return chunk

    def load(self, chunk: VaultChunk) -> None:
        self.values.update(chunk.tokens)
        has_odd_kinds = any(map(is_odd, chunk.counts))
        for token, value in chunk.tokens.items():
            if value:
                (self._table(kind_of(token)) if has_odd_kinds else self._tokens)[value] = token
        self.foreign.update(chunk.foreign)
        self.reserved.update(chunk.reserved)
        self.lent.update(chunk.lent)
        self._counts |= Counter(chunk.counts)

    def _new_tokens(self, numbers: Numbers, kind: str, count: int) -> list[str]:
        tokens: list[str] = []
        while len(tokens) < count:
            taken = numbers.take(kind, count - len(tokens), self._counts[kind])
            self._counts[kind] = taken[-1]
            unreserved = filterfalse(self.reserved.__contains__, map(f"[{kind}_%d]".__mod__, taken))
            tokens += filterfalse(self.foreign.__contains__, unreserved)
        return tokens

    def _table(self, kind: str) -> dict[str, str]:
        return self._by_kind.setdefault(kind, {}) if is_odd(kind) else self._tokens

    def _changes(self) -> VaultChunk:
        if self._unsaved is None:
            self._unsaved = VaultChunk()
        return self._unsaved


def is_odd(kind: str) -> bool:
    """Tells whether a token of this kind stands for something other than a whole personal value."""
    return kind in (TEXT, NUMBER, UNCHECKED) or kind.endswith(PART)
