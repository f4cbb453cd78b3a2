"""Which words of a masked text could still be a record's personal values, and which fields could hold them."""

import re
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from kernel_gateway.config.pii import NOT_PERSONAL
from kernel_gateway.privacy.detect import birth_dates
from kernel_gateway.privacy.prose.lexicon import look_up
from kernel_gateway.privacy.text import labels
from kernel_gateway.privacy.text.escapes import Unescaped
from kernel_gateway.privacy.text.field_roles import CITY, OTHER, POSTCODE, Fields
from kernel_gateway.privacy.text.scanned import ScannedText, Span
from kernel_gateway.privacy.text.words import PLAIN
from kernel_gateway.privacy.tokens.table import TOKEN, UNCHECKED
from kernel_gateway.wire.record_search import LETTERS, MAX_TERM_WORDS, FieldNames, term_of

_MAX_NAMES = 10_000
_PIECE_CHARS, _OVERLAP = 100_000, 100
_MIN_LETTERS = 3
_WORD = re.compile(LETTERS)
_CAPITALISED = r"[^\W\d_a-z][^\W\d_]+"
# As a phone number or a document's is written, and as a house number stands beside its street.
_NUMBER = re.compile(r"(?<![\d.])(?!\d+\.\d*[1-9]\d*(?![\d.]))\d(?:(?:\) ?|[ ./-])?\d){6,18}(?!\d)")
_POSTCODE = r"\d{5}(?:-\d{3,4})?|\d{6}|(?!19|20)\d{4}|\d\d-\d{3}|[A-Z]{1,2}-\d{4,5}|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z][A-Z\d]"
_ON_A_GRID = r"\d{1,5} [NSEW]\.? \d{1,5}\w*"  # a street that has only a number
_WITH_NUMBER = re.compile(
    rf"\b(?:(?=(\d{{1,5}}[A-Za-z]?,? (?:[a-z]+ ){{0,2}}{_CAPITALISED}(?: {_CAPITALISED})?|{_ON_A_GRID}))"
    rf"|(?=((?:{_CAPITALISED} )?{_CAPITALISED}\.?,? \d{{1,5}})\b)|([A-Z]{{1,3}}\d{{5,}})"
    rf"""|(?<=["'])({_POSTCODE})["'])"""
)
_IN_CODE = re.compile(r"(?<=[_/])[a-z]|[a-z]+[_(/=]|\w+(?:Error|Exception|Warning|Interrupt)\b|[a-z]+\d\d?\b").match
_OF_NUMBERS = ("DATE_OF_BIRTH", "PHONE", "SSN", "CREDIT_CARD")
_OF_WORDS = ("NAME", "EMAIL", "name", "person")


class Term(NamedTuple):
    """A term to search for, and its place in a text."""

    start: int
    end: int
    text: str


class SearchedFields(NamedTuple):
    """The fields that could hold a word as a personal value, and those that could hold a number."""

    words: list[str]
    numbers: list[str]

    @classmethod
    def of(cls, names: FieldNames, fields: Fields) -> "SearchedFields":
        roles = {name: fields.role(name) for name in [*names.columns, *names.others][:_MAX_NAMES]}
        personal = [name for name, role in roles.items() if role not in (None, OTHER, CITY, POSTCODE, "IP_ADDRESS")]
        personal += [name for name, role in roles.items() if role in (CITY, POSTCODE)] if personal else []
        return cls(
            [name for name in personal if roles[name] not in _OF_NUMBERS],
            [name for name in personal if roles[name] not in (*_OF_WORDS, "ADDRESS", CITY)],
        )

    def could_hold(self, term: str) -> bool:
        return bool(self.numbers if is_number(term) else self.words)


def is_number(term: str) -> bool:
    return term.replace(" ", "").isdigit()


def terms_to_trace(printed: Iterable[str], masked: str, known: Container[str], most: int) -> list[str]:
    """Returns the new terms in some printed texts, if masking left any of their words. It stops soon after `most`.

    A term is read from what was printed, since masking may have taken only a part of its value.
    """
    readable = set(term_of(Unescaped(TOKEN.sub(" ", masked)).text).split())
    terms: dict[str, None] = {}
    for text in printed:
        for start in range(0, len(text), _PIECE_CHARS):
            if len(terms) <= most:
                scanned = ScannedText(text[max(0, start - _OVERLAP) : start + _PIECE_CHARS + _OVERLAP], Fields({}))
                found = (term.text for term in _terms(scanned, once=True) if term.text not in known)
                terms.update((term, None) for term in found if not readable.isdisjoint(_telling_words(term)))
    return list(terms)


def _telling_words(term: str) -> list[str]:
    """Returns a term's words. Of a number they are only the longer groups, as any output has small numbers."""
    words = term.split()
    return [word for word in words if len(word) > 2] or words if is_number(term) else words


class UncheckedWords:
    """Finds the words of a text that could be personal values, and that no complete search has looked for."""

    def __init__(self, is_checked: Container[str], names: FieldNames | None, fields: Fields, code: str) -> None:
        """Takes what is known. Without `names`, the data could have any field. What `code` says is no secret."""
        self._is_checked = is_checked
        self._searched = names and SearchedFields.of(names, fields)
        columns = names.columns[:_MAX_NAMES] if names else []
        self.fields = Fields({name: NOT_PERSONAL for name in columns if not fields.role(name)} | fields.added)
        self._said = {*term_of(" ".join([code, *columns])).split()}

    def find(self, scanned: ScannedText) -> list[Span]:
        places = {
            (term.start, term.end)
            for term in _terms(scanned, once=False)
            if term.text not in self._is_checked
            and (not self._searched or self._searched.could_hold(term.text))
            and not self._said.issuperset(term.text.split())
        }
        return [Span(*place, UNCHECKED) for place in places if not self._is_harmless(scanned, *place)]

    def _is_harmless(self, scanned: ScannedText, start: int, end: int) -> bool:
        """Tells whether this is everyday English, a piece of code, or a cell under a heading that is not personal."""
        text = scanned.text
        word = text[start:end]
        if word.isalpha() and (_IN_CODE(text, start) or self.fields.role(word)):
            return True
        if word.isalpha() and word.islower() and any(look_up(it).is_common for it in _stems(word)):
            return True
        cell = labels.cell_around(text, start, end)
        return bool(cell and scanned.role(*cell) in (OTHER, CITY) and not _is_sentence(text[slice(*cell)]))


def _stems(word: str) -> set[str]:
    return {word, word.removesuffix("s"), word.removesuffix("ed"), word.removesuffix("d"), word.removesuffix("ing")}


def _is_sentence(cell: str) -> bool:
    return " " in cell and not cell.istitle()


def _terms(scanned: ScannedText, *, once: bool) -> Iterator[Term]:
    """Yields the terms outside a text's tokens. With `once`, a word is given once and without its place, for speed."""
    text = TOKEN.sub(lambda token: "\0" * len(token[0]), scanned.text)
    if once:
        words: Iterable[tuple[int, int, str]] = ((0, 0, word) for word in dict.fromkeys(_WORD.findall(text)))
    else:
        words = ((*match.span(), match[0]) for match in _WORD.finditer(text))
    for start, end, word in words:
        is_long = len(word) >= _MIN_LETTERS or (len(word) > 1 and (word.istitle() or not word.isascii()))
        if is_long and (term := term_of(word)) not in PLAIN and any(map(str.isalpha, word)):
            yield Term(start, end, term)
    if not scanned.digit_count:
        return
    for start, end, day in birth_dates.places_in(scanned):
        year, month, date = term_of(day).split()
        for order in ((year, month, date), (month, date, year), (date, month, year)):
            yield Term(start, end, " ".join(order))
    for match in _WITH_NUMBER.finditer(text):
        term = term_of(match[group := match.lastindex or 0])
        if is_number(term) or not PLAIN.issuperset(word for word in term.split() if word.isalpha()):
            yield Term(*match.span(group), " ".join(term.split()[:MAX_TERM_WORDS]))
    for match in _NUMBER.finditer(text):
        # `print(id, phone, date)` leaves only spaces between them, and pandas may show 123 as 123.0.
        groups = match[0].removesuffix(".0").split(" ")
        for part in {" ".join(it) for it in (groups, groups[1:], groups[:-1], groups[1:-1], [max(groups, key=len)])}:
            if sum(map(str.isdigit, part)) > 6:
                yield Term(*match.span(), " ".join(term_of(part).split()[:MAX_TERM_WORDS]))
