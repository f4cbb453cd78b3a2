"""One session's masking: what it has seen, its tokens, and the ways between them and real values."""

import hashlib
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import msgspec

from kernel_gateway.config.pii import KINDS, Pii
from kernel_gateway.errors import CallError
from kernel_gateway.privacy import chunks, quotes, streams
from kernel_gateway.privacy.backlog import Backlog
from kernel_gateway.privacy.clues import SHORT_KEY, clues_in
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.detection import MAX_TOKEN_CHARS, TOKEN, Detector
from kernel_gateway.privacy.known import Known
from kernel_gateway.privacy.pieces import PIECE_BYTES
from kernel_gateway.privacy.records import MAX_DEPTH
from kernel_gateway.privacy.sealing import Sealer
from kernel_gateway.privacy.spans import Subject
from kernel_gateway.privacy.study import Study
from kernel_gateway.privacy.tokens import MAX_TOKENS, Tokens

__all__ = ["MAX_TOKEN_CHARS", "TOKEN", "Vault"]

# In sealed mode, stands for a tool's text that looks like one of the session's tokens.
_TEXT = "TEXT"
_TOKEN_BYTES = re.compile(TOKEN.pattern.encode())
_ESCAPED_ASCII = re.compile(rb"\\u00[3-5]")
_FULL = "this session has seen too many personal values to mask more. Start a new session."
# Most tool calls' arguments. No value is as short as these numbers, save a postcode.
_ARE_COUNTS = re.compile(rf"\{{(?:(?!.(?:zip|plz)){SHORT_KEY}(?:\d{{1,4}}|true|false|null),?){{0,8}}\}}").fullmatch
_PART_TOKENS, _PART_LESSONS = 20_000, 30
_QUICK_BYTES = 2**21
_DETACHED_FLOOR = 9_000_000
_SHORT_CHARS, _MAX_SHORT_TEXTS, _MAX_TOOL_NAMES = 200, 256, 10_000

_Item = TypeVar("_Item")


class Vault:
    """Any thread may call any method."""

    def __init__(self, settings: Pii, credentials: Credentials | None = None) -> None:
        self._credentials = credentials = credentials or Credentials()
        self._settings = settings
        self._is_on = bool(settings.masked_kinds)
        self._is_sealed = settings.mode == "sealed"
        self._kinds = {*KINDS, *settings.added_kinds, _TEXT}
        self._known = Known()
        self._tokens = Tokens(credentials)
        self._detector = Detector(settings, credentials, self._known)
        self._study = Study(settings, credentials, self._known)
        self._backlog = Backlog(self._study.read)
        self._is_custom = bool(settings.fields or settings.patterns)
        self._tool_names: set[str] = set()  # notices name them, which is no sign of anything personal
        self._untouched: dict[str, object] = {}  # short texts that can quote no result, and when that was found
        self._sealed_now, self._sealed_before = deque[bytes](), set[bytes]()

    @property
    def has_tokens(self) -> bool:
        return bool(self._tokens.values)

    @property
    def may_be_slow(self) -> bool:
        """Whether masking even a short text may have to learn from a large result first."""
        return self._backlog.is_large

    def must_learn_for(self, text: str) -> bool:
        """Whether `learn_for` could take long. An event loop asks first, and leaves that to a thread."""
        if not self.may_be_slow or len(text) > _SHORT_CHARS:
            return self.may_be_slow
        are_counts = _ARE_COUNTS(text) and not self._is_custom
        return not are_counts and self._backlog.is_large_for(clues_in(self._subject(text), self._tool_names))

    def admits_quickly(self, result: bytes) -> bool:
        """Whether an event loop may call `admit` itself."""
        if len(result) <= PIECE_BYTES:
            return True
        is_only_kept = not (self._is_sealed or self._study.is_full) and self._backlog.has_room_for(result)
        return is_only_kept and len(result) <= _QUICK_BYTES and b"\\" not in result

    def learn_for(self, text: str) -> None:
        """The slow part of masking this text."""
        subject = self._subject(text)
        self._learn_for(subject, clues_in(subject, self._tool_names))

    def mask(self, text: str) -> str:
        if not self._is_on or not text:
            return text
        if is_short := len(text) <= _SHORT_CHARS:
            now = self._known.version, self._credentials.values
            if self._untouched.get(text) == now or (
                _ARE_COUNTS(text) and not self._is_custom and not self._credentials.are_in(text)
            ):
                return text
        subject = self._subject(text)
        clues = clues_in(subject, self._tool_names) if is_short or self._backlog.results else None
        if self._backlog.results:
            self._learn_for(subject, clues)
        token_for: Callable[[str, str], str] = self._tokens.token_for
        if "[" in text and (shown := set(TOKEN.findall(text))):
            token_for = partial(self._tokens.token_for, avoided=shown)
        masked = self._detector.replace(subject, token_for, self._remember)
        if is_short and masked is text and clues == set():
            if len(self._untouched) >= _MAX_SHORT_TEXTS:
                self._untouched.clear()
            self._untouched[text] = now
        return masked

    def settled(self, text: str) -> int:
        """The length of the start of `text` that nothing written after it can make a part of a value.

        That start may itself end inside an earlier value, so ask again about it until nothing more is held back.
        """
        if not self._is_on:
            return len(text)
        if self._backlog.results:
            self._backlog.clear_for(clues_in(self._subject(text[-2 * streams.REACH :]), ()))
        return streams.settled_length(text, self._known, self._credentials)

    def reveal(self, text: str) -> str:
        """A sealed kernel's output as a person may see it. Any other kernel's has the real values already."""
        return TOKEN.sub(lambda match: self._tokens.value_of(match[0]) or match[0], text) if self._is_sealed else text

    def values_in(self, code: str) -> dict[str, str]:
        if tokens := dict.fromkeys(TOKEN.findall(code)):
            self._tokens.reserve(tokens)
        return {} if self._is_sealed else {token: value for token in tokens if (value := self._tokens.value_of(token))}

    def restore_context(self, context: dict[str, Any]) -> Any:
        """The model wrote this, so every token that it was given is meant as one."""
        return _substitute(context, lambda token: self.values_in(token).get(token, token))

    def detach(self) -> None:
        """For a copy that is never saved. Its new tokens get numbers that the session itself will not reach."""
        self._tokens.floor = _DETACHED_FLOOR

    def restore_arguments(self, arguments: dict[str, Any], tool: str) -> Any:
        """Outside sealed mode literals are real already: a token here was built by the code, or is a tool's text."""
        if len(self._tool_names) < _MAX_TOOL_NAMES:
            self._tool_names.add(tool)
        return _substitute(arguments, partial(self._restore_argument, tool))

    def admit(self, result: bytes, *, teaches: bool = True) -> bytes:
        """Takes JSON from a tool, and returns what the kernel may have. Raises CallError if it may have nothing."""
        if not self._is_on:
            return result
        if b"\\" in result and _ESCAPED_ASCII.search(result):
            result = msgspec.json.encode(msgspec.json.decode(result))
        if self._is_sealed:
            return self._seal(result, teaches)
        if shaped := _TOKEN_BYTES.findall(result):
            self._tokens.add_foreign({token.decode() for token in shaped})
        if teaches and b'"' in result:
            if self._study.is_full and self._study.finds_any(result):
                raise CallError(f"The result was withheld: {_FULL}")
            self._backlog.add(result)
        return result

    def admit_text(self, text: str, *, teaches: bool = True) -> str:
        """Documentation teaches nothing: in `address: up to 100 lines` the field has a description, not a value."""
        if not self._is_on:
            return text
        admitted = self.admit(msgspec.json.encode(text.encode(errors="replace").decode()), teaches=teaches)
        return msgspec.json.decode(admitted, type=str) if self._is_sealed else text

    def unsaved(self, *, learned: bool, in_parts: bool = False) -> bytes | None:
        """What has changed since the last call, as a chunk for `load`. `chunks.Chunk` describes the format.

        With `learned`, it is what admitting the recorded results again would teach. Without, it is everything else.
        With `in_parts`, it is only as much as is quick to store.
        """
        if learned:
            if self._backlog.results:
                self._backlog.clear()
            chunk, lessons = None, self._study.repeatable
        else:
            chunk, lessons = self._tokens.unsaved(_PART_TOKENS if in_parts else MAX_TOKENS), self._study.unrepeatable
        if chunk is None and not lessons and (learned or not self._sealed_now):
            return None
        chunk = chunk or chunks.Chunk()
        chunk.add_lessons(islice(_drain(lessons), _PART_LESSONS if in_parts else None))
        chunk.sealed = [] if learned else list(_drain(self._sealed_now))
        return chunks.encode(chunk)

    def load(self, stored: Iterable[bytes]) -> None:
        for chunk in map(chunks.decode, stored):
            self._tokens.load(chunk)
            self._known.absorb(chunk.read_lessons())
            self._sealed_before.update(chunk.sealed)

    def _subject(self, text: str) -> Subject:
        return Subject(text, self._detector.fields)

    def _learn_for(self, subject: Subject, clues: set[str] | None) -> None:
        if self._backlog.is_large_for(clues) and (quoted := quotes.quotes_in(subject)):
            self._backlog.clear_for(quoted, quotes.finder)
            clues = clues_in(quotes.without_masked(subject, self._detector.find(subject)), self._tool_names)
        self._backlog.clear_for(clues)

    def _remember(self, values: dict[str, list[str]]) -> None:
        new = {kind: [value for value in found if value not in self._tokens] for kind, found in values.items()}
        if any(new.values()):
            self._study.remember(new)

    def _seal(self, result: bytes, teaches: bool) -> bytes:
        if self._sealed_before and _digest(result) in self._sealed_before:
            return result  # the journal's record of one that was sealed before a restart
        # Not kept, since a vault that referred to itself would hold its values until a full garbage collection.
        sealer = Sealer(self._detector.fields, self._study, self.mask, self._tokens)
        try:
            sealed = sealer.seal(_TOKEN_BYTES.sub(self._disarm, result), teaches)
        except RecursionError:
            raise CallError(f"The result was withheld: it is nested more than {MAX_DEPTH} levels deep.") from None
        if (self._tokens.is_full or self._study.is_full) and sealed != result:
            raise CallError(f"The result was withheld: {_FULL}")
        if _TOKEN_BYTES.search(sealed):
            self._sealed_now.append(_digest(sealed))
        return sealed

    def _disarm(self, match: re.Match[bytes]) -> bytes:
        """A tool may hand back a token that it was given. Any other must never turn into someone's address."""
        token = match[0].decode()
        if token not in self._tokens.values:
            self._tokens.add_foreign({token})
        elif token not in self._tokens.lent:
            return self._tokens.token_for(_TEXT, token).encode()
        return match[0]

    def _restore_argument(self, tool: str, token: str) -> str:
        tokens, kind = self._tokens, token[1:].rpartition("_")[0]
        if token in tokens.foreign or len(tokens.foreign) >= MAX_TOKENS:
            return token
        if token not in tokens.values:
            if self._is_on and kind in self._kinds and kind != _TEXT:
                raise CallError(f"{token} is not a token of this session. Use one from its output, or the real value.")
            return token
        if kind != _TEXT and not self._settings.reveals_to(tool):
            tokens.lend(token)
            return token
        if (value := tokens.value_of(token)) is None:
            raise CallError(f"{token} stands for one of the gateway's own credentials, which are never passed on.")
        return value


def _digest(result: bytes) -> bytes:
    return hashlib.blake2b(result, digest_size=8).digest()


def _drain(queue: deque[_Item]) -> Iterator[_Item]:
    """Other threads may be adding to it."""
    while queue:
        yield queue.popleft()


def _substitute(data: Any, replace: Callable[[str], str], depth: int = MAX_DEPTH) -> Any:
    if isinstance(data, str):
        return TOKEN.sub(lambda match: replace(match[0]), data) if "[" in data else data
    if not isinstance(data, dict | list):
        return data
    if not depth:
        raise CallError(f"the data is nested more than {MAX_DEPTH} levels deep")
    if isinstance(data, list):
        return [_substitute(item, replace, depth - 1) for item in data]
    return {_substitute(key, replace): _substitute(value, replace, depth - 1) for key, value in data.items()}
