"""The personal fields in a tool's result. Like records are read a column at a time, which keeps the loops in C."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, compress, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from kernel_gateway.privacy.fields import BARE_NAME, CITY, OTHER, PERSON, POSTCODE, Fields, normal

# A field that takes its meaning from the one around it, as in {"phone": {"number": …}} or {"dob": {"0": …}}.
_INHERITS = re.compile(r"\d+|values?|number|text|content|raw|formatted|full|home|work|primary|line_?\d|lines|e164|date")
_OWN_CONTACT = re.compile(
    r"(?:(?:work|home|personal|primary|user|cell|mobile)_?)?(?:e?_?mail(?:_?address)?|(?:tele)?phone(?:_?number)?)s?"
    r"|mobile|ssn|dob|(?:date_of_)?birth_?(?:date|day)?|(?:first|last|given|family)_?name"
)
_OF_A_THING = re.compile(
    r"sku|price|version|size|path|mime_?type|stars|stargazers_count|default_branch|industry|opening_hours|subject"
)
_LABELLED_LINE = re.compile(r"^[ \t*-]*([^\W\d][\w ]{0,40}?)\**: ?\**[ \t]*(\S[^\n]{0,200})$", re.MULTILINE)
_TABLE_HEADER = re.compile(
    r"""^\|? ?"?[^\W\d][\w ]{0,40}"? ?([,\t|;])(?: ?"?[\w ]{1,40}"? ?\1)*+[\w "]{0,42}\r?$""", re.M
)
_SENDER = re.compile(r"""(?:^|[,:"] ?)([^\W\d][^\n\0<>@,:"]{2,60}?)"? <[^\s<>@]{1,64}@""", re.MULTILINE)
MAX_DEPTH = 100


class Column(NamedTuple):
    """`holders[i][keys[i]]` is `values[i]`. The values are all strings or all numbers."""

    role: str | None
    values: list[Any]
    holders: list[Any]
    keys: list[Any]

    def where(self, chosen: list[bool]) -> "Column":
        return Column(self.role, *(list(compress(items, chosen)) for items in self[1:]))


class Walk:
    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self.is_too_deep = False
        self.objects: list[list[dict[str, Any]]] = []
        # JSON that was inside a string: what holds it, the key, the string, and a list around what it says.
        self.embedded: list[tuple[Any, Any, str, list[Any]]] = []

    def columns(self, root: list[Any]) -> Iterator[Column]:
        """Every string and number under `root`, once."""
        yield from self._split(Column(None, [root], [None], [None]), 0)

    def told(self, texts: list[str]) -> Iterator[Column]:
        """What text says in CSV, a Markdown table, `Name: value` lines or a mail header. Only the values are real."""
        if "<" in (joined := "\n".join(texts)) and "@" in joined:
            yield Column(BARE_NAME, _SENDER.findall(joined), [], [])
        if ":" not in joined and joined.count("\n") < len(texts):
            return
        records: list[Any] = []
        for text in texts:
            if "\n" in text:
                records += self._table(text)
            if ": " in text or ":*" in text:
                records += _labelled(text)
        yield from (column for column in Walk(self._fields).columns(records) if column.role)

    def _table(self, text: str) -> list[dict[str, str]]:
        for header in _TABLE_HEADER.finditer(text):
            if any(map(self._fields.role, header[0].split(header[1]))):
                with suppress(csv.Error):
                    names, *rows = csv.reader(text[header.start() :].splitlines(True), delimiter=header[1])
                    return [dict(zip(names, map(str.strip, row), strict=False)) for row in rows]
                break
        return []

    def _split(self, column: Column, depth: int) -> Iterator[Column]:
        if depth > MAX_DEPTH:
            self.is_too_deep = True
            return
        types = set(map(type, column.values))
        for sort in sorted(types, key=str):
            part = column if len(types) == 1 else column.where([type(value) is sort for value in column.values])
            if sort is dict:
                yield from self._objects(part.values, part.role, depth + 1)
            elif sort is list:
                sizes = list(map(len, part.values))
                holders, keys = chain(*map(repeat, part.values, sizes)), chain(*map(range, sizes))
                yield from self._split(
                    Column(part.role, list(chain(*part.values)), list(holders), list(keys)), depth + 1
                )
            elif sort is str:
                yield from self._strings(part, depth + 1)
            elif sort in (int, float):
                yield part

    def _strings(self, column: Column, depth: int) -> Iterator[Column]:
        if '"' not in "".join(column.values):
            yield column
            return
        is_text, roots = [], []
        for value, holder, key in zip(*column[1:], strict=True):
            root = None
            if value.startswith(("{", "[")):
                with suppress(msgspec.DecodeError):
                    roots.append(root := [msgspec.json.decode(value)])
                    self.embedded.append((holder, key, value, root))
            is_text.append(root is None)
        yield column.where(is_text)
        yield from self._split(Column(column.role, roots, [], []), depth)

    def _objects(self, objects: list[dict[str, Any]], outer: str | None, depth: int) -> Iterator[Column]:
        alike = defaultdict[tuple[str, ...], list[dict[str, Any]]](list)
        for names, record in zip(map(tuple, objects), objects, strict=True):
            alike[names].append(record)
        for names, records in alike.items():
            self.objects.append(records)
            by_role = defaultdict[str | None, list[str]](list)
            for name, role in zip(names, self._roles(names, outer), strict=True):
                by_role[role].append(name)
            if "columns" in names:
                yield from self._grids(records, depth)
            for role, fields in by_role.items():
                # One record with many keys is a mapping from ids, whose values are alike.
                for group in [fields] if len(fields) > len(records) else [[name] for name in fields]:
                    values = list(chain(*(map(itemgetter(name), records) for name in group)))
                    keys = list(chain(*(repeat(name, len(records)) for name in group)))
                    yield from self._split(Column(role, values, records * len(group), keys), depth)

    def _grids(self, records: list[dict[str, Any]], depth: int) -> Iterator[Column]:
        """A query's result, as {"columns": […], "rows": [[…], …]}. Its cells come again later, with no role."""
        for record in records:
            heads, rows = record["columns"], next(filter(None, map(record.get, ("rows", "data", "values"))), None)
            if isinstance(heads, list) and isinstance(rows, list):
                names = tuple(str(head.get("name") if isinstance(head, dict) else head) for head in heads)
                rows = [row for row in rows if isinstance(row, list) and len(row) == len(names)]
                for index, role in enumerate(self._roles(names, None)):
                    if role:
                        cells = list(map(itemgetter(index), rows))
                        yield from self._split(Column(role, cells, rows, [index] * len(rows)), depth)

    def _roles(self, names: tuple[str, ...], outer: str | None) -> Iterator[str | None]:
        roles = [None if name.isdigit() else self._fields.role(name) for name in names]

        def has(is_such: Callable[[str], object]) -> bool:
            return any(map(is_such, map(normal, names)))

        is_person = BARE_NAME in roles and (
            outer in (PERSON, "NAME", BARE_NAME, "EMAIL")
            or {"first", "last"} <= {*names}
            or has(_OWN_CONTACT.fullmatch)
            or (outer == "ADDRESS" and "ADDRESS" in roles)
        )
        is_person = is_person and not has(_OF_A_THING.fullmatch)
        for name, role in zip(names, roles, strict=True):
            if outer and role in (None, OTHER) and _INHERITS.fullmatch(normal(name)):
                yield outer
            elif role == BARE_NAME:
                yield role if is_person else None
            elif role == CITY:
                yield role if outer == "ADDRESS" else None
            elif role == POSTCODE:
                yield (
                    role if outer in ("ADDRESS", PERSON) or "ADDRESS" in roles or has(_OWN_CONTACT.fullmatch) else None
                )
            else:
                yield None if role == OTHER else role


def _labelled(text: str) -> Iterator[dict[str, str]]:
    record: dict[str, str] = {}
    for label, value in _LABELLED_LINE.findall(text):
        if label in record:
            yield record
            record = {}
        record[label] = value.strip()
    yield record
