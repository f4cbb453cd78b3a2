"""The personal fields in a tool's result. Like records are read a column at a time, which keeps the loops in C."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, compress, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from kernel_gateway.privacy.fields import BARE_NAME, CITY, OTHER, PARTY, PERSON, POSTCODE, Fields, normal
from kernel_gateway.privacy.texts import PERIOD, records_in

# A field that takes its meaning from the one around it, as in {"phone": {"number": …}} or {"dob": {"0": …}}.
_INHERITS = re.compile(
    r"\d+|values?|number|(?:rich_|plain_)?text|content|raw|formatted|full|home|work|primary|line_?\d|lines|e164|date"
)
_OF_A_PERSON = re.compile(r"ssn|dob|(?:date_of_)?birth_?(?:date|day)?|(?:first|last|given|family)_?name")
_OWN_CONTACT = re.compile(
    r"(?:(?:work|home|personal|primary|user|cell|mobile)_?)?(?:e?_?mail(?:_?address)?|(?:tele)?phone(?:_?number)?)s?"
    rf"|mobile|last_?4|{_OF_A_PERSON.pattern}"
)
_OF_A_THING = re.compile(r"sku|price|size|path|mime_?type|stars|stargazers_count|default_branch|opening_hours")
_OF_EITHER = re.compile(r"version|industry|subject")  # also of a lead, or of what someone wrote in a form
_SENDER = re.compile(r"""(?:^|[,:"] ?)([^\W\d][^\n\0<>@,:"]{2,60}?)"? <[^\s<>@]{1,64}@""", re.MULTILINE)
_IS_HEADING = re.compile(rf"(?:[^\d@]|{PERIOD})[^@]*").fullmatch
MAX_DEPTH = 100
SHEET_ROWS = 20  # that are looked at to tell a spreadsheet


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
        """What text says in a mail header, or in records of its own. Only the values are real."""
        if "<" in (joined := "\n".join(texts)) and "@" in joined:
            yield Column(BARE_NAME, _SENDER.findall(joined), [], [])
        if any(map(joined.__contains__, (":", "=", "</"))) or joined.count("\n") >= len(texts):
            records = [record for text in texts for record in records_in(text, self._fields) if record]
            yield from (column for column in Walk(self._fields).columns(records) if column.role)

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
                yield from self._sheets(part.values)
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
                with suppress(msgspec.DecodeError, RecursionError):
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
                for record in records:
                    rows = next(filter(None, map(record.get, ("rows", "data", "values"))), None)
                    yield from self._grid(record["columns"], rows)
            if "value" in names:
                yield from self._entries(records)
            for role, fields in by_role.items():
                # One record with many keys is a mapping from ids, whose values are alike.
                for group in [fields] if len(fields) > len(records) else [[name] for name in fields]:
                    values = list(chain(*(map(itemgetter(name), records) for name in group)))
                    keys = list(chain(*(repeat(name, len(records)) for name in group)))
                    yield from self._split(Column(role, values, records * len(group), keys), depth)

    def _grid(self, heads: Any, rows: Any) -> Iterator[Column]:
        """Rows that are arrays. Like those of `_entries`, its cells come again later, with no role."""
        if isinstance(heads, list) and isinstance(rows, list):
            names = tuple(str(head.get("name") if isinstance(head, dict) else head) for head in heads)
            for index, role in enumerate(self._roles(names, None)):
                if role:
                    yield from _cells(role, [row for row in rows if isinstance(row, list) and len(row) > index], index)

    def _sheets(self, arrays: list[list[Any]]) -> Iterator[Column]:
        """A spreadsheet's first row is its headings. A schema's fields, or a list of pairs, run downwards."""
        role = self._fields.role
        for rows in arrays:
            if len(rows) > 1 and isinstance(heads := rows[0], list) and _are_headings(heads):
                firsts = [str(row[0]) for row in rows[1:SHEET_ROWS] if isinstance(row, list) and row]
                if not any(role(first) not in (None, OTHER, PERSON) for first in firsts):
                    yield from self._grid(heads, rows[1:])

    def _entries(self, records: list[dict[str, Any]]) -> Iterator[Column]:
        """A form's answers or custom fields, as {"name": "Surname", "value": …}."""
        if key := next(filter(records[0].__contains__, ("name", "key", "label", "field", "title")), None):
            by_role = defaultdict[str | None, list[dict[str, Any]]](list)
            for record in records:
                by_role[self._fields.role(record[key]) if isinstance(record[key], str) else None].append(record)
            for role, holders in by_role.items():
                if role not in (None, OTHER, BARE_NAME, CITY):
                    yield from _cells(role, holders, "value")

    def _roles(self, names: tuple[str, ...], outer: str | None) -> Iterator[str | None]:
        roles = [None if name.isdigit() else self._fields.role(name) for name in names]

        def has(is_such: Callable[[str], object]) -> bool:
            return any(map(is_such, map(normal, names)))

        is_person = BARE_NAME in roles and (
            outer in (PERSON, PARTY, "NAME", BARE_NAME, "EMAIL")
            or {"first", "last"} <= {*names}
            or has(_OWN_CONTACT.fullmatch)
            or (outer == "ADDRESS" and "ADDRESS" in roles)
        )
        bare = BARE_NAME if is_person else None
        if is_person and not has(_OF_A_PERSON.fullmatch) and (has(_OF_A_THING.fullmatch) or has(_OF_EITHER.fullmatch)):
            is_likely = outer == PERSON or ("EMAIL" in roles and not has(_OF_A_THING.fullmatch))
            bare = PERSON if is_likely else None  # which takes only what reads as a full name
        for name, role in zip(names, roles, strict=True):
            if outer and role in (None, OTHER) and _INHERITS.fullmatch(normal(name)):
                yield outer
            elif role == BARE_NAME:
                yield bare
            elif role == CITY:
                yield role if outer == "ADDRESS" else None
            elif role == POSTCODE:
                yield (
                    role if outer in ("ADDRESS", PERSON) or "ADDRESS" in roles or has(_OWN_CONTACT.fullmatch) else None
                )
            else:
                yield None if role == OTHER else role


def _cells(role: str | None, holders: list[Any], key: Any) -> Iterator[Column]:
    """Strings and numbers only: anything nested would be walked twice at each level."""
    for sort in (str, int, float):
        if chosen := [holder for holder in holders if type(holder[key]) is sort]:
            yield Column(role, list(map(itemgetter(key), chosen)), chosen, [key] * len(chosen))


def _are_headings(cells: list[Any]) -> bool:
    """Some may be blank, or years."""
    return all(isinstance(cell, str | int) and _IS_HEADING(str(cell)) for cell in cells if cell not in (None, ""))
