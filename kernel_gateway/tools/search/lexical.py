"""Ranking by shared words: BM25 over weighted fields."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Set
from itertools import pairwise

from kernel_gateway.tools.search.entry import Entry
from kernel_gateway.tools.search.vocabulary import Vocabulary
from kernel_gateway.tools.search.words import first_sentence, spaced, terms

_MAX_FIELD_CHARS = 4000
_MAX_QUERY_TERMS = 64
_MAX_CORRECTED = 4
_SATURATION = 1.2
_LENGTH_EFFECT = 0.75


class Lexical:
    """An index of entries by their terms, which only grows.

    A query says which entries it is among, and its results depend on those alone.
    """

    def __init__(self) -> None:
        self.numbers: dict[Entry, int] = {}
        self._postings: dict[str, dict[int, float]] = {}
        self._named: dict[str, list[int]] = {}
        self._vocabulary = Vocabulary()

    def add(self, entry: Entry) -> None:
        if entry in self.numbers:
            return
        number = self.numbers[entry] = len(self.numbers)
        for name in {name.casefold() for name in entry.names()}:
            self._named.setdefault(name, []).append(number)
        for term, weight in _weigh(entry).items():
            if term not in self._postings:
                self._postings[term] = {}
                self._vocabulary.add(term)
            self._postings[term][number] = weight

    def named(self, name: str, among: Set[int]) -> list[int]:
        return [number for number in self._named.get(name.casefold(), ()) if number in among]

    def scores(self, query: str, among: Set[int]) -> dict[int, float]:
        def is_searched(term: str) -> bool:
            return not among.isdisjoint(self._postings.get(term, ()))

        scores: defaultdict[int, float] = defaultdict(float)
        corrected = 0
        for term, count in Counter(terms(query) + _compounds(query, is_searched)).most_common(_MAX_QUERY_TERMS):
            readings = [self._vocabulary.relatives(term, is_searched) | {term: 1.0}]
            having = len(self._having(term, among))
            if not having and (corrected := corrected + 1) <= _MAX_CORRECTED:
                first, *others = self._vocabulary.corrections(term, is_searched) or [{}]
                readings = [readings[0] | first, *others]
            emphasis = 1 + 0.7 * math.log(count)
            for reading in readings:
                for number, score in self._best(reading, having, among).items():
                    scores[number] += emphasis * score
        return dict(scores)

    def _best(self, reading: dict[str, float], having: int, among: Set[int]) -> dict[int, float]:
        """Returns each entry's best score for a term or any of its stand-ins, such as synonyms.

        An entry counts once for a term. A stand-in is taken to be no rarer than the term itself.
        """
        best: dict[int, float] = {}
        for term, share in reading.items():
            found = self._having(term, among)
            count = max(len(found), having)
            worth = share * math.log(1 + (len(among) - count + 0.5) / (count + 0.5))
            for number in found:
                if (score := worth * self._postings[term][number]) > best.get(number, 0):
                    best[number] = score
        return best

    def _having(self, term: str, among: Set[int]) -> list[int]:
        return [number for number in self._postings.get(term, ()) if number in among]


def _compounds(query: str, is_searched: Callable[[str], bool]) -> list[str]:
    """Returns the searched terms that two neighbouring words of a query make when joined.

    Names run words together, as in `hackernews` and `email`, that a query may keep apart.
    """
    joined = (first + second for first, second in pairwise(re.findall("[a-z]+", query.lower())))
    return list(filter(is_searched, terms(" ".join(joined))))


def _weigh(entry: Entry) -> dict[str, float]:
    """Returns the weight of each term in an entry.

    Lengths are compared with usual ones, not with averages, so that no other entry changes the result.
    """
    counts: defaultdict[str, float] = defaultdict(float)
    for text, weight, usual_length in (
        (spaced(entry.name[:_MAX_FIELD_CHARS]), 3.0, 3),
        (entry.title, 1.0, 3),
        (entry.server, 1.0, 2),
        (first_sentence(entry.description[:_MAX_FIELD_CHARS]), 0.7, 8),
        (entry.description, 1.0, 20),
        (entry.parameters, 0.3, 30),
    ):
        found = terms(text[:_MAX_FIELD_CHARS])
        share = weight / (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(found) / usual_length)
        for term in found:
            counts[term] += share
    return {term: count / (count + _SATURATION) for term, count in counts.items()}
