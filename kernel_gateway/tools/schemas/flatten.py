"""Any schema as a small, valid one without references. What is unusable or too large becomes "anything"."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import msgspec

Schema = dict[str, Any]
NOTHING: Schema = {"not": {}}

_MAX_NODES = 10_000
_DEPTHS = (24, 12, 8, 6, 4, 3, 2, 1)
_NODE_CHARS = 50  # names and choices count by their length
_MAX_CHOICES_CHARS = 100_000
_PATTERN_NODES = 50  # compiling one costs about as much as this many subschemas
_TYPE_NAMES = ("string", "integer", "number", "boolean", "null", "array", "object")
_NOTES = {"description", "default", "format", "deprecated"}


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e308


_IS_VALID: dict[str, Callable[[Any], bool]] = {
    "const": lambda value: True,
    "default": lambda value: True,
    "enum": lambda value: isinstance(value, list) and bool(value),
    "multipleOf": lambda value: _is_count(value) and value > 0,  # fractions disagree with floats
    **dict.fromkeys(("description", "format"), lambda value: isinstance(value, str)),
    **dict.fromkeys(("deprecated", "uniqueItems"), lambda value: isinstance(value, bool)),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _is_number),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"), _is_count),
}


def flatten(root: Any, repeats: int = 1, can_match: Callable[[str], bool] | None = None) -> Schema:
    """Returns a small schema without references that accepts whatever `root` does.

    A reference is followed `repeats` times inside itself.
    """
    for depth in _DEPTHS:
        try:
            return _Walk(root, repeats, can_match).schema(root, depth, ("#",))
        except _TooLarge:
            continue
    return {"properties": {name: {} for name in properties(root)}}


def properties(schema: Any) -> dict[str, Any]:
    found = schema.get("properties") if isinstance(schema, dict) else None
    return found if isinstance(found, dict) else {}


class _TooLarge(Exception):
    pass


class _Walk:
    def __init__(self, root: Any, repeats: int, can_match: Callable[[str], bool] | None) -> None:
        self._root = root
        self._repeats = repeats
        self._can_match = can_match
        self._nodes = 0

    def schema(self, source: Any, depth: int, followed: tuple[str, ...]) -> Schema:
        self._spend(1)
        if source is False or (isinstance(source, dict) and source.get("not") in ({}, True)):
            return dict(NOTHING)
        if not isinstance(source, dict):
            return {}
        flat = {key: source[key] for key, is_valid in _IS_VALID.items() if key in source and is_valid(source[key])}
        for key in ("enum", "const"):
            if key in flat and not self._can_afford(flat[key]):
                del flat[key]
        declared = source.get("type")
        names = declared if isinstance(declared, list) else [declared]
        if 0 < len(names) <= len(_TYPE_NAMES) and all(name in _TYPE_NAMES for name in names):
            flat["type"] = list(dict.fromkeys(names))
        if isinstance(required := source.get("required"), list) and self._can_afford(required):
            flat["required"] = list(dict.fromkeys(name for name in required if isinstance(name, str)))
        if self._is_usable(source.get("pattern")):
            flat["pattern"] = source["pattern"]
        if depth:
            self._add_parts(flat, source, lambda part: self.schema(part, depth - 1, followed))
        if isinstance(reference := source.get("$ref"), str):
            target = self._follow(reference, depth, followed)
            flat = target | flat if flat.keys() <= _NOTES else flat | {"allOf": [target, *flat.get("allOf", ())]}
        if source.get("nullable") is True:  # OpenAPI 3.0
            notes = {key: flat.pop(key) for key in _NOTES if key in flat}
            flat = {"anyOf": [flat, {"type": ["null"]}], **notes}
        return flat

    def _add_parts(self, flat: Schema, source: Schema, walk: Callable[[Any], Schema]) -> None:
        if isinstance(source.get("properties"), dict):
            self._spend(sum(map(len, source["properties"])) // _NODE_CHARS)
            flat["properties"] = {name: walk(part) for name, part in source["properties"].items()}
        patterned = source.get("patternProperties")
        if isinstance(patterned, dict) and patterned:  # which keys are additional then depends on the patterns
            rest = source.get("additionalProperties", True)
            options = [*patterned.values(), *([] if rest is False else [rest])]
            flat["additionalProperties"] = {"anyOf": [walk(option) for option in options]}
        elif "additionalProperties" in source:
            rest = source["additionalProperties"]
            flat["additionalProperties"] = False if rest is False else walk(rest)
        first, items = source.get("prefixItems"), source.get("items")
        if isinstance(items, list):  # a tuple, before 2020
            first, items = items, source.get("additionalItems")
        if isinstance(first, list) and first:
            flat["prefixItems"] = [walk(part) for part in first]
        if items is not None:
            flat["items"] = walk(items)
        for key in ("allOf", "anyOf", "oneOf"):
            if isinstance(parts := source.get(key), list) and parts:
                walked = [walk(part) for part in parts]
                if key != "allOf":  # zod writes `undefined` as an option that nothing fits
                    walked = [part for part in walked if part != NOTHING] or walked
                if key == "oneOf" and "anyOf" in flat:
                    flat.setdefault("allOf", []).append({"anyOf": walked})
                else:  # options that were cut short may overlap, so oneOf cannot stay exclusive
                    flat["anyOf" if key == "oneOf" else key] = walked

    def _follow(self, reference: str, depth: int, followed: tuple[str, ...]) -> Schema:
        if reference != "#" and not reference.startswith("#/"):
            return {}
        self._spend(len(reference) // _NODE_CHARS)
        target = self._root
        for step in unquote(reference).split("/")[1:]:
            if isinstance(target, list) and step.isdecimal() and len(step) < 10 and int(step) < len(target):
                target = target[int(step)]
            else:
                target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        if len(followed) > _DEPTHS[0]:
            return {}
        return self.schema(target, depth if followed.count(reference) < self._repeats else 0, (*followed, reference))

    def _is_usable(self, pattern: Any) -> bool:
        if not (isinstance(pattern, str) and self._can_match):
            return False
        self._spend(_PATTERN_NODES)
        return self._can_match(pattern)

    def _can_afford(self, value: Any) -> bool:
        try:
            size = len(msgspec.json.encode(value))
        except (ValueError, RecursionError):
            size = _MAX_CHOICES_CHARS
        self._spend(size // (_NODE_CHARS if size < _MAX_CHOICES_CHARS else 10 * _NODE_CHARS))
        return size < _MAX_CHOICES_CHARS

    def _spend(self, nodes: int) -> None:
        self._nodes += nodes
        if self._nodes > _MAX_NODES:
            raise _TooLarge
