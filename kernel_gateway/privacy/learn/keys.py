"""Personal values, turned into the keys by which they are recognised. Whole columns are handled as one string."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import filterfalse

from kernel_gateway.privacy.detect import birth_dates, coordinates, phones
from kernel_gateway.privacy.records.values import is_organisation, kind_of_role, names_no_person
from kernel_gateway.privacy.text.escapes import Unescaped, plain_forms
from kernel_gateway.privacy.text.field_roles import BIRTH_PART, CITY, COORDINATE, POSTCODE
from kernel_gateway.privacy.text.folding import UNSPACED, fold, with_variants
from kernel_gateway.privacy.text.words import PLAIN

# A batch of keys: the name of a table, a kind, and the keys. `SeenValues` says what each table holds.
KeyBatch = tuple[str, str, list[str]]

NUMBER_KINDS = ("PHONE", "SSN", "CREDIT_CARD")
_ANCHOR = re.compile(r"\n *(?:\d+ +){0,3}(\w+)")
_UNIT = r"(?:(?i:flat|apt\.?|apartment|suite|studio|unit|room) )?\d+\w?[,\0]"
_STREET = re.compile(rf"\n(?:{_UNIT} ?|(?!{_UNIT})(?=[^\n,\0]*\d))([^\n,\0]*[^\W\d]{{3}}[^\n,\0]*)[,\0]")
_NOT_A_DIGIT = re.compile(r"[^\d\n]+")
_NATIONAL_PART = re.compile(r"\n(?:\+|00|(?=1\d{10}\b))\d{1,3}?(\d{10})\b")
_HAS_UNSPACED = partial(re.search, f"[{UNSPACED}]")
_NAME_JOINTS = str.maketrans("-'\u2019", "   ")
_NOT_ASCII, _MIN_STUMP_CHARS = re.compile(r"[^\x00-\x7f]+"), 5
_PHONE_NOISE = str.maketrans("", "", " .-()/")
_ODD_EMAIL = re.compile(r"\n(?![\w.+-]+@[\w-]+\.[A-Za-z]{2})(.+)", re.ASCII)


def keys_from(values: Mapping[str, Collection[str]]) -> Iterator[KeyBatch]:
    """Yields the batches of keys by which some values are recognised. `values` is by role."""
    for role, column in values.items():
        kind = kind_of_role(role)
        if not column or role in (BIRTH_PART, "CARD_CODE"):  # too short to be told from any other number
            continue
        if role == COORDINATE:
            yield "points", kind, coordinates.keys(column)
            continue
        if kind == "DATE_OF_BIRTH":
            yield "births", kind, [found for value in column for found in birth_dates.readings(plain_forms(value))]
            continue
        # From here on a line is a value, and a value's own line breaks are NUL.
        lines = "\n" + "\n".join(column)
        if lines.count("\n") > len(column):
            lines = "\n" + "\n".join(value.replace("\n", "\0") for value in column)
        lines = plain_forms(lines)
        if role in (CITY, POSTCODE):
            yield from _phrases("places", kind, lines)
        elif kind in NUMBER_KINDS:
            yield from _numbers(kind, lines)
        elif kind == "EMAIL":
            yield from _phrases("keys", kind, "\n".join(["", *_ODD_EMAIL.findall(lines)]))
            yield "words", kind, fold(lines).replace(" ", "").split()
        else:
            yield from _phrases("keys", kind, "\n".join([lines, *_parts(kind, lines)]))


def _parts(kind: str, lines: str) -> Collection[str]:
    """Returns the parts of these values that give them away by themselves, such as a street or a surname."""
    if kind == "ADDRESS":
        return _STREET.findall(lines.replace(" | ", ", "))
    if kind == "SECRET":
        return [Unescaped(lines).text]
    if kind != "NAME":
        return ()
    words = " ".join(parts := set(lines.replace(",", " ").split()))
    if is_organisation(words) or not PLAIN.isdisjoint(words.lower().split()):
        parts = set(" ".join(filterfalse(names_no_person, lines.split("\n"))).replace(",", " ").split())
    parts.update(" ".join(parts).translate(_NAME_JOINTS).split())
    # Code that makes a safe name for a file drops such letters, and what is left of Gutiérrez still gives him away.
    stumps = (_NOT_ASCII.sub(" ", part).strip() for part in filterfalse(str.isascii, parts))
    return parts.union([stump for stump in stumps if len(stump.replace(" ", "")) >= _MIN_STUMP_CHARS])


def _numbers(kind: str, lines: str) -> Iterator[KeyBatch]:
    """Yields the keys of some numbers: their digits, also without leading zeros and without the country code."""
    keys = _NOT_A_DIGIT.sub("", lines).split() if "(0)" in lines or "x" in lines else []
    lines = phones.EXTENSION.sub("", lines) if "x" in lines or "X" in lines else lines
    lines = lines.replace("(0)", "").translate(_PHONE_NOISE)
    keys += fold(lines).split()
    if "\n0" in lines:
        keys += [key.lstrip("0") for key in keys if key[0] == "0"]
    keys += _NATIONAL_PART.findall(lines) if kind == "PHONE" else ()
    yield "words", kind, [key for key in keys if len(key) >= phones.MIN_DIGITS]


def _phrases(table: str, kind: str, lines: str) -> Iterator[KeyBatch]:
    if not lines.isascii() and _HAS_UNSPACED(lines):
        unspaced = list(filter(_HAS_UNSPACED, lines.replace("\0", " ").split("\n")))
        if table == "keys":
            yield "unspaced", kind, [*unspaced, *(value.replace(" ", "") for value in unspaced)]
        lines = "\n".join(filterfalse(_HAS_UNSPACED, lines.split("\n")))
    folded = fold(with_variants(lines))
    yield table, kind, folded.replace(" ", "").split()
    yield f"{table}.anchors", kind, list(set(_ANCHOR.findall(folded)))
