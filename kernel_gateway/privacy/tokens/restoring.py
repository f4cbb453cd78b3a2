"""Tells tokens from text that looks like them, and turns the tokens that the model wrote into their values.

Outside sealed mode, the kernel restores the tokens in a cell's string literals. So whatever still looks like a token in
a tool's arguments is data, a mistake, or a token that the code built. The gateway tells these apart by what it has
seen in code and in data, and stops a call where it cannot.
"""

import re
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import filterfalse
from typing import Any, NoReturn

from kernel_gateway.config.pii import KINDS, Pii
from kernel_gateway.errors import CallError, ForeignTokenError
from kernel_gateway.privacy.records.walk import MAX_DEPTH
from kernel_gateway.privacy.tokens import advice
from kernel_gateway.privacy.tokens.holdings import Holdings
from kernel_gateway.privacy.tokens.lookalikes import Lookalike, lookalikes_of
from kernel_gateway.privacy.tokens.spelling import (
    ESCAPED_TOKEN,
    MARK,
    MARKED_TOKEN,
    MARKS,
    for_sealed_kernel,
    from_sealed_kernel,
    spelled,
)
from kernel_gateway.privacy.tokens.table import NUMBER, PART, TEXT, TOKEN, Tokens, kind_of

_BUILDS = "[_"  # is among the reserved once any cell has built a token
_MAX_NOTICES, _MAX_REFUSALS = 6, 20
# Where a kernel quotes a cell's source: in a traceback or a warning, and when it refuses a command line.
_QUOTED_CODE = r"""(?:File "<cell \d+>", line \d+.*|^<cell \d+>:\d+: .*|<cell-\d+>:\d+\)?)\n .*|InputRejected: .*"""
_MARKS_AND_TOKEN = re.compile(f"(?:{MARK}){{0,100}}({TOKEN.pattern})")
_QUOTED_NUMBER = re.compile(rf'"(\[{NUMBER}_\d+\])"')


@dataclass
class _Cell:
    """What the running cell's code and context hold."""

    written: set[str] = field(default_factory=set)  # tokens, and the keys of lookalikes
    texts: set[str] = field(default_factory=set)  # what its TEXT tokens stand for
    parts: dict[str, str] = field(default_factory=dict)  # from the value of a PART token to the token
    words: dict[str, str] = field(default_factory=dict)  # from the value of a NAME or ADDRESS token to its kind
    builds: bool = False
    notices: dict[str, None] = field(default_factory=dict)


class Restorer:
    """Turns one session's tokens back into values, and deals with text that only looks like a token."""

    def __init__(self, settings: Pii, tokens: Tokens, holdings: Holdings) -> None:
        self._settings = settings
        self._holdings = holdings
        self._tokens = tokens
        self._is_on = bool(settings.masked_kinds)
        self._is_sealed = settings.mode == "sealed"
        self._lookalikes = lookalikes_of(frozenset(KINDS) | settings.added_kinds)
        self._cell = _Cell()
        self._refusals = deque[str](maxlen=_MAX_REFUSALS)

    def begin_cell(self, code: str, context: str) -> None:
        """Notes the tokens and lookalikes in a cell's code and context.

        Raises ForeignTokenError if one is a token of another session.
        """
        tokens, cell, text = self._tokens, _Cell(), f"{code}\n{context}"
        written = list(filter(self._is_token, dict.fromkeys(TOKEN.findall(text)))) if self._is_on else []
        unknown = [token for token in written if token not in tokens.values]
        if others := [token for token in unknown if self._is_another_sessions(token)]:
            raise ForeignTokenError(advice.from_another_session(others), advice.USE_ITS_SESSION)
        self._cell = cell
        if not self._is_on:
            return
        if self._is_sealed:
            self._holdings.begin_cell(code, context)
        tokens.reserve(unknown)
        cell.written.update(written)
        for token in written:
            self._read_token(token)
        mangled = [it for it in self._lookalikes.find(text) if it.key not in tokens.foreign and self._resembles(it)]
        tokens.reserve(it.key for it in mangled)
        cell.written.update(it.key for it in mangled)
        for it in mangled:
            self._tell(advice.mangled(it))
        if not self._is_sealed and tokens.values and (start := self._lookalikes.built_in(code)):
            cell.builds = True
            tokens.reserve([_BUILDS])
            self._tell(advice.built(start))
        if (written and not self._is_sealed) or any(map(self._in_kernel, written)):
            for notice in advice.about_uses(code, self._in_kernel):
                self._tell(notice)

    def note_spelled_out(self, tokens: list[str]) -> None:
        """Warns that a sealed cell has the values of these tokens, which no data in its kernel has."""
        for token in filterfalse(self._in_kernel, tokens):
            self._tell(advice.held_as_token(token))

    @property
    def written_words(self) -> Mapping[str, str]:
        """The names and the parts of addresses that the latest cell wrote as tokens, with their kinds."""
        return self._cell.words

    def take_notices(self) -> list[str]:
        notices, self._cell.notices = list(self._cell.notices), {}
        return notices

    def values_in(self, code: str) -> dict[str, str]:
        """Returns what the kernel is to replace in the cell's string literals."""
        values: dict[str, str] = {}
        for mark, token in dict.fromkeys(MARKED_TOKEN.findall(code)) if TOKEN.search(code) else ():
            if value := self._in_kernel(token):
                # The literal's own escapes decide which mark it will hold.
                values |= {each + token: spelled(each, value) for each in ("", *(MARKS if mark else ()))}
            elif self._is_sealed and mark:
                values |= {each + token: for_sealed_kernel(each.lstrip("\x1a") + token) for each in MARKS}
        return values

    def restore(self, text: str) -> str:
        """Returns the text with every token of this session as its value."""
        return _replace(self._with_marks(text), self._tokens.value_of)

    def restore_context(self, context: dict[str, Any]) -> Any:
        return _map_strings(context, self._for_sealed_kernel if self._is_sealed else self.restore)

    def restore_arguments(self, arguments: dict[str, Any], tool: str) -> dict[str, Any]:
        """Returns a tool's arguments with their tokens restored.

        Raises CallError for a token that could only reach the tool as text that nobody meant.
        """
        restore = partial(self._restore_string, tool)
        return {
            restore(name) if TOKEN.search(self._with_marks(name)) else name: _map_strings(value, restore, MAX_DEPTH - 1)
            for name, value in arguments.items()
        }

    def disarm_output(self, text: str) -> str:
        """Replaces whatever in a kernel's output the model would take for a token, or could not write back."""
        if "[" not in text and "_" not in text:
            return text
        if not TOKEN.search(text := self._with_marks(text)) and not any(self._lookalikes.find(text)):
            return text
        own_words = "|".join([_QUOTED_CODE, *map(re.escape, filter(text.__contains__, list(self._refusals)))])
        parts = re.split(f"({own_words})", text, flags=re.MULTILINE)
        is_token = self._tokens.values.__contains__ if self._is_sealed else _never
        parts[::2] = [self._disarm_lookalikes(self._disarm(part, is_token)) for part in parts[::2]]
        return "".join(parts)

    def disarm_result(self, text: str) -> str:
        """Replaces the token-shaped text in a sealed result. A tool may hand back only a token that it was given."""
        text = ESCAPED_TOKEN.sub(lambda match: self._as_text(match[0], f"[{match[2]}", _never), text)
        self._tokens.add_foreign(it.key for it in self._lookalikes.find(text))
        return self._disarm(text, self._tokens.lent.__contains__)

    def refuse(self, reason: str) -> NoReturn:
        """Raises CallError with a reason that names tokens. When the cell prints the reason, they stay tokens."""
        self._refusals.append(reason)
        raise CallError(reason)

    def _in_kernel(self, token: str) -> str | None:
        """Returns a token's value, if the kernel may have it."""
        return self._holdings.value_of(token) if self._is_sealed else self._tokens.value_of(token)

    def _for_sealed_kernel(self, text: str) -> str:
        return for_sealed_kernel(_replace(text, self._in_kernel))

    def _with_marks(self, text: str) -> str:
        return from_sealed_kernel(text) if self._is_sealed and "\\" in text else text

    def _read_token(self, token: str) -> None:
        cell, value = self._cell, self._tokens.value_of(token)
        if token not in self._tokens.values:
            self._tell(advice.unknown(token))
        elif value is None:
            self._tell(advice.credential(token))
        elif kind_of(token) == TEXT:
            texts = {*TOKEN.findall(value), *(it.key for it in self._lookalikes.find(value))}
            cell.texts |= texts
            self._tokens.add_foreign(texts)
        elif kind_of(token).endswith(PART) and not self._is_sealed:
            cell.parts[value] = token
        elif kind_of(token) in ("NAME", "ADDRESS"):
            cell.words[value] = kind_of(token)

    def _restore_string(self, tool: str, text: str) -> str:
        tokens, cell, text = self._tokens, self._cell, self._with_marks(text)
        if self._is_sealed and not self._settings.reveals_to(tool):
            text = self._holdings.with_tokens(text)
        if part := cell.parts.get(text):
            self.refuse(advice.only_a_part(part))
        for it in self._lookalikes.find(text) if self._is_sealed or tokens.reserved else ():
            if self._is_mangled(it):
                self.refuse(f"{advice.mangled(it)} {self._way_out(text[it.start : it.end])}")
        return _replace(text, partial(self._restore_sealed if self._is_sealed else self._restore_built, tool, text))

    def _restore_built(self, tool: str, text: str, token: str) -> str | None:
        tokens, cell = self._tokens, self._cell
        if not self._is_on or token in cell.texts or not self._is_token(token):
            return None
        is_data, is_built = token in tokens.foreign, cell.builds or token[1:-1] in cell.written
        if token not in tokens.values:
            if token in cell.written or (not is_data and (is_built or token in tokens.reserved or token == text)):
                self.refuse(f"{advice.unknown(token)} {self._way_out(token)}")
        elif tokens.value_of(token) is None and (token in cell.written or not is_data):
            self.refuse(advice.credential(token))
        elif is_built and not is_data:
            return tokens.value_of(token)
        elif is_built or (not is_data and (token == text or _BUILDS in tokens.reserved)):
            self.refuse(f"{advice.ambiguous(token)} {self._way_out(token)}")
        if not is_data:
            self._tell(advice.sent_as_text(token, tool))
        return None

    def _restore_sealed(self, tool: str, text: str, token: str) -> str | None:
        tokens = self._tokens
        if token not in tokens.values:
            if self._is_token(token) and (token in self._cell.written or token not in tokens.foreign):
                self.refuse(f"{advice.unknown(token)} {self._way_out(token)}")
            return None
        if kind_of(token) != TEXT and not self._settings.reveals_to(tool):
            tokens.lend(token)
            return None
        if token == text and kind_of(token).endswith(PART):
            self.refuse(advice.only_a_part(token))
        return tokens.value_of(token) or self.refuse(advice.credential(token))

    def _disarm(self, text: str, is_token: Callable[[str], bool]) -> str:
        if not TOKEN.search(text):
            return text
        return _MARKS_AND_TOKEN.sub(lambda match: self._as_text(match[0], match[1], is_token), text)

    def _as_text(self, text: str, token: str, is_token: Callable[[str], bool]) -> str:
        return text if is_token(token) or not self._is_token(token) else self._tokens.token_for(TEXT, text)

    def _disarm_lookalikes(self, text: str) -> str:
        """Replaces the lookalikes that would stop a call with TEXT tokens, and notes that the others are data."""
        parts, done = list[str](), 0
        for it in self._lookalikes.find(text):
            if self._is_mangled(it):
                parts += text[done : it.start], self._tokens.token_for(TEXT, text[it.start : it.end])
                done = it.end
            else:
                self._tokens.add_foreign([it.key])
        return "".join([*parts, text[done:]])

    def _is_token(self, token: str) -> bool:
        return token in self._tokens.values or self._lookalikes.has_token_kind(token)

    def _is_another_sessions(self, token: str) -> bool:
        if token in self._tokens.reserved or token in self._tokens.foreign:
            return False  # its number may have been passed over for that reason
        return self._tokens.was_issued(kind_of(token), int(token[token.rindex("_") + 1 : -1]))

    def _resembles(self, it: Lookalike) -> bool:
        """Tells whether there is a token that a lookalike could be meant as.

        A bare `ADDRESS_1` is also a common name.
        """
        if it.number is None:
            return self._tokens.was_issued(it.kind, 1) or self._tokens.was_issued(it.kind + PART, 1)
        is_own = f"[{it.kind}_{it.number}]" in self._tokens.values
        return is_own or (it.is_bracketed and self._tokens.was_issued(it.kind, it.number))

    def _is_mangled(self, it: Lookalike) -> bool:
        """Tells whether a lookalike is a miswritten token, and not data.

        In sealed mode, code can mangle a token that it was never written with, as `.lower()` does.
        """
        if it.key in self._tokens.foreign:
            return False
        return self._resembles(it) if self._is_sealed else it.key in self._tokens.reserved

    def _way_out(self, text: str) -> str:
        return advice.to_send_as_text(self._tokens.token_for(TEXT, text))

    def _tell(self, notice: str) -> None:
        if len(self._cell.notices) < _MAX_NOTICES:
            self._cell.notices[notice] = None


def _never(token: str) -> bool:
    return False


def _replace(text: str, value_of: Callable[[str], str | None]) -> str:
    """Replaces each token for which `value_of` gives a value."""
    if not TOKEN.search(text):
        return text
    if f'"[{NUMBER}_' in text:
        text = _QUOTED_NUMBER.sub(lambda match: value_of(match[1]) or match[0], text)
    return MARKED_TOKEN.sub(lambda it: it[0] if (value := value_of(it[2])) is None else spelled(it[1], value), text)


def _map_strings(data: Any, change: Callable[[str], str], depth: int = MAX_DEPTH) -> Any:
    if isinstance(data, str):
        return change(data)
    if not isinstance(data, dict | list):
        return data
    if not depth:
        raise CallError(f"the data is nested more than {MAX_DEPTH} levels deep")
    if isinstance(data, list):
        return [_map_strings(item, change, depth - 1) for item in data]
    return {change(key): _map_strings(value, change, depth - 1) for key, value in data.items()}
