"""Searches text for many terms at once, at the speed of one pattern, and only in the fields that could hold them."""

import re
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from kernel_gateway.wire.record_search import CUT, MAX_TERM_WORDS, term_of

_CELLS_FOR_A_TERM = 4  # of each field
_REACH = 2**12  # of a line, on each side of a term
_PATTERN_BYTES = 2**26
_TREE_DEPTH = 12
_SIGN = r"(?:\xc2.|\xe2..|\\[nrt])"  # outside ASCII, or escaped
_GAP = r"(?:[^a-z0-9\n\x1e]|\\[nrt])*"  # loose, since counting signs would multiply the search's states
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")


class Place(NamedTuple):
    """Where a field's values are in a text: a pattern for what leads up to a term there, and a way to read them."""

    lead: str
    cells: Callable[[bytes, int, int], Iterable[bytes]]  # given a text and the place of a line in it


class Hit(NamedTuple):
    """A line that has a term, and the values in it that do, by field."""

    line: bytes
    cells: dict[str, str]


def _within(ends: str) -> str:
    """Returns a pattern for the part of a value that comes before a term, if `ends` are the characters that end it."""
    return rf"(?:[^{ends}]*(?:[^{ends}a-z0-9\x80-\xff]|{_SIGN}))?"


ANYWHERE = Place(rf"(?:^|[^a-z0-9\x80-\xff]|{_SIGN})", lambda text, start, end: [text[start:end]])


def under_key(name: str) -> Place:
    """Returns the place of the values that JSON has under a key."""
    key = f'"{"".join(map(_spellings, name))}": ?'
    return Place(key + '"?' + _within('"\\n'), re.compile(rf'(?i){key}("(?:[^"\\]|\\.)*|\d*)'.encode()).findall)


def in_column(index: int, delimiter: str) -> Place:
    """Returns the place of one column's values in CSV."""
    sign = rf"\x{ord(delimiter):02x}"
    plain = rf'[^"\n{sign}][^\n{sign}]*'
    before = "^" + rf'(?:(?:"[^"]*")+|{plain})?{sign}' * index
    quoted, unquoted = _within('"'), _within(rf"\n{sign}")
    cell = re.compile(rf'(?m){before}(?:"([^"]*(?:""[^"]*)*)|({plain}))'.encode()).match

    def cells(text: bytes, start: int, end: int) -> Iterable[bytes]:
        return filter(None, match.groups()) if (match := cell(text, start, end + _REACH)) else ()

    return Place(rf'{before}(?:"(?:[^"]*"")*{quoted}|{unquoted})', cells)


class TermSearch:
    """Finds the first few values of each field that have each term. A term that has enough is then left out."""

    def __init__(self, fields: Mapping[str, tuple[Place, Iterable[str]]], deadline: float) -> None:
        self._places = {name: place for name, (place, _) in fields.items()}
        self._wanted = {name: set(terms) for name, (_, terms) in fields.items()}
        terms = set[str]().union(*self._wanted.values())
        self._cut_sizes = {len(term) - 1 for term in terms if term.endswith(CUT)}
        self._first_words = {term.partition(" ")[0] for term in terms if " " in term}
        self._counts = Counter[tuple[str, str]]()
        self._deadline = deadline
        self._is_stale = False
        self._wasted = 0

    def has_any(self, text: bytes) -> bool:
        return self._search(text, 0) is not None

    def hits(self, text: bytes, separator: bytes = b"\n") -> Iterator[Hit]:
        """Yields the lines that are wanted. Raises TimeoutError past the deadline."""
        done = 0
        while done < len(text) and (found := self._search(text, done)):
            first, last = found.start(), found.end() - 1
            low, high = max(done, first - _REACH), last + _REACH
            start = max(low, text.rfind(separator, low, first + 1) + 1)
            if (end := text.find(separator, last, high)) < 0:
                end = high
            if cells := dict(self._wanted_cells(text, start, end)):
                yield Hit(text[start:end], cells)
            else:
                self._wasted += 1
            # In a line that is too long to take whole, the next stretch overlaps this one.
            done = end if end < high else high - _REACH // 4

    def _search(self, text: bytes, start: int) -> Any:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        # The pattern is made again only when its needless matches have cost as much as that will.
        if self._is_stale and self._wasted > max(map(len, self._wanted.values())):
            del self._pattern
            self._is_stale, self._wasted = False, 0
        return self._pattern and self._pattern.search(text, start)

    @cached_property
    def _pattern(self) -> Any:
        groups = defaultdict[tuple[str, ...], list[str]](list)
        for term in sorted(set().union(*self._wanted.values())):
            groups[tuple(self._places[name].lead for name, it in self._wanted.items() if term in it)].append(term)
        parts = [f"(?:{'|'.join(leads)})(?:{_pattern_of(terms)})" for leads, terms in groups.items()]
        return _compiled(f"(?im){'|'.join(parts)}") if parts else None

    def _wanted_cells(self, text: bytes, start: int, end: int) -> Iterator[tuple[str, str]]:
        for name, place in self._places.items():
            for cell in map(decoded, place.cells(text, start, end)):
                if terms := self._wanted[name].intersection(self._with_starts(_terms_in(cell, self._first_words))):
                    self._counts.update((name, term) for term in terms)
                    if enough := {term for term in terms if self._counts[name, term] >= _CELLS_FOR_A_TERM}:
                        self._wanted[name] -= enough
                        self._is_stale = True
                    yield name, cell

    def _with_starts(self, terms: Iterable[str]) -> Iterable[str]:
        if not self._cut_sizes:
            return terms
        return (each for term in terms for each in (term, *(term[:size] + CUT for size in self._cut_sizes)))


def decoded(text: bytes) -> str:
    """Decodes UTF-8, or else what older spreadsheets write."""
    with suppress(UnicodeDecodeError):
        return text.decode()
    return text.decode("cp1252", "replace")


def _terms_in(text: str, first_words: Container[str]) -> list[str]:
    """Returns a text's words, and each run of words that starts with one of `first_words`."""
    words = term_of(_ESCAPE.sub(lambda it: chr(int(it[1], 16)) if it[1] else " ", text)).split()
    return words + [
        " ".join(words[start:end])
        for start, word in enumerate(words)
        if word in first_words
        for end in range(start + 2, min(start + MAX_TERM_WORDS, len(words)) + 1)
    ]


def _pattern_of(terms: list[str]) -> str:
    """Returns a pattern for any of the terms, in which they share their starts and what must follow them.

    As a plain list, each new state of the search would cost as much as there are terms.
    """
    by_ending = defaultdict[str, list[list[str]]](list)
    for term in terms:
        ending = r"(?:\D|$)" if term[-1].isdigit() else r"(?:[^a-z\x80-\xff]|\xc2|\xe2|$)"
        by_ending["" if term.endswith(CUT) else ending].append(list(_steps(term)))
    return "|".join(_tree(each, 0) + ending for ending, each in by_ending.items())


def _steps(term: str) -> Iterator[str]:
    """Yields a pattern for each character of a term, and for what may stand between its words."""
    for place, word in enumerate(term.rstrip(CUT).split()):
        yield from [_GAP] * bool(place) + ["0*"] * word.isdigit()
        yield from map(_spellings, word)


def _tree(terms: list[list[str]], depth: int) -> str:
    """Returns a pattern for the rest of some terms' steps, of which the first `depth` are the same."""
    if len(terms) == 1 or depth == _TREE_DEPTH:
        branches = ["".join(steps[depth:]) for steps in terms]
    else:
        by_step = defaultdict[str, list[list[str]]](list)
        for steps in terms:
            by_step[steps[depth] if depth < len(steps) else ""].append(steps)
        branches = [step and step + _tree(each, depth + 1) for step, each in by_step.items()]
    return f"(?:{'|'.join(branches)})" if len(branches) > 1 else branches[0]


@lru_cache(2**12)
def _spellings(character: str) -> str:
    """Returns a pattern for a character in either case, as UTF-8, as cp1252, or escaped as in JSON."""
    if character.isascii():
        return character if character.isalnum() else rf"\x{ord(character):02x}"
    cases = {character, character.upper()}
    forms = {unicodedata.normalize(form, case) for case in cases for form in ("NFC", "NFD")}
    spelled = {form.encode(errors="replace") for form in forms} | {case.encode("cp1252", "replace") for case in cases}
    spelled.update(rb"\u%04x" % ord(case[0]) for case in cases)
    return "(?:{})".format("|".join("".join(rf"\x{code:02x}" for code in each) for each in sorted(spelled)))


def _compiled(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.encoding, options.max_mem, options.log_errors = re2.Options.Encoding.LATIN1, _PATTERN_BYTES, False
    compiled = re2.compile(pattern.encode(), options)
    re2.purge()  # or its cache would keep each large pattern
    return compiled
