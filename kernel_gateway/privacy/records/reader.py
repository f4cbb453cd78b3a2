"""The personal values in plain data and in text, by role."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.records import brackets, texts
from kernel_gateway.privacy.records.roles import UNEXPLAINED
from kernel_gateway.privacy.records.values import MIN_UNNAMED_PEOPLE, accepted, is_listed_name, kind_of_role
from kernel_gateway.privacy.records.walk import Column, Walk, Wrapped
from kernel_gateway.privacy.text.field_roles import DESTINATION, LOCATION, PARTY, PERSON, Fields
from kernel_gateway.privacy.tokens.table import TOKEN

_MAX_NESTED_TEXTS = 3
_NO_VALUE = ("", "null", "NULL", "None", "true", "false", "…", "·")
_OF_MIXED_VALUES = (UNEXPLAINED, PARTY, DESTINATION, LOCATION)
_FIRST_ROWS_CHARS = 4000
_FULL_NAMES = re.compile(r"""': ["']([^"\d:]{2,40}? [^\W\d_a-z][^"\d:]{1,40}?)["'][,}]""").findall


class PersonalColumn(NamedTuple):
    """The personal values of one column, without their padding, and the keys that they were under."""

    role: str
    values: list[str]
    keys: list[Any]
    are_whole: bool = True


class RecordReader:
    """Finds the personal values in records, by the roles of their fields."""

    def __init__(self, settings: Pii) -> None:
        self.fields = Fields(settings.fields)
        self._kinds = settings.masked_kinds
        self._kept = {value.casefold() for value in settings.keep}

    def in_text(self, text: str, nesting: int = _MAX_NESTED_TEXTS) -> Iterator[PersonalColumn]:
        if records := list(filter(None, texts.records_in(text, self.fields))):
            yield from self.in_columns(Walk(self.fields).columns(records), nesting - 1)

    def in_columns(
        self, columns: Iterable[Column], nesting: int = _MAX_NESTED_TEXTS, others: list[str] | None = None
    ) -> Iterator[PersonalColumn]:
        """Yields the columns' personal values, and those of records in their other strings, which go in `others`."""
        rest: list[str] = []
        for column in columns:
            found = self.personal(column)
            if column.role and (parts := self._parts(column, found)):
                yield PersonalColumn(column.role, parts, column.keys, are_whole=False)
            elif column.role and found:
                yield PersonalColumn(column.role, found, column.keys)
            if column.values and isinstance(column.values[0], str) and len(found) < len(column.values):
                rest += dict.fromkeys(column.values).keys() - found if found else dict.fromkeys(column.values)
        if others is not None:
            others += rest
        if nesting and (rest := list(filter(texts.may_hold_records, rest))):
            documents, rest = _decoded(rest)
            yield from self.in_columns(Walk(self.fields).columns(documents), nesting - 1, others)
            yield from self.in_text(texts.BETWEEN.join(rest), nesting)

    def personal(self, column: Column) -> list[str]:
        """Returns the column's personal values, each once."""
        if not column.role or kind_of_role(column.role) not in self._kinds:
            return []
        found = accepted(column.role, column.values, self.fields, is_doubtful=column.is_doubtful)
        if self._kept:
            found = [value for value in found if value.casefold() not in self._kept]
        return [value for value in found if not TOKEN.search(value)] if "[" in "".join(found) else found

    def _parts(self, column: Column, found: list[str]) -> list[str]:
        """Returns the lines of a personal column's cells, if some of them are broken over several."""
        if not (column.role and column.values and isinstance(column.values[0], Wrapped)):
            return []
        if column.role in _OF_MIXED_VALUES or kind_of_role(column.role) not in self._kinds:
            return []
        lines = [line for line in dict.fromkeys(column.values) if line not in _NO_VALUE]
        if column.role == PERSON:  # or it may hold ids
            lines = [line for line in lines if line[0].isupper() and not any(map(str.isdigit, line))]
        return lines if len(lines) > len(found) else []


def _decoded(strings: list[str]) -> tuple[list[Any], list[str]]:
    """Returns the decoded values of the strings that are JSON or Python's rows of people, and the other strings."""
    documents, rest = [], []
    for string in strings:
        if string.startswith(("{", "[")):
            with suppress(msgspec.DecodeError, RecursionError, UnicodeEncodeError):
                documents.append(msgspec.json.decode(string.encode()))
                continue
        if _are_rows_of_people(string):
            documents.append(brackets.read(string))
        else:
            rest.append(string)
    return documents, rest


def _are_rows_of_people(string: str) -> bool:
    """Tells whether a string is rows in Python's notation, the first of which have people's names in any field.

    Other text is read only where it names a personal field, since reading is slow.
    """
    if not string.startswith("[{'") or "\n" in string:
        return False
    return sum(map(is_listed_name, set(_FULL_NAMES(string, 0, _FIRST_ROWS_CHARS)))) >= MIN_UNNAMED_PEOPLE
