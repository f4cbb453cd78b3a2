"""Phone, card and social security numbers: by their shape, their checksum, or the words before them."""

import re
from collections.abc import Iterator

import phonenumbers
from stdnum import luhn
from stdnum.us import ssn

from kernel_gateway.privacy.spans import Candidate, Span, candidates

_GAP = r"""(?:[ _-]?(?:number|num|no\.?|#))?(?: is| at| on| (?:me|us) (?:at|on))?[\s"'*:=|>-]+"""
_EXTENSION = r"(?: ?(?:x|ext\.? ?)\d{1,6})?"

_SSN = r"\d{3}-\d\d-\d{4}"
_LABELLED_SSN = rf"(?i)(?:ssn|social[ _]security){_GAP}(\d{{3}}[ -]?\d\d[ -]?\d{{4}})"

_CARD = r"[1-6]\d{12,}|\d{4}(?: \d{4}){3,}|[1-6]\d{3}(?:-\d{4}-\d{4}-\d{4}| \d{6} \d{4,5}|-\d{6}-\d{4,5})"
_LABELLED_CARD = (
    rf"(?i)(?:(?:\b|_|credit|debit|master)card|\bcc|\bpan|\bvisa|\bamex){_GAP}(\d{{12,19}}|\d{{4}}(?:[ -]\d{{4}}){{3}})"
)
_ISSUED = re.compile(
    r"4\d{15}(?:\d{3})?|4\d{12}|(?:5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[0689]\d{12}|(?:2131|1800)\d{11}"
)
_SPACED_CARD_CHARS = 19
_ARRAY_ROW = re.compile(rb"\[([ \d]*)$")
_NOT_A_CARD = re.compile(
    rb"""(?<![a-z])(?:id|ids|order|invoice|size|bytes|hash|seed)["']?[\s:=#]+["']?$""", re.IGNORECASE
)

_INTERNATIONAL = rf"\+[1-9](?:[ .-]?(?:\(\d{{1,4}}\)|\d)){{6,15}}{_EXTENSION}"
_NATIONAL = (
    r"(?:(?:(?:001|1)[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]?\d{4}|\d{3}-\d{3}-\d{4}|\d{3}\.\d{3}\.\d{4})"
    rf"|\(0\d{{1,4}}\)[ -]?\d{{3,4}}[ -]?\d{{3,4}}){_EXTENSION}"
)
_LABELLED_PHONE = (
    r"(?i)(?:phone|\btel\.?|mobile|\bcell|\bfax|whatsapp|\bcall(?: me| us)?|reached (?:at|on)|contact (?:me|us))"
    rf"{_GAP}(\(?\d(?:\)?[ .-]?\(?\d){{6,14}}{_EXTENSION})"
)
_DATE_OR_AMOUNT = re.compile(r"\d{4}-\d\d-\d\d.*|\d+\.\d+|\d\d?[.-]\d\d?[.-]\d{4}")
_COUNT = re.compile(r"[1-9]\d{,8}")  # as in {"mobile": 1250000, "desktop": 3400000}
_LAST_GROUP = re.compile(r" [^ ]*$")
_PHONE_TRIES = 3


def find_ssns(data: bytes) -> Iterator[Span]:
    yield from (c.span() for c in candidates(_SSN, data) if c.stands_alone() and ssn.is_valid(c.text))
    yield from (c.span() for c in candidates(_LABELLED_SSN, data, 1) if c.ends_alone())


def find_cards(data: bytes) -> Iterator[Span]:
    for run in candidates(_CARD, data):
        for found in _readings(run):
            digits = _digits(found.text)
            could_be = _ISSUED.fullmatch(digits) and found.stands_alone() and luhn.is_valid(digits)
            if could_be and not _NOT_A_CARD.search(found.before):
                yield found.span()
    yield from (c.span() for c in candidates(_LABELLED_CARD, data, 1) if c.ends_alone())


def find_phones(data: bytes) -> Iterator[Span]:
    yield from filter(None, map(_check_international, candidates(_INTERNATIONAL, data)))
    yield from (c.span() for c in candidates(_NATIONAL, data) if c.stands_alone())
    for found in candidates(_LABELLED_PHONE, data, 1):
        if found.ends_alone() and not (_DATE_OR_AMOUNT.fullmatch(found.text) or _COUNT.fullmatch(found.text)):
            yield found.span()


def _readings(run: Candidate) -> list[Candidate]:
    """A card in groups of four may have a year or an id beside it, unless they all make up a row of an array."""
    if not run.text.startswith(" ", 4) or not run.text.startswith(" ", 9):
        return [run]
    starts = range(run.start, run.end - _SPACED_CARD_CHARS + 1, 5)
    row = _ARRAY_ROW.search(run.before)
    if row and (len(starts) > 1 or row[1].strip() or run.after.lstrip()[:1].isdigit()):
        return []
    return [Candidate(run.data, start, start + _SPACED_CARD_CHARS) for start in starts]


def _check_international(found: Candidate) -> Span | None:
    """The pattern may have run on into the next column, so shorter readings are tried too."""
    text = found.text
    if found.before[-1:].isdigit() or _DATE_OR_AMOUNT.fullmatch(text[1:].partition(" ")[0]):
        return None
    possible = None
    for _ in range(_PHONE_TRIES):
        try:
            number = phonenumbers.parse(text)
        except phonenumbers.NumberParseException:
            break
        span = Span(found.start, found.start + len(text), text)
        if phonenumbers.is_valid_number(number):
            return span
        if phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE:
            possible = possible or span
        if text == (text := _LAST_GROUP.sub("", text)):
            break
    return possible


def _digits(text: str) -> str:
    return text.replace(" ", "").replace("-", "")
