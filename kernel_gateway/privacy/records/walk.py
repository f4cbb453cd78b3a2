"""Reads plain data as columns of values with their roles. Like records are read together, for speed."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import chain, compress, repeat
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from kernel_gateway.privacy.records import bare_rows, layouts, roles
from kernel_gateway.privacy.records.layouts import Schema
from kernel_gateway.privacy.records.values import MIN_UNNAMED_PEOPLE, are_people
from kernel_gateway.privacy.text.field_roles import (
    BARE_NAME,
    CITY,
    COORDINATE,
    DESTINATION,
    OTHER,
    PARTY,
    PERSON,
    POSTCODE,
    Fields,
)

MAX_DEPTH = 100

_Item = TypeVar("_Item")
_Record = dict[str, Any]
_SAMPLE = 20
_NEVER_WRAPPED = (None, PERSON, PARTY, DESTINATION, "SECRET")
_ROW_KEYS = ("row", "values", "data")


class Unquoted(str):
    """A value that was read from a text with nothing to mark it as data, so it may be code or a description."""

    __slots__ = ()


class Wrapped(str):
    """One line of a cell, in a table that breaks its long cells over several lines."""

    __slots__ = ()


class Column(NamedTuple):
    """Values that have one role, each with the place where it is held.

    `holders[i][keys[i]]` is `values[i]`. In a column that `Walk` yields, the values are all of one type.
    """

    role: str | None
    values: list[Any]
    holders: list[Any]
    keys: list[Any]
    is_doubtful: bool = False  # its role may be wrong, so a value has to look the part

    def where(self, chosen: list[bool]) -> "Column":
        values, holders, keys = (list(compress(items, chosen)) for items in self[1:4])
        return Column(self.role, values, holders, keys, self.is_doubtful)


class _Scope(NamedTuple):
    """What the data around a column says of it."""

    depth: int = 0
    schemas: tuple[Schema, ...] = ()
    is_listed: bool = False  # within a list that came after the schemas, and so perhaps a row


class Walk:
    """One pass over plain data, which yields its values in columns and keeps the objects that it met."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self.is_too_deep = False
        self._pending: list[Column] = []  # what lies too deep to be read by recursion
        self.objects: list[list[_Record]] = []  # in groups that have the same keys

    def columns(self, root: list[Any]) -> Iterator[Column]:
        """Yields every string and number under `root`, once."""
        self._pending.append(Column(None, list(root), [root] * len(root), list(range(len(root)))))
        while self._pending:
            yield from self._split(self._pending.pop(), _Scope())

    def _split(self, column: Column, scope: _Scope) -> Iterator[Column]:
        if scope.depth > MAX_DEPTH:
            self.is_too_deep = True
            self._pending.append(column)
            return
        inner, types = scope._replace(depth=scope.depth + 1), set(map(type, column.values))
        for sort in sorted(types, key=str):
            part = column if len(types) == 1 else column.where([type(value) is sort for value in column.values])
            if part.role == roles.UNKNOWN:
                part = part._replace(role=roles.UNEXPLAINED if sort is str else None)
            elif part.role is None and sort is str and self._is_unnamed(part):
                part = part._replace(role=roles.UNEXPLAINED)
            if sort is dict:
                for names, records in _grouped(part.values, tuple).items():
                    self.objects.append(records)
                    yield from self._alike(names, records, part, inner)
            elif sort is list:
                yield from self._arrays(part, inner)
            elif sort is Unquoted:
                yield part._replace(is_doubtful=True)
            elif sort in (str, Wrapped, int, float):
                yield part

    def _is_unnamed(self, column: Column) -> bool:
        """Tells whether a column is of one field whose name says nothing, and has enough values to be judged by."""
        key = column.keys[0]
        is_field = isinstance(key, str) and key == column.keys[-1] and self._fields.role(key) is None
        return is_field and len(set(column.values)) >= MIN_UNNAMED_PEOPLE

    def _name_sign(self, headings: tuple[str, ...], keys: Iterable[Any], holders: list[Any]) -> set[str]:
        """Returns HAS_NAME for records that have a town or a postcode, and a name that reads as a person's."""
        own = list(map(self._fields.role, headings))
        for key, role in zip(keys, own, strict=False) if CITY in own or POSTCODE in own else ():
            if role in (BARE_NAME, PERSON):
                names = (holder[key] for holder in holders[:_SAMPLE])
                if are_people([name.strip() for name in names if isinstance(name, str)]):
                    return {roles.HAS_NAME}
        return set()

    def _alike(self, names: tuple[str, ...], records: list[_Record], outer: Column, scope: _Scope) -> Iterator[Column]:
        """Reads records that have the same keys. One that holds the names of a table's columns is read by itself."""
        containers = [name for name in names if layouts.may_name_columns(name)] if len(names) > 1 else []
        if any(isinstance(records[0][name], dict | list) for name in containers):
            rest = []
            for record in records:
                if schemas := tuple(layouts.schemas_in(record, self._fields)):
                    yield from self._records(names, [record], outer, _Scope(scope.depth, schemas))
                else:
                    rest.append(record)
            records = rest
        if records:
            yield from self._records(names, records, outer, scope)

    def _records(
        self, names: tuple[str, ...], records: list[_Record], outer: Column, scope: _Scope
    ) -> Iterator[Column]:
        fields = self._fields
        if value_keys := self._value_keys(names, records[0]):
            entries = _grouped(records, partial(self._label, layouts.name_keys(names), scope.schemas))
            records = entries.pop("", [])
            for label, role in zip(entries, roles.roles_of(tuple(entries), outer.role, fields), strict=True):
                of_keys = [role if name in value_keys else None for name in names]
                yield from self._fields_of(names, of_keys, entries[label], scope)
        headings = tuple(_heading(name, scope.schemas) for name in names) if scope.schemas else names
        needs_signs = not {BARE_NAME, COORDINATE}.isdisjoint(map(fields.role, headings))
        for signs, alike in self._by_signs(roles.telling_keys(names) if needs_signs else [], records).items():
            found = roles.roles_of(headings, outer.role, fields, signs | self._name_sign(headings, names, alike))
            is_wrapper = outer.role not in _NEVER_WRAPPED and self._wrap(names, alike[0], found, outer)
            yield from self._fields_of(names, found, alike, scope, is_doubtful=is_wrapper or outer.is_doubtful)

    def _fields_of(
        self,
        names: Iterable[Any],
        found: list[str | None],
        holders: list[Any],
        scope: _Scope,
        *,
        is_doubtful: bool = False,
    ) -> Iterator[Column]:
        by_role = defaultdict[str | None, list[Any]](list)
        for name, role in zip(names, found, strict=True):
            by_role[None if role == OTHER else role].append(name)
        for role, keys in by_role.items():
            # One record with many keys is a mapping from ids, whose values are alike.
            is_mapping = len(keys) > len(holders) and (role != roles.UNKNOWN or len(holders) == 1)
            for group in [keys] if is_mapping else [[key] for key in keys]:
                values = list(chain(*(map(itemgetter(key), holders) for key in group)))
                each_key = list(chain(*(repeat(key, len(holders)) for key in group)))
                yield from self._split(Column(role, values, holders * len(group), each_key, is_doubtful), scope)

    def _wrap(self, names: tuple[str, ...], record: _Record, found: list[str | None], outer: Column) -> bool:
        """Gives the outer role to the field that the record's type names, or to its only one, which is a guess."""
        if any(found):
            return False
        if (typed := record.get("type")) in names and isinstance(typed, str) and typed != "type":
            found[names.index(typed)] = outer.role
            return False
        contents = [name for name in names if isinstance(record[name], list) or not layouts.describes(name)]
        if is_guess := len(contents) == 1 and self._fields.role(contents[0]) is None:
            found[names.index(contents[0])] = outer.role
        return is_guess

    def _value_keys(self, names: tuple[str, ...], record: _Record) -> list[str]:
        """Returns where the value is, if records with these keys can be entries such as {"name": …, "value": …}."""
        if len(names) < 2 or not (labels := layouts.name_keys(names)):
            return []
        return [
            name for name in names if (layouts.holds_value(name) or name == record.get("type")) and name != labels[0]
        ]

    def _label(self, keys: list[str], schemas: tuple[Schema, ...], record: _Record) -> str:
        """Returns the name of the field that an entry holds, if it is one with a role."""
        for key in keys:
            for name in layouts.names_in(record[key]):
                if self._fields.role(name := _heading(name, schemas)) not in (None, OTHER):
                    return name
        return ""

    def _by_signs(self, keys: list[str], records: list[_Record]) -> dict[frozenset[str | None], list[_Record]]:
        """Groups records by what their own values say that they are."""
        signs = []
        for key in keys:
            values = list(map(itemgetter(key), records))
            says = partial(roles.what_it_says, key, fields=self._fields)
            if set(map(type, values)) <= {str, Unquoted, type(None)}:
                signs.append(list(map(roles.what_they_say(key, values, self._fields).get, values)))
            elif any(isinstance(value, str | dict | list) for value in values):
                signs.append(list(map(says, values)))
        signs = [column for column in signs if any(column)]
        if all(len(set(column)) == 1 for column in signs):
            return {frozenset(column[0] for column in signs): records} if records else {}
        of_each = map(frozenset, zip(*signs, strict=True))
        return _grouped(records, lambda _: next(of_each))

    def _arrays(self, column: Column, scope: _Scope) -> Iterator[Column]:
        arrays = column.values
        for schema in scope.schemas:
            is_row = [_is_row(array, key, schema, scope) for array, key in zip(arrays, column.keys, strict=True)]
            yield from self._rows(schema.names, list(compress(arrays, is_row)), column.role, scope)
            column = column.where([not it for it in is_row])
            arrays = column.values
        rest = []
        for array in arrays:
            if not array or layouts.cells_of(array[0]) is None:
                rest.append(array)
            elif layouts.runs_downwards(array, self._fields):
                yield from self._pairs(array, column.role, scope)
            elif heading := layouts.heading_row(array, self._fields):
                yield from self._sheet(array, *heading, column.role, scope)
            elif column.role is None and (names := bare_rows.headings_for(array)):
                yield from self._rows(names, array, None, scope)
            else:
                rest.append(array)
        yield from self._items(rest, column, scope._replace(is_listed=True))

    def _items(self, arrays: list[list[Any]], outer: Column, scope: _Scope) -> Iterator[Column]:
        sizes = list(map(len, arrays))
        holders, keys = chain(*map(repeat, arrays, sizes)), chain(*map(range, sizes))
        column = Column(outer.role, list(chain(*arrays)), list(holders), list(keys), outer.is_doubtful)
        return self._split(column, scope)

    def _rows(
        self, names: tuple[str, ...], rows: list[list[Any]], outer: str | None, scope: _Scope
    ) -> Iterator[Column]:
        """Reads rows of cells as records. A row may be shorter or longer than its headings."""
        telling = [(index, name) for index, name in enumerate(names) if name in roles.telling_keys(names)]
        for size, alike in _grouped(rows, len).items():
            signs = frozenset(roles.what_it_says(name, alike[0][at], self._fields) for at, name in telling if at < size)
            found = roles.roles_of(names, outer, self._fields, signs | self._name_sign(names, range(size), alike))
            yield from self._fields_of(range(size), (found + [None] * size)[:size], alike, _Scope(scope.depth))

    def _sheet(
        self, array: list[Any], index: int, names: tuple[str, ...], outer: str | None, scope: _Scope
    ) -> Iterator[Column]:
        """Reads an array whose item at `index` is the headings of those after it."""
        places = range(len(array))
        is_row = [at > index and _is_flat(layouts.cells_of(item)) for at, item in enumerate(array)]
        rows = list(compress(array, is_row))
        self.objects += _grouped([row for row in rows if isinstance(row, dict)], tuple).values()
        yield from self._rows(names, list(filter(None, map(layouts.cells_of, rows))), outer, scope)
        rest = Column(None, array, [array] * len(array), list(places)).where([not it for it in is_row])
        # The rows may also come together as one later item.
        yield from self._split(rest, _Scope(scope.depth, (Schema(names, {}, layouts.cells_of(array[index])),)))

    def _pairs(self, array: list[Any], outer: str | None, scope: _Scope) -> Iterator[Column]:
        """Reads an array whose rows each hold a field's name and then its values."""
        is_pair = [isinstance(row, list) and len(row) > 1 and isinstance(row[0], str) for row in array]
        by_name = _grouped(list(compress(array, is_pair)), itemgetter(0))
        for rows, role in zip(by_name.values(), roles.roles_of(tuple(by_name), outer, self._fields), strict=True):
            for size, alike in _grouped(rows, len).items():
                yield from self._fields_of(range(size), [None, *[role] * (size - 1)], alike, scope, is_doubtful=True)
        rest = Column(None, array, [array] * len(array), list(range(len(array))))
        yield from self._split(rest.where([not it for it in is_pair]), scope)


def _grouped(items: list[_Item], key_of: Callable[[_Item], Hashable]) -> dict[Any, list[_Item]]:
    groups = defaultdict[Hashable, list[_Item]](list)
    for key, item in zip(map(key_of, items), items, strict=True):
        groups[key].append(item)
    return groups


def _heading(name: str, schemas: tuple[Schema, ...]) -> str:
    """Returns the name of the column that has this id, or else the name itself."""
    return next((schema.by_id[name] for schema in schemas if name in schema.by_id), name)


def _is_flat(cells: list[Any] | None) -> bool:
    """Tells whether a list is a row of cells, and not a list of rows or records."""
    return bool(cells) and any(layouts.scalar(cell) is not None for cell in cells or ())


def _is_row(array: list[Any], key: Any, schema: Schema, scope: _Scope) -> bool:
    if len(array) != len(schema.names) or array is schema.source or not (scope.is_listed or key in _ROW_KEYS):
        return False
    is_entries = isinstance(array[0], dict) and any(str(it) in schema.by_id for it in array[0].values())
    return _is_flat(array) and not is_entries
