"""Finds the records in a text, printed or sent by a tool, and reads each with the reader for its syntax.

One quick search finds the lines that name a personal field. Only the text around those is read.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from kernel_gateway.privacy import field_names
from kernel_gateway.privacy.fields import Fields, normal
from kernel_gateway.privacy.records import brackets, grids, markup, outlines
from kernel_gateway.privacy.records.walk import Unquoted
from kernel_gateway.privacy.spans import compiled

BETWEEN = f"\n\n{grids.END}\n\n"  # no record reaches across this, so many strings can be read as one text

_MIN_CHARS, _SHORT_CHARS = 8, 4
_ALSO_TELLING = ("name", "nom", "nombre", "nome", "naam", "namn", "navn", "family", "display", "fn", "adr")
_UNTELLING = ("other", "city", "postcode", "coordinate", "party", "IP_ADDRESS")
# What follows a field's name, but seldom a word in a sentence.
_AFTER_NAME = r"(?:e?s)?(?:[^a-z. \n]| [^a-z]|(?-i:[A-Z])|\.[a-z]|(?: [a-z?]+){0,3}(?:  |\r?\n|$|[_:=|,;\t]))"
_IS_LATIN = re.compile(r"[\0-\u024f]*").fullmatch
_IN_TAGS = re.compile(r"</[\w:.-]+>|<\w[^<>]*/?>").search
_IN_SNAPSHOT = re.compile(r'\b(?:columnheader|cell) "').search
_SENDER = re.compile(
    r"""(?:"([^\W\d][^\n\0<>@"]{2,60})"|(?:^|[,:"] ?)([^\W\d][^\n\0<>@,:"]{2,60}?))"""
    r""" <([^\s<>@]{1,64}@[^\s<>]{1,255})>""",
    re.MULTILINE,
)
_IS_JSON = re.compile(r"""\s*(?:[{\[']|"[^"]*": ?(?:["\d{\[]|null|true|false))""").match
_INSERT = re.compile(r"(?i)\binsert into \S+ ?\(([^()]+)\)\s*values")

may_hold_records = re.compile(r"[\n:=<\[\\]").search


def records_in(text: str, fields: Fields) -> Iterator[Any]:
    """Yields plain data."""
    if len(text) < _MIN_CHARS:
        return
    if "<" in text and "@" in text:
        yield [{"name": Unquoted(one or other), "email": mail} for one, other, mail in _SENDER.findall(text)]
    lines: list[str] = []
    ends = dict.fromkeys((_brackets, _outline, _markup, _grid), 0)  # of what each reader has read
    for index in _lines_with_names(text, fields):
        lines = lines or text.split("\n")
        for reader, end in ends.items():
            if index >= end:
                found, after = reader(lines, index, end, fields)
                ends[reader] = max(end, after)
                yield from found


def _lines_with_names(text: str, fields: Fields) -> list[int]:
    latin, others = _name_patterns(tuple(fields.added))
    lines = list(_lines_with(latin, text.encode("ascii", "replace")))
    if text.isascii():
        return lines
    return sorted({*lines, *_lines_with(others, text.encode(errors="replace"))})


def _lines_with(pattern: str, data: bytes) -> Iterator[int]:
    search, line, place = compiled(pattern).search, 0, 0
    while found := search(data, place):
        line += data.count(b"\n", place, start := found.start() + 1)
        yield line
        if (place := data.find(b"\n", start)) < 0:
            return


@lru_cache(16)
def _name_patterns(added: tuple[str, ...]) -> tuple[str, str]:
    """Returns a pattern for the names in Latin letters, in a text with `?` for all but ASCII, and one for the rest."""
    names = {name for role, each in field_names.PLAIN.items() if role not in _UNTELLING for name in each}
    names.update(added, _ALSO_TELLING, *field_names.NUMBERED.values())
    names = {name for name in names if "_" not in name or name.rpartition("_")[2] not in names}
    latin = sorted(filter(_IS_LATIN, names))
    short = "|".join(_pattern(name) for name in latin if len(name) < _SHORT_CHARS)
    words = "|".join(_pattern(name) for name in latin if len(name) >= _SHORT_CHARS)
    number = "|".join(map(_pattern, field_names.NUMBER_WORDS))
    return (
        rf"(?i)(?:{words}|(?:^|[^a-z]|\\n)(?:{short})|(?-i:Tel|Dob|Ssn|Cvv))(?:{number})?{_AFTER_NAME}",
        "(?i)" + "|".join(map(re.escape, sorted({*names.difference(latin), *field_names.WITHIN}))).replace("_", ".?"),
    )


def _pattern(name: str) -> str:
    """Returns a pattern for a name with any separators, and with its accents escaped, dropped or spelled out."""

    def accented(letter: re.Match[str]) -> str:
        plain = normal(letter[0])
        return rf"(?:\?|\\u0...|\\x..|{plain}[e?]?)" if plain.isascii() else r"(?:\?|\\u0...|\\x..)"

    return re.sub(r"[^\0-\x7f]", accented, name).replace("_", "[ _.'-]?")


def _brackets(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Any], int]:
    """Reads from the line where the outermost bracket opens."""
    if "'" not in lines[index] and '"' not in lines[index] and not _INSERT.search(lines[index]):
        return [], 0
    start, end = index, index + 1
    while start > floor and lines[start].startswith((" ", "\t", "}", "]", ")", '"')) and lines[start - 1].strip():
        start -= 1
    # Rows may be printed one to a line, below their headings.
    while end < len(lines) and lines[end].startswith((" ", "\t", "}", "]", ")", '"', "{", "[", "(")):
        end += 1
    text = "\n".join(lines[start:end])
    if insert := _INSERT.search(text):
        names = [name.strip(' \n"`[]') for name in insert[1].split(",")]
        return [[names, *brackets.read(text[insert.end() :].replace("''", "\\'"))]], end
    return [brackets.read(text)], end


def _outline(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Any], int]:
    """Reads the paragraph."""
    if ":" not in lines[index] or _IS_JSON(lines[index]):
        return [], 0
    start, end = _paragraph(lines, index, floor, str.strip)
    return [outlines.read(lines[start:end])], end


def _markup(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Any], int]:
    """Reads the whole document."""
    is_tagged = "<" in lines[index] and _IN_TAGS(lines[index])
    if not is_tagged and not _IN_SNAPSHOT(lines[index]):
        return [], 0
    start, end = _paragraph(lines, index, floor, grids.END.__ne__)
    return (markup.read_elements if is_tagged else markup.read_snapshot)("\n".join(lines[start:end])), end


def _grid(lines: list[str], index: int, floor: int, fields: Fields) -> tuple[list[Any], int]:
    return grids.read(lines, index, fields)


def _paragraph(lines: list[str], index: int, floor: int, belongs: Callable[[str], object]) -> tuple[int, int]:
    start, end = index, index + 1
    while start > floor and belongs(lines[start - 1]):
        start -= 1
    while end < len(lines) and belongs(lines[end]):
        end += 1
    return start, end
