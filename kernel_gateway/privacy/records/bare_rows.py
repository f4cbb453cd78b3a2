"""Names the columns of rows that have no headings, as a query or a script in a page returns them, by their values.

A column of e-mail addresses shows that the rows are people's. Without one, nothing is guessed.
"""

import re
from collections.abc import Callable
from datetime import date
from typing import Any

from kernel_gateway.privacy.prose.lexicon import look_up
from kernel_gateway.privacy.records.roles import has_street
from kernel_gateway.privacy.records.values import MIN_UNNAMED_PEOPLE, is_written_as_name

_SAMPLE = 20
_MIN_AGE, _MIN_AGE_RANGE = 16, 10
_NO_VALUE = ("", "NULL", "null", "None")
_IS_EMAIL = re.compile(r"[^\s@]+@[^\s@]+\.[^\s@]+").fullmatch
_IS_DATE = re.compile(r"(?:19|20)\d\d-\d\d-\d\d(?:[T ]00:00.*)?").fullmatch
_IS_POSTCODE = re.compile(r"\d{5}(?:-\d{3,4})?|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z][A-Z\d]").fullmatch


def headings_for(rows: list[Any]) -> tuple[str, ...] | None:
    """Returns a name for each column that is personal and an empty one for the others, if these are people's rows."""
    sample = rows[:_SAMPLE]
    if len(sample) < MIN_UNNAMED_PEOPLE or not all(isinstance(row, list) and len(row) > 1 for row in sample[:-1]):
        return None
    sample = [row for row in sample if isinstance(row, list) and len(row) == len(sample[0])]  # the last may be cut
    columns = [
        [it for it in cells if isinstance(it, str) and it not in _NO_VALUE] for cells in zip(*sample, strict=True)
    ]
    if not any(_mostly(_IS_EMAIL, column) for column in columns) or not all(isinstance(row, list) for row in rows):
        return None
    names = list(map(_heading, columns))
    if "address" in names:
        names = [name or "postcode" * _mostly(_IS_POSTCODE, it) for name, it in zip(names, columns, strict=True)]
    return tuple(names) if set(names) - {"", "email"} else None


def _heading(column: list[str]) -> str:
    if _mostly(_IS_EMAIL, column):
        return "email"
    if len(set(column)) < max(MIN_UNNAMED_PEOPLE, 0.75 * len(column)):  # such as countries, teams or plans
        return ""
    if all(map(_IS_DATE, column)):
        years = [int(day[:4]) for day in column]
        are_adults = max(years) <= date.today().year - _MIN_AGE and max(years) - min(years) >= _MIN_AGE_RANGE
        return "birth_date" * are_adults
    if 3 * sum(map(has_street, column)) >= len(column):
        return "address"
    return "full_name" * (_mostly(is_written_as_name, column) and _mostly(_has_only_names, column))


def _has_only_names(value: str) -> bool:
    return all((it.is_given or it.is_surname) and not it.is_common for it in map(look_up, value.split()))


def _mostly(is_such: Callable[[str], object], column: list[str]) -> bool:
    return len(column) >= MIN_UNNAMED_PEOPLE and 2 * sum(bool(is_such(cell)) for cell in column) >= len(column)
