"""The keys and types of the results that a session has seen, without their values."""

import re
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec

from kernel_gateway.tools.schemas.model import Array, Field, Object, Scalar, Type, union

_MAX_DEPTH = 8
_MAX_FIELDS = 150
_MAX_VALUES = 300  # looked at in one result
_MAX_SHAPES = 1000  # kept for one tool
_SAMPLE = 4
_MANY_ALIKE = 12
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_FIELD_NAME = re.compile(r"[_$@#]{0,2}[^\W\d_]+(?:[ _-]{1,2}[^\W\d_]+)*(?:_?\d{1,2}|256|512)?(?:_[^\W\d_]+)*_{0,2}")
_MAX_FIELD_CHARS = 48


class _Shape(msgspec.Struct, omit_defaults=True):
    """All the values seen in one place."""

    kinds: list[str] = []
    item: "_Shape | None" = None
    fields: "dict[str, _Shape]" = {}
    rest: "_Shape | None" = None  # the values under keys that are data
    is_optional: bool = False
    is_table: bool = False  # every key is data

    def type(self) -> Type:
        kinds = [kind for kind in self.kinds if kind != "integer" or "number" not in self.kinds]
        return union(map(self._of_kind, kinds))

    def size(self) -> int:
        return 1 + sum(part.size() for part in (self.item, self.rest, *self.fields.values()) if part)

    def _of_kind(self, kind: str) -> Type:
        if kind == "array":
            return Array((self.item or _Shape()).type())
        if kind == "object":
            fields = (Field(name, shape.type(), not shape.is_optional) for name, shape in self.fields.items())
            return Object(tuple(fields), self.rest.type() if self.rest else None)
        return Scalar(kind)


class Shapes:
    def __init__(self, dumped: bytes | None = None) -> None:
        self._shapes = msgspec.json.decode(dumped, type=dict[str, _Shape]) if dumped else {}
        self._sizes = {label: shape.size() for label, shape in self._shapes.items()}
        self.changed = False  # since the last dump()

    def note(self, label: str, value: Any) -> None:
        if (shape := self._shapes.get(label)) is None:
            shape = self._shapes[label] = _Shape()
        if self._sizes.get(label, 0) < _MAX_SHAPES:
            visit = _Visit()
            visit.add(shape, value, _MAX_DEPTH, False)
            if visit.changed:
                self.changed = True
                self._sizes[label] = shape.size()

    def seen(self, label: str) -> Type | None:
        return self._shapes[label].type() if label in self._shapes else None

    def dump(self) -> bytes:
        self.changed = False
        return msgspec.json.encode(self._shapes)


class _Visit:
    """One result, sampled into a shape."""

    def __init__(self) -> None:
        self.changed = False
        self._left = _MAX_VALUES

    def add(self, shape: _Shape, value: Any, depth: int, is_row: bool) -> None:
        self._left -= 1
        kind = _SCALARS.get(type(value)) or ("object" if isinstance(value, dict) else "array")
        if is_first := kind not in shape.kinds:
            shape.kinds.append(kind)
            self.changed = True
        if not depth or self._left <= 0:
            return
        if kind == "object":
            self._add_object(shape, value, depth - 1, is_row, is_first)
        elif kind == "array" and value:
            shape.item = shape.item or _Shape()
            last = len(value) - 1
            for index in range(last + 1) if last < _SAMPLE else (0, last, last // 3, 2 * last // 3):
                self.add(shape.item, value[index], depth - 1, last > 0)

    def _add_object(self, shape: _Shape, value: dict[str, Any], depth: int, is_row: bool, is_first: bool) -> None:
        fields = shape.fields
        if not shape.is_table and value.keys() != fields.keys():
            if _is_table(value, fields, is_row):
                shape.is_table = self.changed = True
                fields.clear()
            for name, field in fields.items():
                if name not in value and not field.is_optional:
                    field.is_optional = self.changed = True
        for name, inner in islice(value.items(), _SAMPLE if shape.is_table else _MAX_FIELDS):
            if (part := fields.get(name)) is None:
                if shape.is_table or len(fields) >= _MAX_FIELDS or not _is_field_name(name):
                    shape.rest = shape.rest or _Shape()
                    self.add(shape.rest, inner, depth, True)
                    continue
                part = fields[name] = _Shape(is_optional=not is_first)
            if _SCALARS.get(type(inner)) in part.kinds:  # the usual case, without a call
                self._left -= 1
            else:
                self.add(part, inner, depth, False)


def _is_field_name(key: str) -> bool:
    return len(key) <= _MAX_FIELD_CHARS and _reads_as_words(key)


@lru_cache(maxsize=4096)
def _reads_as_words(key: str) -> bool:
    return _FIELD_NAME.fullmatch(key) is not None


def _is_table(value: dict[str, Any], known: dict[str, _Shape], is_row: bool) -> bool:
    """Whether the keys are data, such as names or ids, and not the fields of a record."""
    if len(value) > _MAX_FIELDS:
        return True
    if not value or any(name in value for name in known):
        return False
    if 2 * sum(map(_is_field_name, value)) <= len(value):
        return True
    first, *others = value.values()
    if any(type(other) is not type(first) for other in others):
        return False
    if isinstance(first, dict) and others and first and all(other.keys() == first.keys() for other in others):
        return True
    if known and others and all(len(shape.kinds) == 1 for shape in known.values()):  # other keys, the same values
        kind = _SCALARS.get(type(first)) or ("object" if isinstance(first, dict) else "array")
        return all(shape.kinds == [kind] for shape in known.values())
    return not is_row and (len(value) >= _MANY_ALIKE or all(" " in name or not name.isascii() for name in value))
