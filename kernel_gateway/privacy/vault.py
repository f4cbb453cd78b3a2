"""One session's tokens and the values that they stand for."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from kernel_gateway.config.pii import Pii, PiiKind
from kernel_gateway.errors import CallError
from kernel_gateway.privacy import addresses, emails, numbers
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.spans import Span, candidates

MAX_VALUES = 1_000_000
MAX_DEPTH = 100

_DETECTORS: dict[PiiKind, Callable[[bytes], Iterator[Span]]] = {
    "EMAIL": emails.find,
    "CREDIT_CARD": numbers.find_cards,
    "SSN": numbers.find_ssns,
    "IP_ADDRESS": addresses.find,
    "PHONE": numbers.find_phones,
}
TOKEN = re.compile(rf"\[(?:{'|'.join(_DETECTORS)})_[0-9]{{1,9}}\]")


class Vault:
    def __init__(self, settings: Pii, credentials: Credentials | None = None) -> None:
        self._kinds = [kind for kind in _DETECTORS if kind in settings.masked_kinds]
        self._keep = settings.keep
        self._tokens: dict[str, str] = {}
        self._values: dict[str, str] = {}
        self._counts = Counter[str]()
        self._foreign: set[str] = set()
        self._saved = (0, 0)

    def mask(self, text: str) -> str:
        data = text.encode(errors="replace")
        found = [(span, kind) for kind in self._kinds for span in _DETECTORS[kind](data)]
        found = [(span, kind) for span, kind in found if span.value not in self._keep]
        if not found:
            return text
        found.sort(key=lambda item: (item[0].start, -item[0].end))
        parts: list[bytes] = []
        done = 0
        for span, kind in found:
            if span.end > done:  # of two values that overlap, neither is left readable
                parts += data[done : span.start], self._token(kind, span.value).encode()
                done = span.end
        return b"".join([*parts, data[done:]]).decode()

    def values_in(self, code: str) -> dict[str, str]:
        return {token: self._values[token] for token in TOKEN.findall(code) if token in self._values}

    def restore_context(self, context: dict[str, Any]) -> Any:
        """The model wrote this, so every token that it was given is meant as one."""
        return _substitute(context, lambda match: self._values.get(match[0], match[0]), MAX_DEPTH)

    def restore_arguments(self, arguments: dict[str, Any], tool: str) -> Any:
        """Literals are real already. What is left was either built by the code, or is text from a tool."""
        return _substitute(arguments, self._restore_argument, MAX_DEPTH)

    def admit(self, result: bytes) -> bytes:
        """Token-shaped text from a tool is data: it must never turn into someone's address."""
        if self._kinds:
            for found in candidates(TOKEN.pattern, result):
                if len(self._foreign) < MAX_VALUES:
                    self._foreign.add(found.text)
        return result

    def admit_text(self, text: str) -> str:
        self.admit(text.encode(errors="replace"))
        return text

    def unsaved(self, *, learned: bool) -> bytes | None:
        """What has changed since the last call, as a chunk for `load`."""
        if (counts := (len(self._values), len(self._foreign))) == self._saved:
            return None
        issued, self._saved = list(self._values.items())[self._saved[0] :], counts
        return msgspec.msgpack.encode([issued, list(self._foreign)])

    def load(self, chunks: Iterable[bytes]) -> None:
        for chunk in chunks:
            issued, foreign = msgspec.msgpack.decode(chunk)
            self._foreign.update(foreign)
            for token, value in issued:
                self._tokens[value], self._values[token] = token, value
                kind, _, number = token[1:-1].rpartition("_")
                self._counts[kind] = int(number)
        self._saved = (len(self._values), len(self._foreign))

    def _restore_argument(self, match: re.Match[str]) -> str:
        token = match[0]
        if not self._kinds or token in self._foreign or len(self._foreign) == MAX_VALUES:
            return token
        if token not in self._values:
            raise CallError(f"{token} is not a token of this session. Use one from its output, or the real value.")
        return self._values[token]

    def _token(self, kind: str, value: str) -> str:
        if value not in self._tokens:
            if not value or len(self._tokens) == MAX_VALUES:
                return f"[{kind}]"
            while True:
                self._counts[kind] += 1
                if (token := f"[{kind}_{self._counts[kind]}]") not in self._foreign:
                    break
            self._tokens[value], self._values[token] = token, value
        return self._tokens[value]


def _substitute(data: Any, replace: Callable[[re.Match[str]], str], depth: int) -> Any:
    if isinstance(data, str):
        return TOKEN.sub(replace, data) if "[" in data else data
    if not isinstance(data, dict | list):
        return data
    if not depth:
        raise CallError(f"the data is nested more than {MAX_DEPTH} levels deep")
    if isinstance(data, list):
        return [_substitute(item, replace, depth - 1) for item in data]
    return {TOKEN.sub(replace, key): _substitute(value, replace, depth - 1) for key, value in data.items()}
