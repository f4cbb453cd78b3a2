"""The indexed terms that a query's term may stand for."""

import difflib
from collections.abc import Callable

from kernel_gateway.tools.search.thesaurus import SYNONYMS
from kernel_gateway.tools.search.words import terms

_SYNONYM = 0.6
_PREFIX = 0.4
_CORRECTION = 0.7
_MAX_LONGER = 10
_MAX_WORD_CHARS = 30
_MIN_PART_CHARS = 4


class Vocabulary:
    """The indexed words, for finding those that a query's term may stand for.

    Each answer gives terms with the share of a full match that they earn. `is_searched` says which words are in
    the entries that a query is among. No other may affect an answer, since it can be from another caller's tools.
    """

    def __init__(self) -> None:
        self._by_initial: dict[str, set[str]] = {}

    def add(self, term: str) -> None:
        if _is_word(term):
            self._by_initial.setdefault(term[0], set()).add(term)

    def relatives(self, term: str, is_searched: Callable[[str], bool]) -> dict[str, float]:
        """Returns a term's synonyms, and its abbreviations either way, such as `repo` and `repository`."""
        if not _is_word(term):
            return {}
        longer = [word for word in self._neighbours(term) if word.startswith(term) and is_searched(word)]
        longer.sort(key=lambda w: (len(w), w))
        shorter = [term[:end] for end in range(_MIN_PART_CHARS, len(term))]
        return dict.fromkeys(longer[:_MAX_LONGER] + shorter, _PREFIX) | dict.fromkeys(SYNONYMS.get(term, ()), _SYNONYM)

    def corrections(self, term: str, is_searched: Callable[[str], bool]) -> list[dict[str, float]]:
        """Returns corrections for a term that no entry has: near spellings, or else two words run together."""
        if not _is_word(term) or len(term) <= _MIN_PART_CHARS:
            return []
        candidates = [word for word in self._neighbours(term) if abs(len(word) - len(term)) <= 2 and is_searched(word)]
        if near := difflib.get_close_matches(term, candidates, n=2, cutoff=0.82):
            return [dict.fromkeys(near, _CORRECTION)]
        for cut in range(_MIN_PART_CHARS, len(term) - _MIN_PART_CHARS + 1):
            parts = terms(f"{term[:cut]} {term[cut:]}")
            if len(parts) == 2 and all(part in self._neighbours(part) and is_searched(part) for part in parts):
                return [{part: _CORRECTION} for part in parts]
        return []

    def _neighbours(self, term: str) -> set[str]:
        return self._by_initial.get(term[0], set())


def _is_word(term: str) -> bool:
    return 3 <= len(term) <= _MAX_WORD_CHARS and term.isascii() and term.isalpha()
