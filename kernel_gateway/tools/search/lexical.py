"""Ranking by shared words: BM25 over weighted fields."""

import math
from collections import Counter, defaultdict
from collections.abc import Set

from kernel_gateway.tools.search.entry import Entry
from kernel_gateway.tools.search.words import spaced, terms

_MAX_FIELD_CHARS = 4000
_SATURATION = 1.2
_LENGTH_EFFECT = 0.75


def weigh(entry: Entry) -> dict[str, float]:
    """How strongly each term speaks for the entry. It depends on no other entry, so it is worked out once."""
    counts: defaultdict[str, float] = defaultdict(float)
    for text, weight, usual_length in (
        (spaced(entry.name[:_MAX_FIELD_CHARS]), 3.0, 3),
        (entry.title, 1.0, 3),
        (entry.server, 1.0, 2),
        (entry.description, 1.0, 20),
        (entry.parameters, 0.3, 30),
    ):
        found = terms(text[:_MAX_FIELD_CHARS])
        share = weight / (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(found) / usual_length)
        for term, count in Counter(found).items():
            counts[term] += count * share
    return {term: count / (count + _SATURATION) for term, count in counts.items()}


class Lexical:
    def __init__(self) -> None:
        self._postings: dict[str, dict[int, float]] = {}

    def add(self, number: int, weights: dict[str, float]) -> None:
        for term, weight in weights.items():
            self._postings.setdefault(term, {})[number] = weight

    def scores(self, query: str, among: Set[int]) -> dict[int, float]:
        scores: defaultdict[int, float] = defaultdict(float)
        for term in dict.fromkeys(terms(query)):
            posting = self._postings.get(term, {})
            found = posting.keys() & among
            rarity = math.log(1 + (len(among) - len(found) + 0.5) / (len(found) + 0.5))
            for number in found:
                scores[number] += rarity * posting[number]
        return scores
