"""The types that a schema, or the results seen so far, can be shown as."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from kernel_gateway.tools.schemas.flatten import Schema

_MAX_LITERAL_CHARS = 80


@dataclass(frozen=True)
class Scalar:
    """A type with no parts, such as a string or null."""

    name: str  # as in JSON Schema, or "any"


@dataclass(frozen=True)
class Literal:
    """A type with exactly one value."""

    json: str  # as text, since 1 == True


@dataclass(frozen=True)
class Union:
    """A type whose values have any one of several types."""

    options: tuple["Type", ...]


@dataclass(frozen=True)
class Array:
    """A list of any length whose items have one type."""

    item: "Type"


@dataclass(frozen=True)
class Tuple:
    """A list with a type for each position."""

    items: tuple["Type", ...]


@dataclass(frozen=True)
class Field:
    """One named member of an object."""

    name: str
    type: "Type"
    required: bool
    schema: Schema = field(default_factory=dict, compare=False)  # for its description, default and bounds


@dataclass(frozen=True)
class Object:
    """An object with named fields, other keys, or both."""

    fields: tuple[Field, ...] = ()
    rest: "Type | None" = None  # the values of all other keys


Type = Scalar | Literal | Union | Array | Tuple | Object
ANY = Scalar("any")


def union(types: Iterable[Type]) -> Type:
    options = dict.fromkeys(option for one in types for option in (one.options if isinstance(one, Union) else (one,)))
    if not options or ANY in options:
        return ANY
    ordered = sorted(options, key=lambda option: option == Scalar("null"))
    return Union(tuple(ordered)) if len(ordered) > 1 else ordered[0]


def is_vague(type_: Type) -> bool:
    """Tells whether a type leaves a reader to guess the keys, as `list[dict]` does."""
    match type_:
        case Array(item):
            return is_vague(item)
        case Union(parts) | Tuple(parts):
            return any(map(is_vague, parts))
        case Object(fields, rest):
            return not fields or any(is_vague(one.type) for one in fields) or (rest is not None and is_vague(rest))
    return type_ == ANY


def literal(value: Any) -> Type | None:
    """Returns the type that has only this value, or None if the value is too long to show."""
    if value is None:
        return Scalar("null")
    if isinstance(value, str | list | dict) and len(value) > _MAX_LITERAL_CHARS:
        return None
    try:
        text = msgspec.json.encode(value).decode()
    except (ValueError, RecursionError):
        return None
    return Literal(text) if len(text) <= _MAX_LITERAL_CHARS else None


def read(schema: Schema) -> Type:
    """Returns the type of a flattened schema."""
    schema = merged(schema)
    if "const" in schema or "enum" in schema:
        choices = [literal(choice) for choice in ([schema["const"]] if "const" in schema else schema["enum"])]
        if None not in choices:
            return union(filter(None, choices))
    own = union(_of_kind(name, schema) for name in schema.get("type") or _implied(schema))
    if "anyOf" in schema and not schema.get("properties"):
        options = union(read(option) for option in schema["anyOf"])
        return own if options == ANY else options
    return own


def merged(schema: Schema) -> Schema:
    """Returns a schema with the parts of its `allOf` folded in."""
    if "allOf" not in schema:
        return schema
    whole: Schema = {}
    fields: Schema = {}
    required: list[str] = []
    for part in (*map(merged, schema["allOf"]), schema):
        whole |= part
        required += part.get("required", ())
        for name, inner in part.get("properties", {}).items():
            fields[name] = fields.get(name, {}) | inner
    del whole["allOf"]
    return whole | ({"properties": fields, "required": required} if fields else {})


def fields(schema: Schema) -> tuple[Field, ...]:
    """Returns an object's own fields and those of its variants. One that only some variants have is optional."""
    schema = merged(schema)
    required = set(schema.get("required", ()))
    variants: dict[str, list[Field]] = {}
    for option in schema.get("anyOf", ()):
        for one in fields(option):
            variants.setdefault(one.name, []).append(one)
    found = {
        name: Field(name, read(inner), name in required, merged(inner))
        for name, inner in schema.get("properties", {}).items()
    }
    for name, same in variants.items():
        in_all = len(same) == len(schema["anyOf"]) and all(one.required for one in same)
        found.setdefault(name, Field(name, union(one.type for one in same), in_all or name in required, same[0].schema))
    return tuple(found.values())


def _implied(schema: Schema) -> list[str]:
    if "properties" in schema or "additionalProperties" in schema:
        return ["object"]
    return ["array"] if "items" in schema or "prefixItems" in schema else []


def _of_kind(name: str, schema: Schema) -> Type:
    if name == "array" and "prefixItems" in schema:
        first = tuple(map(read, schema["prefixItems"]))
        rest = read(schema.get("items", {}))
        return Tuple(first) if rest == ANY else Array(union((*first, rest)))
    if name == "array":
        return Array(read(schema.get("items", {})))
    if name == "object":
        rest = read(schema.get("additionalProperties") or {})
        return Object(fields(schema) if schema.get("properties") else (), None if rest == ANY else rest)
    return Scalar(name)
