"""The ways in which data keeps a field's name apart from its value: wrappers, entries, schemas and heading rows."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from kernel_gateway.privacy.text.field_roles import OTHER, PERSON, Fields, normal

SHEET_ROWS = 20  # that are looked at to tell a spreadsheet
TITLE_ROWS = 5  # that may come before its headings

# A key that only says how its value is typed or rendered, as in {"S": …}, {"stringValue": …} and {"$date": …}.
_HOLDS_VALUE = re.compile(
    r"\d*|[snmlvf]|[sn]s|(?:\w+_)?values?|value_\w+|val|(?:rich_|plain_)?text|content|string|str|number(?:_?(?:long|int))?"
    r"|date(?:_time)?|raw|formatted|full|freeform|simple|display|home|work|primary|lines?_?\d?|e164|fields|answers?"
    r"|(?:inter)?national(?:_number)?|items|data|formula|result"
).fullmatch
# A key that describes a value, or the field that it is in.
_DESCRIBES = re.compile(
    r"(?:\w+_)?(?:id|type|typename|url|uri|href|key|ref)|use|system|kind|label|description|format|pattern|example|default"
    r"|placeholder|message|error|hint|help|comment|annotations|period|meta(?:data)?|extension|links?|verified|lang"
    r"|locale|source|enum|required|title|any_of|one_of|all_of|properties"
).fullmatch
_NAME_KEYS = (
    *("name", "field_name", "column_name", "col_name", "display_name", "label", "title", "header", "field", "key"),
    *("question", "attribute", "property", "column", "system", "type", "ref", "slug", "text"),
)
_ID_KEY = re.compile(r"(?:\w+_)?id").fullmatch
_NAMES_COLUMNS = re.compile(
    r"col(?:umn)?|field|schema|head|meta|keys|names|labels|manifest|description|row_?type|result"
)
_IS_HEADING = re.compile(r"(?:[^\d@]|(?:19|20)\d\d(?:-\d\d)?+(?![\d-]))[^@]*").fullmatch
_DEPTH = 4


class Schema(NamedTuple):
    """The names of a table's columns. `source` is the list that gave them, which is no row."""

    names: tuple[str, ...]
    by_id: dict[str, str]
    source: object


@lru_cache(4096)
def holds_value(key: str) -> bool:
    return bool(_HOLDS_VALUE(normal(key)))


@lru_cache(4096)
def describes(key: str) -> bool:
    return bool(_DESCRIBES(normal(key)))


def scalar(value: Any, depth: int = _DEPTH) -> Any:
    """Returns the string or number inside any wrappers, or None."""
    if isinstance(value, dict):
        inner = [item for key, item in value.items() if holds_value(key) and not isinstance(item, list)]
        return scalar(inner[0], depth - 1) if inner and depth else None
    return None if isinstance(value, list) else value


def name_keys(keys: tuple[str, ...]) -> list[str]:
    """Returns the keys that could hold a field's name or id, the likeliest first."""
    by_name = {normal(key): key for key in keys}
    return [by_name[name] for name in _NAME_KEYS if name in by_name] + [by_name[it] for it in filter(_ID_KEY, by_name)]


def names_in(value: Any) -> Iterator[str]:
    """Yields what could be a field's name in a label, which may be an object that describes the field."""
    for each in map(value.get, name_keys(tuple(value))) if isinstance(value, dict) else [value]:
        if isinstance(each := scalar(each), str | int):
            yield str(each)


def may_name_columns(key: str) -> bool:
    return bool(_NAMES_COLUMNS.search(normal(key)))


def schemas_in(record: dict[str, Any], fields: Fields, depth: int = _DEPTH) -> Iterator[Schema]:
    """Yields each list of column names or descriptions that has a personal one, from a record and its members."""
    for key, value in record.items():
        if isinstance(value, dict | list) and value and may_name_columns(key):
            if isinstance(value, list):
                yield from filter(None, [_schema(value, fields)])
            elif depth:
                yield from schemas_in(value, fields, depth - 1)


def cells_of(row: Any) -> list[Any] | None:
    """Returns a row's cells, also where it wraps them, as in {"Data": […]}."""
    if isinstance(row, dict) and len(row) == 1:
        (row,) = row.values()
    return row if isinstance(row, list) else None


def heading_row(rows: list[Any], fields: Fields) -> tuple[int, tuple[str, ...]] | None:
    """Returns the place and the headings of the row that names a sheet's columns, if one of them is personal."""
    for index, row in enumerate(rows[: min(TITLE_ROWS, len(rows) - 1)]):
        if (cells := cells_of(row)) is None:
            return None
        names = tuple("" if (name := scalar(cell)) is None else str(name) for cell in cells)
        is_title = index + 2 < len(rows) and not any(names[1:]) and len(cells_of(rows[index + 2]) or ()) > 1
        if not is_title and any(_is_telling(name, fields) for name in names):
            return (index, names) if mostly(_IS_HEADING, list(filter(None, names))) else None
    return None


def mostly(is_heading: Callable[[str], object], cells: list[str]) -> bool:
    """Tells whether a row reads as headings. One in five may be odd, such as `1st visit` or `<18`."""
    return 5 * sum(not is_heading(cell) for cell in cells) <= len(cells)


def runs_downwards(rows: list[Any], fields: Fields) -> bool:
    """Tells whether each row starts with a field's name, as in a list of pairs or a transposed table."""
    top = [row for row in rows[: 5 * SHEET_ROWS] if isinstance(row, list) and row]
    if not top or not all(isinstance(row[0], str) for row in top):
        return False

    def names_a_value(cell: Any) -> bool:
        return isinstance(cell, str) and fields.role(cell) not in (None, OTHER, PERSON)

    across = [any(map(names_a_value, row[1:])) for row in top[:TITLE_ROWS]]
    down = {row[0] for row in top if names_a_value(row[0])}
    is_titled = not any(top[0][1:])
    if across[min(is_titled, len(top) - 1)] or (any(across) and len(down) < 2):
        return False
    if any(names_a_value(row[0]) for row in top[1:]):
        return len(down) > 1 or not is_titled
    # Headings are written alike, and a name is seldom written as its field is.
    first = top[0]
    return (
        names_a_value(first[0]) and len(first) == 2 and (len(top) == 1 or first[0].islower() != str(first[1]).islower())
    )


def _schema(columns: list[Any], fields: Fields) -> Schema | None:
    names, by_id = list[str](), dict[str, str]()
    for column in columns:
        if isinstance(column, list) and len(column) > 1 and column[-1] is None:  # as a cursor describes it
            column = column[0]
        if not isinstance(column, str | dict) or not (found := list(names_in(column))):
            return None
        names.append(next(filter(fields.role, found), found[0]))
        by_id |= dict.fromkeys(found[1:], names[-1])
    return Schema(tuple(names), by_id, columns) if any(_is_telling(name, fields) for name in names) else None


def _is_telling(name: str, fields: Fields) -> bool:
    return fields.role(name) not in (None, OTHER)
