"""One session's masking: the values that it has seen, its tokens, and the conversion between tokens and values."""

import hashlib
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any, NoReturn, TypeVar

import anyio
import msgspec

from kernel_gateway.config.pii import Pii
from kernel_gateway.errors import CallError, SessionError
from kernel_gateway.privacy import stored_form, streams
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.detect import cut_values, echoes
from kernel_gateway.privacy.detect.detector import Detector
from kernel_gateway.privacy.json_pieces import PIECE_BYTES
from kernel_gateway.privacy.learn import quotes
from kernel_gateway.privacy.learn.backlog import Backlog
from kernel_gateway.privacy.learn.learner import Learner
from kernel_gateway.privacy.learn.prefilter import SHORT_KEY, clues_in
from kernel_gateway.privacy.learn.seen import SeenValues
from kernel_gateway.privacy.passwords import TypedPasswords
from kernel_gateway.privacy.prose import full_names
from kernel_gateway.privacy.records.walk import MAX_DEPTH
from kernel_gateway.privacy.sealing import Sealer
from kernel_gateway.privacy.text.asked import NOTHING, Asked, asked_by
from kernel_gateway.privacy.text.field_roles import POSTCODE, Fields
from kernel_gateway.privacy.text.scanned import ScannedText, Span
from kernel_gateway.privacy.tokens import advice, spelling
from kernel_gateway.privacy.tokens.holdings import Holdings
from kernel_gateway.privacy.tokens.replacing import TokensFor, hidden, replaced
from kernel_gateway.privacy.tokens.restoring import Restorer
from kernel_gateway.privacy.tokens.table import (
    MAX_TOKEN_CHARS,
    MAX_TOKENS,
    TEXT,
    TOKEN,
    UNCHECKED,
    LoneNumbers,
    Numbers,
    Tokens,
    kind_of,
)

__all__ = ["MAX_TOKEN_CHARS", "TOKEN", "Vault"]

_TOKEN_BYTES = re.compile(TOKEN.pattern.encode())
_ESCAPED_ASCII = re.compile(rb"\\u00[3-5]")
_CAPITALISED_STRING = re.compile(r"""["']([^\W\d_a-z][^"'\n]{1,80}+)["']""")
_FULL = "this session has seen too many personal values to mask more. Start a new session."
# Most tool calls' arguments. No value is as short as these numbers, save a postcode.
_ARE_COUNTS = re.compile(rf"\{{(?:(?!.(?:zip|plz)){SHORT_KEY}(?:\d{{1,4}}|true|false|null),?){{0,8}}\}}").fullmatch
_IMPERSONAL = {"IP_ADDRESS", TEXT, UNCHECKED}
_PART_TOKENS, _PART_BATCHES = 20_000, 30
_QUICK_BYTES, _MAX_CODE_CHARS = 2**21, 20_000
_INLINE_CHARS = 10_000  # a text that is full of people takes 5 ms for each thousand
_SHORT_CHARS, _MAX_SHORT_TEXTS, _MAX_TOOL_NAMES = 200, 256, 10_000

_Item = TypeVar("_Item")


class Vault:
    """One session's masking: it learns personal values, replaces them with tokens, and restores them.

    Any thread may call any method.
    """

    def __init__(
        self,
        settings: Pii,
        credentials: Credentials | None = None,
        numbers: Numbers | None = None,
        *,
        issues: bool = True,
    ) -> None:
        """Starts an empty vault.

        Without `issues`, for a copy that is never saved, a value that has no token is shown as its kind alone.
        """
        self._credentials = credentials = credentials or Credentials()
        self._passwords = TypedPasswords(credentials)
        self._new_passwords = deque[stored_form.PasswordDigest]()
        self.is_on = bool(settings.masked_kinds)
        self._is_sealed = settings.mode == "sealed"
        self._seen_values = SeenValues()
        self._tokens = Tokens(credentials, (numbers or LoneNumbers()) if issues else None)
        self._holdings = Holdings(self._tokens)
        self._restorer = Restorer(settings, self._tokens, self._holdings)
        self._asked = NOTHING  # by the latest cell
        self._explained: set[str] = set()
        self._detector = Detector(settings, credentials, self._seen_values)
        self.fields = self._detector.fields
        self._learner = Learner(settings, credentials, self._seen_values)
        self._backlog = Backlog(self._learner.read)
        self._is_custom = bool(settings.fields or settings.patterns)
        self._tool_names: set[str] = set()  # notices name them, which is no sign of anything personal
        self._untouched: dict[str, object] = {}  # short texts that can quote no result, and when that was found
        self._sealed_now, self._sealed_before = deque[bytes](), set[bytes]()

    @property
    def may_be_slow(self) -> bool:
        """Whether masking even a short text may have to learn from a large result first."""
        return self._backlog.is_large

    @property
    def can_learn(self) -> bool:
        return not self._learner.is_full

    @property
    def has_tokens(self) -> bool:
        return bool(self._tokens.values)

    @property
    def version(self) -> int:
        """A number that goes up whenever a value is learned."""
        return self._seen_values.version

    async def prepare(self, text: str | msgspec.Raw) -> None:
        """Does in a thread any slow learning that masking this text needs, which would hold up the event loop."""
        if self.may_be_slow and self._must_learn_for(decoded := _decoded(text)):
            await anyio.to_thread.run_sync(self._learn_for_text, decoded, abandon_on_cancel=True)

    async def run(self, work: Callable[[], _Item], chars: int) -> _Item:
        """Runs work that masks `chars` characters, in a thread if it may be slow. It is shielded from cancellation."""
        if chars > _INLINE_CHARS or self.may_be_slow:
            with anyio.CancelScope(shield=True):
                return await anyio.to_thread.run_sync(work)
        return work()

    async def admit_async(self, result: bytes) -> bytes:
        """Does as `admit` does, in a thread if that may be slow."""
        return (
            self.admit(result) if self._admits_quickly(result) else await anyio.to_thread.run_sync(self.admit, result)
        )

    def mask_output(self, text: str) -> str:
        """Masks data, such as what a kernel printed. Whatever only looks like a token gets a token of its own."""
        if not self.is_on:
            return text
        text = self._restorer.disarm_output(text)
        tokens_for = None
        if self._is_sealed:
            self._holdings.note_output(text)
            tokens_for = self._holdings.tokens_for
        return self._mask(text, self._asked, tokens_for, written=self._restorer.written_words)

    def mask(self, text: str) -> str:
        """Masks a text whose tokens are meant as tokens: code, a notice, or what has been masked before."""
        return self._mask(text, NOTHING)

    def mask_as_kinds(self, text: str) -> str:
        """Masks a text that is read outside the session: a value or token is shown as its kind, and none is issued."""
        masked = self._mask(text, NOTHING, lambda kind, values: [f"[{kind}]"] * len(values))
        return TOKEN.sub(lambda token: f"[{kind_of(token[0])}]", masked) if self.is_on else text

    def hide(self, masked: str, fields: Fields, find: Callable[[ScannedText], list[Span]]) -> str:
        """Puts tokens in the place of what `find` finds in a masked text, which is read with these fields."""
        scanned = ScannedText(masked, fields)
        return replaced(scanned, find(scanned), self._credentials, self._tokens.tokens_for)

    def is_personal(self, document: bytes) -> bool:
        """Tells whether some JSON has personal data, or tokens for it. An IP address alone is mostly a machine's."""
        text = document.decode(errors="replace")
        scanned = self._scanned(text)
        if self._backlog.results:
            self._learn_for(scanned, clues_in(scanned, self._tool_names))
        kinds = {span.kind for span in self._detector.find(scanned)}
        kinds.update(kind_of(token) for token in TOKEN.findall(text) if self.has_token(token))
        return bool(kinds - _IMPERSONAL) or self._learner.finds_any(document)

    def has_met_personal_data(self) -> bool:
        """Tells whether the session has seen any. A large result that has not been read yet counts as having some."""
        if not self.may_be_slow:
            self._backlog.learn_all()
        has_tokens = any(kind_of(token) not in _IMPERSONAL for token in list(self._tokens.values))
        return self.may_be_slow or bool(len(self._seen_values)) or has_tokens

    def cut_starts(self, output: str) -> set[str]:
        """Returns what the latest cell could have cut from the starts of values, in some of its output."""
        if not self._asked.starts:
            return set()
        scanned = ScannedText(output, self.fields, asked=self._asked)
        return {scanned.text[it.start : it.end] for it in cut_values.pieces_in(scanned) if it.side == "start"}

    def _mask(
        self,
        text: str,
        asked: Asked,
        tokens_for: TokensFor | None = None,
        *,
        is_result: bool = False,
        written: Mapping[str, str] | None = None,
    ) -> str:
        if not self.is_on or not text:
            return text
        if is_short := len(text) <= _SHORT_CHARS and asked is NOTHING and not written:
            now = self._seen_values.version, self._credentials.values
            if self._untouched.get(text) == now or (
                _ARE_COUNTS(text) and not self._is_custom and not self._credentials.show_in(text)
            ):
                return text
        scanned = ScannedText(text, self.fields, asked=asked)
        self._passwords.look_in(scanned.text)
        clues = clues_in(scanned, self._tool_names) if is_short or self._backlog.results else None
        if self._backlog.results:
            self._learn_for(scanned, clues)
            if asked is not NOTHING and self._backlog.results:
                self._learn_for_asked(scanned)
        spans = self._detector.find(scanned, self._remember)
        if written:
            spans += echoes.find(scanned, written)
        if is_result:
            spans += list(full_names.whole_values(scanned, spans))
        masked = replaced(scanned, spans, self._credentials, tokens_for or self._tokens.tokens_for)
        if is_short and masked is text and clues == set():
            if len(self._untouched) >= _MAX_SHORT_TEXTS:
                self._untouched.clear()
            self._untouched[text] = now
        return masked

    def settled(self, text: str, following: str = "") -> int:
        """Returns the length of the start of `text` that nothing written after it can make a part of a value.

        That start may itself end inside an earlier value, so ask again about it, with what is `following` it, until
        nothing more is held back.
        """
        if not self.is_on:
            return len(text)
        if self._backlog.results:
            self._backlog.learn_for(clues_in(self._scanned(text[-2 * streams.REACH :]), ()))
        self._passwords.look_in(text[-2 * streams.REACH :])
        return streams.settled_length(text, self._seen_values, self._credentials, following)

    def reveal(self, text: str) -> str:
        """Returns a kernel's output with real values, for a person. Only a sealed kernel's needs restoring."""
        return self.restore(text) if self._is_sealed else text

    def restore(self, text: str) -> str:
        """Returns the text that this was masked from."""
        return self._restorer.restore(text)

    def value_of(self, token: str) -> str | None:
        """Returns the value of one of this session's tokens, unless it is a credential of the gateway's."""
        return self._tokens.value_of(token)

    def has_token(self, token: str) -> bool:
        return token in self._tokens.values

    def begin_cell(self, code: str, context: dict[str, Any] | None = None) -> tuple[dict[str, str], dict[str, Any]]:
        """Returns what the kernel is to replace in the cell's string literals, and the cell's context as it gets it.

        Raises SessionError if either holds a token of another session.
        """
        try:
            variables = self._restorer.restore_context(context) if context else {}
        except CallError as error:
            raise SessionError(f"`context` was refused: {error}.") from None
        self._restorer.begin_cell(code, msgspec.json.encode(context).decode() if context else "")
        if self._is_sealed and self._tokens.values:
            self._restorer.note_spelled_out(self._tokens_spelled_out(code))
        self._asked = asked_by(code, self.fields) if self.is_on else NOTHING
        return self.values_in(code), variables

    def values_in(self, code: str) -> dict[str, str]:
        """Returns the values of the tokens in some code. A sealed kernel gets only those that it has printed."""
        return self._restorer.values_in(code)

    def end_cell(self, shown: str, *, by_person: bool = False) -> list[str]:
        """Returns notices about the tokens that the cell held, and for a model those that its output shows."""
        notices = self._restorer.take_notices()
        notices += self._holdings.end_cell(shown) if self._is_sealed else ()
        if self._tokens.values and "[" in shown and not by_person:
            notes = advice.about_shown(shown, self._explained, self._tokens.value_of, self._hidden)
            self._explained.update(notes)
            notices += notes.values()
        return notices

    def restore_arguments(self, arguments: dict[str, Any], tool: str) -> dict[str, Any]:
        """Returns the arguments that the tool is to get. Raises CallError for a token that cannot be restored."""
        if len(self._tool_names) < _MAX_TOOL_NAMES:
            self._tool_names.add(tool)
        return self._restorer.restore_arguments(arguments, tool)

    def refuse(self, reason: str) -> NoReturn:
        """Raises CallError with a reason that names tokens."""
        self._restorer.refuse(reason)

    def admit(self, result: bytes, *, teaches: bool = True) -> bytes:
        """Takes JSON from a tool, and returns what the kernel may have. Raises CallError if it may have nothing."""
        if not self.is_on:
            return result
        if b"\\" in result and _ESCAPED_ASCII.search(result):
            result = msgspec.json.encode(msgspec.json.decode(result))
        if self._is_sealed:
            return self._seal(result, teaches)
        if shaped := _TOKEN_BYTES.findall(result):
            self._tokens.add_foreign({token.decode() for token in shaped})
        if teaches and b'"' in result:
            if self._learner.is_full and self._learner.finds_any(result):
                raise CallError(f"The result was withheld: {_FULL}")
            self._backlog.add(result)
        return result

    def admit_text(self, text: str, *, teaches: bool = True) -> str:
        """Does as `admit` does, for plain text.

        Pass `teaches=False` for documentation: in `address: up to 100 lines` the field has a description, not a value.
        """
        if not self.is_on:
            return text
        admitted = self.admit(msgspec.json.encode(text.encode(errors="replace").decode()), teaches=teaches)
        return msgspec.json.decode(admitted, type=str) if self._is_sealed else text

    def hide_password(self, password: str) -> None:
        """Masks a typed password as one of the gateway's own credentials, from now on. Only a digest is stored."""
        self._new_passwords.extend(self._passwords.add(password))

    def learn(self, records: bytes) -> None:
        """Learns the personal values in some JSON that is no tool's result."""
        self._learner.remember(self._learner.values_of([records]))

    def unsaved(self, *, learned: bool, in_parts: bool = False) -> bytes | None:
        """Takes what has changed since the last call, as a chunk for `load`. `VaultChunk` describes the format.

        With `learned`, it is what admitting the recorded results again would teach. Without, it is everything else.
        With `in_parts`, it is only as much as is quick to store.
        """
        if learned:
            if self._backlog.results:
                self._backlog.learn_all()
            chunk, batches = None, self._learner.repeatable
        else:
            chunk, batches = self._tokens.unsaved(_PART_TOKENS if in_parts else MAX_TOKENS), self._learner.unrepeatable
        held = self._holdings.unsaved() if self._is_sealed and not learned else {}
        if chunk is None and not batches and not held and (learned or not (self._sealed_now or self._new_passwords)):
            return None
        chunk = chunk or stored_form.VaultChunk()
        chunk.add_batches(islice(_drain(batches), _PART_BATCHES if in_parts else None))
        chunk.held = held
        chunk.sealed = [] if learned else list(_drain(self._sealed_now))
        chunk.passwords = [] if learned else list(_drain(self._new_passwords))
        return stored_form.encode(chunk)

    def load(self, stored: Iterable[bytes]) -> None:
        for chunk in map(stored_form.decode, stored):
            self._tokens.load(chunk)
            self._seen_values.absorb(chunk.read_batches())
            self._holdings.load(chunk.held)
            self._sealed_before.update(chunk.sealed)
            self._passwords.load(chunk.passwords)

    def _must_learn_for(self, text: str) -> bool:
        if len(text) > _SHORT_CHARS:
            return True
        are_counts = _ARE_COUNTS(text) and not self._is_custom
        return not are_counts and self._backlog.is_large_for(clues_in(self._scanned(text), self._tool_names))

    def _learn_for_text(self, text: str) -> None:
        scanned = self._scanned(text)
        self._learn_for(scanned, clues_in(scanned, self._tool_names))

    def _admits_quickly(self, result: bytes) -> bool:
        if len(result) <= PIECE_BYTES:
            return True
        is_only_kept = not (self._is_sealed or self._learner.is_full) and self._backlog.has_room_for(result)
        return is_only_kept and len(result) <= _QUICK_BYTES and b"\\" not in result

    def _tokens_spelled_out(self, code: str) -> list[str]:
        """Returns the tokens whose values some code has as they are."""
        scanned = self._scanned(code[:_MAX_CODE_CHARS])
        values = dict.fromkeys(scanned.text[start:end] for start, end, _, _ in self._detector.find(scanned))
        values |= dict.fromkeys(_CAPITALISED_STRING.findall(scanned.text))  # a town, which is not masked by itself
        return list(filter(None, map(self._tokens.issued_for, values)))

    def _scanned(self, text: str) -> ScannedText:
        return ScannedText(text, self.fields)

    def _hidden(self, kind: str, value: str) -> str:
        return hidden(kind, value, self._tokens.tokens_for)

    def _learn_for(self, scanned: ScannedText, clues: set[str] | None) -> None:
        if self._backlog.is_large_for(clues) and (quoted := quotes.quotes_in(scanned)):
            self._backlog.learn_for(quoted, quotes.finder)
            clues = clues_in(quotes.without_masked(scanned, self._detector.find(scanned)), self._tool_names)
        self._backlog.learn_for(clues)

    def _learn_for_asked(self, scanned: ScannedText) -> None:
        """Learns from the results that could have what no clue leads to: a piece of a value, or a bare postcode."""
        if POSTCODE in scanned.asked.roles and scanned.digit_count:
            self._backlog.learn_all()
        elif scanned.asked.cuts:
            self._backlog.learn_for(cut_values.clues_in(scanned), cut_values.finder)

    def _remember(self, values: dict[str, list[str]]) -> None:
        new = {role: [value for value in found if value not in self._tokens] for role, found in values.items()}
        if any(new.values()):
            self._learner.remember(new)

    def _seal(self, result: bytes, teaches: bool) -> bytes:
        if self._sealed_before and _digest(result) in self._sealed_before:
            return result  # the journal's record of one that was sealed before a restart
        # The sealer is not kept: a vault that referred to itself would hold its values until a full garbage collection.
        mask = partial(self._mask, asked=NOTHING, is_result=True)
        sealer = Sealer(self.fields, self._learner, mask, self._tokens, self._restorer)
        try:
            sealed = sealer.seal(result, teaches)
        except RecursionError:
            raise CallError(f"The result was withheld: it is nested more than {MAX_DEPTH} levels deep.") from None
        if (self._tokens.is_full or self._learner.is_full) and sealed != result:
            raise CallError(f"The result was withheld: {_FULL}")
        if _TOKEN_BYTES.search(sealed):
            if b"1a[" in sealed or b"1A[" in sealed:
                sealed = spelling.for_sealed_kernel(sealed.decode()).encode()
            self._sealed_now.append(_digest(sealed))
        if teaches or _TOKEN_BYTES.search(sealed):
            self._holdings.note_result(sealed.decode())
        return sealed


def _decoded(text: str | msgspec.Raw) -> str:
    return text if isinstance(text, str) else str(text, errors="replace")


def _digest(result: bytes) -> bytes:
    return hashlib.blake2b(result, digest_size=8).digest()


def _drain(queue: deque[_Item]) -> Iterator[_Item]:
    """Yields and removes a queue's items until it is empty. Other threads may be adding to it."""
    while queue:
        yield queue.popleft()
