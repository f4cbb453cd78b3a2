"""Finds the lines of a text that may name a personal field, so that the rest of it need not be read."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from kernel_gateway.privacy.prose import lexicon
from kernel_gateway.privacy.records import formats
from kernel_gateway.privacy.text import field_names
from kernel_gateway.privacy.text.field_roles import OTHER, PERSON, Fields, normal
from kernel_gateway.privacy.text.scanned import compiled

_UNTELLING = ("other", "city", "postcode", "coordinate", "party", "IP_ADDRESS")
_BARE_NAMES = ("name", "nom", "nombre", "nome", "naam", "namn", "navn", "display")
_NAME_PARTS = ("family", "fn", "adr")
_SHORT_CHARS = 4  # a shorter name is also the end of many words
_MAX_THINGS, _SKIPPED_CHARS = 20, 10_000
_SHORT_TEXT_CHARS = 200

_PHRASES = re.compile(r"[^\W\d][\w.'-]*+(?: [^\W\d][\w.'-]*+)*").findall
_IS_LATIN = re.compile(r"[\0-\u024f]*").fullmatch
# These patterns read a text that has `?` for each character outside ASCII.
_WORD = r"[a-z\d?]+"
_REST_OF_NAME = rf"(?:[a-z]?s|\d+|(?-i:[A-Z])[a-z]+|[ _./-]{_WORD}| ?\([^()\n]*\)|[.?]){{0,4}}"
_SEPARATOR = r"""(?:\\?["']|\*\*)?(?: \[[^\]\n]*\])* ?(?:[:>]|=>?)\** ?"""
# Data, and not a type or an expression: quoted, a number, capitalised, nested, or on the next line.
_VALUE = r"""(?:\\?["'{\[(<+\d?$!#]|\s*\n|[a-z]*(?-i:[A-Z])|[a-z]+(?:[\d@]|[._+-][a-z]+@|["']| [a-z]+ [a-z]+ |\r?$))"""
_FULL_NAME = r"""(?:\W*\w+\\?["']?:)?[^\w?]*((?-i:[A-Z?])[a-z?'.\\\d-]*),?(?: [a-z]+\.?)?[ _]((?-i:[A-Z?])[a-z?]+)"""
_CELL_START = rf"""(?:^|[,;|\t>]|[|?:] |  |\\[nt]|[\[(,:=] ?\\?["']|["'])[ *]{{0,2}}(?:{_WORD}[ _./-]?){{0,1}}"""
_CELL_END = r"""[ *]*(?:\\?["'] ?(?:[,\])}\n]|$)|" |\\[nt]|[;|\t<]| \?|,\S|  |(?:, [\w?]+(?: [\w?]+)?)*\r?$)"""
_OTHER_LABELS = rf"^BEGIN:VCARD|{formats.TELLING_LINE}"
_OTHER_HEADINGS = r"^Name: \S+, |insert into |^COPY |^\? --- |\? \S+@\S* +\?"  # of a Series, in SQL, or wrapped
_BARE_ROW = r"""["'][\w.+-]+@[\w.-]+["'](?:\s*[\])]|,\s*(?:\d|["'][^"'@\n]*["']\s*[,\])]))"""  # a cell among others


class _Patterns(NamedTuple):
    labels: str
    headings: str
    people: str  # labels that count only before a full name
    other_scripts: str


def lines_with_names(text: str, fields: Fields) -> list[int]:
    """Returns the numbers of the lines that may name a personal field, from 0 and in order."""
    if len(text) <= _SHORT_TEXT_CHARS and not _has_name(text, fields):
        return []
    patterns, data = _patterns(tuple(fields.added)), text.encode("ascii", "replace")
    lines = {*_lines(data, patterns.labels), *_lines(data, patterns.people, _is_name)}
    if any(map(text.__contains__, "\n\"'<")):  # a heading has its values on other lines, or in quotes or tags
        lines.update(_lines(data, patterns.headings))
    if not text.isascii():
        lines.update(_lines(text.encode(errors="replace"), patterns.other_scripts))
    return sorted(lines)


def _has_name(text: str, fields: Fields) -> bool:
    """Tells quickly whether a short text, such as a tool call's arguments, could name a personal field."""
    if any(map(text.__contains__, ("\\", "VCARD", *formats.SIGNS))):
        return True
    phrases = _PHRASES(text)
    roles = set(map(fields.role, [*phrases, *" ".join(phrases).split()]))
    return not roles <= {None, OTHER}


def _lines(data: bytes, pattern: str, counts: Callable[[Any], bool] | None = None) -> Iterator[int]:
    """Yields the lines with a match that counts. A long list of matches that do not is passed over in strides."""
    search, line, counted, place, misses = compiled(pattern).search, 0, 0, 0, 0
    while found := search(data, place):
        if counts and not counts(found):
            misses += 1
            place = found.end() + (0 if misses % _MAX_THINGS else _SKIPPED_CHARS)
            continue
        start = found.start() + 1
        line, counted, misses = line + data.count(b"\n", counted, start), start, 0
        yield line
        if not (place := data.find(b"\n", start) + 1):
            return


def _is_name(found: Any) -> bool:
    first, last = (lexicon.look_up(word.decode()) for word in found.groups())
    return first.is_given or not (first.is_common or last.is_common) or last.is_surname


@lru_cache(16)
def _patterns(added: tuple[str, ...]) -> _Patterns:
    people = {*field_names.PLAIN[PERSON], *_BARE_NAMES}
    sure = {name for role, each in field_names.PLAIN.items() if role not in (*_UNTELLING, PERSON) for name in each}
    sure.update(added, _NAME_PARTS, *field_names.NUMBERED.values())
    owned = {f"{name}_{person}" for name in _BARE_NAMES for person in people}  # found by the word for the person
    sure -= owned
    scripts = sorted({name for name in sure | people if not _IS_LATIN(name)}.union(field_names.WITHIN))
    start = rf"{_CELL_START}(?:{_WORD}[ _./-]){{0,3}}"
    return _Patterns(
        rf"(?im){_any_of(sure)}{_REST_OF_NAME}(?:{_SEPARATOR}{_VALUE}|;\w+=| \w+=\S)|{_OTHER_LABELS}",
        rf"(?im){start}{_any_of(sure | people, is_bounded=False)}{_REST_OF_NAME}{_CELL_END}|{_OTHER_HEADINGS}"
        f"|{_BARE_ROW}",
        rf"(?im){_any_of(people)}{_REST_OF_NAME}{_SEPARATOR}{_FULL_NAME}",
        "(?i)" + "|".join(map(re.escape, scripts)).replace("_", ".?"),
    )


def _any_of(names: set[str], *, is_bounded: bool = True) -> str:
    """Returns a pattern for the names in Latin letters. One that ends in another, long one is left out."""
    endings = {name for name in names if len(name) >= _SHORT_CHARS}
    latin = sorted(name for name in filter(_IS_LATIN, names) if name.partition("_")[2] not in endings)
    short = "|".join(_spellings(name) for name in latin if len(name) < _SHORT_CHARS)
    in_camel_case = "|".join(_spellings(name.title()) for name in latin if len(name) < _SHORT_CHARS)
    long = "|".join(_spellings(name) for name in latin if len(name) >= _SHORT_CHARS)
    number = "|".join(map(_spellings, field_names.NUMBER_WORDS))
    boundary = r"(?:^|[^a-z]|\\n)" if is_bounded else ""
    return rf"(?:{long}|{boundary}(?:{short})|(?-i:{in_camel_case}))(?:{number})?"


def _spellings(name: str) -> str:
    """Returns a pattern for a name with any separators, and with its accents escaped, dropped or spelled out."""

    def accented(letter: re.Match[str]) -> str:
        plain = normal(letter[0])
        return rf"(?:\?|\\u0...|\\x..|{plain}[e?]?)" if plain.isascii() else r"(?:\?|\\u0...|\\x..)"

    return re.sub(r"[^\0-\x7f]", accented, name).replace("_", "[ _.'-]?")
