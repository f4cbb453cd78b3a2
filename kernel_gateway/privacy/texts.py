"""The records in a text that a tool sent in place of JSON."""

import csv
import html
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from kernel_gateway.privacy.escapes import Unescaped
from kernel_gateway.privacy.fields import Fields

Record = dict[str, str]

csv.field_size_limit(2**31 - 1)  # or one long cell would hide every row after it

PERIOD = r"(?:19|20)\d\d(?:-\d\d)?+(?![\d-])"  # a year or a month, which can head a column
_HEADING = rf"(?:[^\W\d]|[#$%]|{PERIOD})[\w ./()*#$%€£?&'+:-]{{0,80}}+"
_IS_HEADING = re.compile(rf" *(?:{_HEADING})?").fullmatch
_HEADER = re.compile(
    rf"""^\ufeff?(?:[ |*]*+"?{_HEADING}"? *+)?([,\t|;])(?:[ *]*+(?:"?{_HEADING}"? *+)?(?:\1|\r?$))++""", re.MULTILINE
)
_RULED_HEADER = re.compile(r"^([^\n|]{3,2000})\n( *[-=]{2,}(?: +[-=]{2,})+) *\r?$", re.MULTILINE)
_LABELLED_LINE = re.compile(
    r"""^[ \t*•-]*(?:\d+\. \**)?([^\W\d][\w -]{0,40}?)\**: ?\**[ \t]*["']?(\S[^\n]{0,200}?)["']?\r?$""", re.MULTILINE
)
_JSON_START = re.compile(r"""(?:\[\s*)?\{\s*"[^"\n]{1,80}":""")
_STRING = r"""(?:'((?:[^'\\\n]|\\.){0,400}+)'|"((?:[^"\\\n]|\\.){0,400}+)")"""
_QUOTED_PAIR = re.compile(rf"""(?:["']([^\W\d][\w -]{{0,40}}+)["']: ?|\b(\w{{1,40}}+)=){_STRING}|[{{}})]""")
_ELEMENT = re.compile(r"<(?:\w{1,20}:)?([\w-]{1,40}+)(?: [^<>]{0,200}+)?>([^<>]{1,400}+)</[^<>]{1,61}>|</")


def records_in(text: str, fields: Fields) -> Iterator[Any]:
    """Tables, `Name: value` lines, XML, Python's reprs, and JSON among other text."""
    if "\n" in text:
        for paragraph in re.split(r"\n\r?\n", text) if "|" in text or "--" in text else [text]:
            yield from _delimited(paragraph, fields)
            if "--" in paragraph:
                yield from _ruled(paragraph)
    if '":' in text:
        yield from _json(text)
    if "':" in text or "='" in text or '="' in text or '":' in text:
        pairs = _QUOTED_PAIR.findall(text)
        yield from _grouped((key or name, Unescaped(one or other).text) for key, name, one, other in pairs)
    if "</" in text:
        yield from _grouped((name, html.unescape(value)) for name, value in _ELEMENT.findall(text))
    if ": " in text or ":*" in text:
        yield from _grouped(_LABELLED_LINE.findall(text))


def _delimited(text: str, fields: Fields) -> Iterator[Record]:
    for header in _HEADER.finditer(text):
        if any(map(fields.role, header[0].split(header[1]))):
            with suppress(csv.Error):
                yield from _rows(csv.reader(text[header.start() :].splitlines(True), delimiter=header[1]), fields)
            return


def _rows(rows: Iterator[list[str]], fields: Fields) -> Iterator[Record]:
    """Another table may start after a blank line, unless there is one after every row."""
    first = names = next(rows)
    run, may_start = 1, False
    for row in rows:
        if not row:
            run, may_start = 0, may_start or run > 1
            continue
        if may_start and any(map(fields.role, row)) and all(map(_IS_HEADING, row)):
            names = row
        else:
            yield dict(zip(names, map(str.strip, row), strict=False))
        if names is not first and len(row) == len(first):  # what looked like headings may have been a row
            yield dict(zip(first, map(str.strip, row), strict=True))
        run, may_start = run + 1, False


def _ruled(text: str) -> Iterator[Record]:
    """The dashes under each heading give its column's place."""
    if header := _RULED_HEADER.search(text):
        starts = [rule.start() for rule in re.finditer(r"\S+", header[2])]
        places = list(map(slice, starts, [*starts[1:], None]))
        for line in text[header.end() :].splitlines():
            yield {header[1][place].strip(): line[place].strip() for place in places if place.start < len(line)}


def _json(text: str) -> Iterator[Any]:
    """A line at a time, or one document with words or a code fence around it."""
    if start := _JSON_START.search(text):
        with suppress(msgspec.DecodeError, RecursionError):
            yield msgspec.json.decode(text[start.start() : max(text.rfind("}"), text.rfind("]")) + 1])
            return
        for line in text.splitlines():
            with suppress(msgspec.DecodeError, RecursionError):
                if line.startswith("{"):
                    yield msgspec.json.decode(line)


def _grouped(pairs: Iterable[tuple[str, str]]) -> Iterator[Record]:
    """A record ends where a name comes again, or at an empty one."""
    record: Record = {}
    for name, value in pairs:
        if record and (not name or name in record):
            yield record
            record = {}
        if name:
            record[name] = value.strip()
    yield record
