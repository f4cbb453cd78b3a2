"""A session's tokens, and the values that they stand for."""

import threading
from collections import Counter
from collections.abc import Container, Iterable
from itertools import count, filterfalse, islice

from kernel_gateway.privacy.chunks import Chunk
from kernel_gateway.privacy.credentials import Credentials

MAX_TOKENS = 2_000_000


class Tokens:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._tokens: dict[str, str] = {}
        self.values: dict[str, str | None] = {}  # None for a credential that an earlier gateway had
        self.foreign: set[str] = set()  # token-shaped text that tools sent
        self.lent: set[str] = set()  # tokens that tools were given in place of their values
        self.floor = 0  # new numbers are above it
        self._skipped: set[str] = set()  # the foreign and the reserved
        self._counts = Counter[str]()
        self._unsaved: Chunk | None = None
        self._lock = threading.Lock()

    def __contains__(self, value: str) -> bool:
        return value in self._tokens

    @property
    def is_full(self) -> bool:
        return len(self.values) >= MAX_TOKENS

    def token_for(self, kind: str, value: str, avoided: Container[str] = ()) -> str:
        if issued := self._tokens.get(value):
            return issued
        if not value or self.is_full:
            return f"[{kind}]"
        with self._lock:
            if value not in self._tokens:
                number = max(self._counts[kind], self.floor) + 1
                while (token := f"[{kind}_{number}]") in self._skipped or token in avoided:
                    number += 1
                self._counts[kind] = number
                self.values[token] = self._changes().tokens[token] = value
                self._tokens[value] = token
        return self._tokens[value]

    def tokens_for(self, kind: str, values: list[str]) -> list[str]:
        """For a whole column, with the loops in C. No value is empty, or there twice."""
        with self._lock:
            if new := list(filterfalse(self._tokens.__contains__, values))[: max(0, MAX_TOKENS - len(self.values))]:
                numbered = map(f"[{kind}_%d]".__mod__, count(max(self._counts[kind], self.floor) + 1))
                tokens = list(islice(filterfalse(self._skipped.__contains__, numbered), len(new)))
                self._counts[kind] = int(tokens[-1][len(kind) + 2 : -1])
                self.values.update(issued := dict(zip(tokens, new, strict=True)))
                self._changes().tokens.update(issued)
                self._tokens.update(zip(new, tokens, strict=True))
                if len(new) == len(values):
                    return tokens
        return [self.token_for(kind, value) for value in values]

    def value_of(self, token: str) -> str | None:
        """A credential is never given back: no cell was meant to have it, nor any server but its own."""
        value = self.values.get(token)
        return None if value is None or self._credentials.are_in(value) else value

    def add_foreign(self, tokens: set[str]) -> None:
        with self._lock:
            if new := list(tokens - self.foreign)[: MAX_TOKENS - len(self.foreign)]:
                self.foreign.update(new)
                self._skipped.update(new)
                self._changes().foreign += new

    def reserve(self, tokens: Iterable[str]) -> None:
        """Those not issued here may be another session's, so they must never come to mean someone else."""
        with self._lock:
            new = [token for token in tokens if token not in self.values and token not in self._skipped]
            if new := new[: max(0, 2 * MAX_TOKENS - len(self._skipped))]:
                self._skipped.update(new)
                self._changes().reserved += new

    def lend(self, token: str) -> None:
        if token not in self.lent:
            with self._lock:
                self.lent.add(token)
                self._changes().lent.append(token)

    def unsaved(self, most: int = MAX_TOKENS) -> Chunk | None:
        if self._unsaved is None:
            return None
        with self._lock:
            if len(tokens := self._changes().tokens) > most:
                chunk = Chunk(tokens=dict(tokens.popitem() for _ in range(most)))
            else:
                chunk, self._unsaved = self._changes(), None
            chunk.counts = dict(self._counts)
        if self._credentials.are_in("\0".join(filter(None, chunk.tokens.values()))):
            chunk.tokens = {token: self.value_of(token) for token in chunk.tokens}
        return chunk

    def load(self, chunk: Chunk) -> None:
        self.values.update(chunk.tokens)
        self._tokens.update((value, token) for token, value in chunk.tokens.items() if value)  # lets other threads in
        self.foreign.update(chunk.foreign)
        self._skipped.update(chunk.foreign, chunk.reserved)
        self.lent.update(chunk.lent)
        self._counts |= Counter(chunk.counts)

    def _changes(self) -> Chunk:
        if self._unsaved is None:
            self._unsaved = Chunk()
        return self._unsaved
