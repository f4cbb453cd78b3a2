"""Which values a sealed kernel holds as they are, and so which tokens cannot match its data.

Results reach it as tokens, but files do not, nor does a value that only a later result shows to be personal.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from kernel_gateway.privacy.tokens import advice
from kernel_gateway.privacy.tokens.table import TOKEN, Tokens, is_odd, kind_of

_OWN = "own"  # tokens that were first issued for what the kernel printed
_MIXED = "mixed"  # tokens whose values the kernel has had both ways
_RESTORED = "restored"  # own tokens that have been restored in code
_PLAIN = "plain"  # short values that results have had unsealed
_FACTS = "facts"
_READS_FILES, _HAS_RESULTS = "reads files", "has sealed results"
_MAX_PLAIN = 200_000

_TOOL = re.compile(r"\b(?:tools|resources)\.[\w.]+")
_READS = re.compile(
    r"\b(?:read_?(?!query)\w*|scan_\w+|open|load_workbook|loadtxt|genfromtxt|connect)\(|\bduckdb\b"
).search
_JOINS = re.compile(r"(?i)\bmerge\w*\(|(?<![\"'])\.join\(|\b(?:isin|is_in|intersection)\(|\.map\(| join ").search
_IS_SMALL_NUMBER = re.compile(r"\d{1,3}").fullmatch  # a house number, which some id is sure to equal
_SHORT_VALUE = re.compile(r"""(?:["',;|:]|\\[nt]) ?([^\W_a-z][^"',;|:\\\[\]{}]{1,60}+)(?=["',;|\\}])""")


class Holdings:
    """What one session's sealed kernel holds in clear. It decides which tokens are restored in code, and warns."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._sets = defaultdict[str, set[str]](set)
        self._unsaved = defaultdict[str, list[str]](list)
        self._lock = threading.Lock()
        # Of the running cell:
        self._written: list[str] = []
        self._joins = False
        self._fresh: set[str] = set()  # values that had no token when they were masked
        self._known: set[str] = set()  # tokens that were issued before their values were masked
        self._literal: set[str] = set()  # tokens that were printed as tokens
        self._newly_mixed: list[str] = []

    def begin_cell(self, code: str, context: str) -> None:
        own_code = _TOOL.sub("tool", code)
        with self._lock:
            self._written = list(dict.fromkeys(TOKEN.findall(f"{code}\n{context}")))
            self._joins = bool(_JOINS(own_code))
            self._fresh, self._known, self._literal, self._newly_mixed = set(), set(), set(), []
            self._add(_FACTS, [_READS_FILES] if _READS(own_code) else [])
            self._add(_RESTORED, filter(self._is_own, self._written))

    def value_of(self, token: str) -> str | None:
        """Returns the value of a token that only the kernel's own output has given, which is no secret from it."""
        return self._tokens.value_of(token) if self._is_own(token) else None

    def with_tokens(self, text: str) -> str:
        """Returns a text with the tokens that were restored in code as they were written."""
        for token in list(self._sets[_RESTORED]):
            if (value := self._tokens.value_of(token)) and value in text:
                text = re.sub(rf"(?<![\w\[]){re.escape(value)}(?![\w\]])", token, text)
        return text

    def note_output(self, text: str) -> None:
        """Notes an output that is about to be masked."""
        with self._lock:
            self._literal.update(TOKEN.findall(text))

    def tokens_for(self, kind: str, values: list[str]) -> list[str]:
        """Returns the tokens for some values in an output."""
        with self._lock:
            for value in () if is_odd(kind) else values:
                if token := self._tokens.issued_for(value):
                    self._known.add(token)
                else:
                    self._fresh.add(value)
        return self._tokens.tokens_for(kind, values)

    def note_result(self, sealed: str) -> None:
        """Notes a result as the kernel gets it."""
        plain, value_of = set(_SHORT_VALUE.findall(sealed)), self._tokens.values.get
        with self._lock:
            own, held, fresh = self._sets[_OWN], self._sets[_PLAIN], self._fresh
            tokens = set(TOKEN.findall(sealed)) if own or held or fresh else ()
            self._mix(it for it in tokens if it in own or (value := value_of(it)) in held or value in fresh)
            self._mix(filter(None, map(self._tokens.issued_for, plain)))
            self._add(_FACTS, [_HAS_RESULTS] if TOKEN.search(sealed) else [])
            self._add(_PLAIN, islice(plain - held, max(0, _MAX_PLAIN - len(held))))

    def end_cell(self, shown: str) -> list[str]:
        """Notes what a cell has shown, and returns notices of what could not have matched in it.

        Not every text that is masked is the kernel's, so a token is its own only if the cell showed it for a value.
        """
        with self._lock:
            printed = set(TOKEN.findall(shown))
            fresh = {token for token in printed if self._tokens.values.get(token) in self._fresh}
            self._add(_OWN, (token for token in fresh - self._literal if not is_odd(kind_of(token))))
            self._mix(printed & (self._known - fresh) - self._sets[_OWN])
            mixed, facts = self._sets[_MIXED], self._sets[_FACTS]
            written = [it for it in self._written if it in self._tokens.values and not self._is_own(it)]
            named = [token for token in written if token in mixed] or self._newly_mixed
            named = named or (sorted(mixed) if self._joins else [])
            notices = [advice.held_both_ways(named)] if named else []
            if _READS_FILES in facts and (unsure := [token for token in written if token not in mixed]):
                notices.append(advice.not_in_files(unsure))
            elif self._joins and facts >= {_READS_FILES, _HAS_RESULTS} and not notices:
                notices.append(advice.FILES_ARE_NOT_SEALED)
            self._written, self._newly_mixed, self._joins = [], [], False
        return notices

    def unsaved(self) -> dict[str, list[str]]:
        with self._lock:
            changes, self._unsaved = dict(self._unsaved), defaultdict(list)
        return changes

    def load(self, stored: dict[str, list[str]]) -> None:
        for name, items in stored.items():
            self._sets[name].update(items)

    def _is_own(self, token: str) -> bool:
        return token in self._sets[_OWN] and token not in self._sets[_MIXED]

    def _mix(self, tokens: Iterable[str]) -> None:
        telling = (token for token in tokens if not _IS_SMALL_NUMBER(self._tokens.values.get(token) or ""))
        self._newly_mixed += sorted(self._add(_MIXED, telling))

    def _add(self, name: str, items: Iterable[str]) -> set[str]:
        if new := set(items) - self._sets[name]:
            self._sets[name] |= new
            self._unsaved[name] += new
        return new
