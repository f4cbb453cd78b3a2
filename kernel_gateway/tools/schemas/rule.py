"""One subschema: whether a value fits it, and why not, in words that never quote a value."""

from functools import cached_property, lru_cache
from typing import Any

import jsonschema_rs

from kernel_gateway.tools.schemas.flatten import Schema
from kernel_gateway.tools.schemas.model import literal, read
from kernel_gateway.tools.schemas.notation import PYTHON

_MAX_FORMS = 5
_MAX_PATTERN_CHARS = 1000
_MAX_MATCHED_CHARS = 10_000
_MAX_TYPE_CHARS = 120
_MAX_KEY_CHARS = 60
_LINEAR_TIME = jsonschema_rs.RegexOptions(size_limit=1 << 19)
_ONE_PART = ("additionalProperties", "items")
_MANY_PARTS = ("allOf", "anyOf", "prefixItems")
_BOUNDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have a length of at least {}",
    "maxLength": "must have a length of at most {}",
    "minItems": "must have a length of at least {}",
    "maxItems": "must have a length of at most {}",
    "minProperties": "must have a length of at least {}",
    "maxProperties": "must have a length of at most {}",
    "pattern": "must match {:.120}",
    "uniqueItems": "must not repeat an item",
    "not": "is not allowed",
}


def key(name: str) -> str:
    """Returns a key as a message shows it.

    A long one is left out whole: a clipped value might no longer be recognised and masked.
    """
    return PYTHON.key(name) if len(name) <= _MAX_KEY_CHARS else "(a long name)"


class Rule:
    """One subschema, which checks a value and explains why it does not fit.

    The validator is asked only for yes or no: its own reports copy the values, and list every bad row.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._fields = {name: Rule(part) for name, part in schema.get("properties", {}).items()}
        self._rest, self._item = (Rule(schema[name]) if schema.get(name) else None for name in _ONE_PART)
        self._all, self._any, self._first = ([Rule(part) for part in schema.get(name, ())] for name in _MANY_PARTS)

    def field(self, name: str) -> "Rule | None":
        return self._fields.get(name, self._rest)

    def accepts(self, value: Any) -> bool:
        return self._validator is None or self._validator.is_valid(value)

    def explain(self, value: Any, where: str) -> str:
        """Returns the first thing wrong with a value that this rule does not accept."""
        subject = where or "the arguments"
        if not self._takes_kind(value):
            return f"{subject} must be {self._type()}, not {'None' if value is None else type(value).__name__}"
        for name, rule in self._keywords.items():
            if not rule.accepts(value):
                if name in _BOUNDS:
                    return f"{subject} {_BOUNDS[name].format(self._schema[name])}"
                is_shown = all(map(literal, self._schema.get("enum") or [self._schema["const"]]))
                return f"{subject} must be {self._type() if is_shown else 'one of the allowed values'}"
        if problem := self._explain_inside(value, where):
            return problem
        for part in self._all:
            if not part.accepts(value):
                return part.explain(value, where)
        options = [part for part in self._any if part._takes_kind(value)]
        options = [part for part in options if part._takes_tags(value)] or options
        if len(options) == 1:  # as in `X | None`
            return options[0].explain(value, where)
        if options and not where:
            return " or ".join(dict.fromkeys(part.explain(value, where) for part in options[:_MAX_FORMS]))
        return f"{subject} must be {self._type()}"

    def _explain_inside(self, value: Any, where: str) -> str | None:
        if isinstance(value, dict):
            prefix = where and where + "."
            for name in self._schema.get("required", ()):
                if name not in value:
                    return f"{prefix}{key(name)} is missing"
            for name, inner in value.items():
                if (part := self.field(name)) and not part.accepts(inner):
                    return part.explain(inner, prefix + key(name))
                if not part and self._schema.get("additionalProperties") is False:
                    return f"{prefix}{key(name)} is not allowed"
        elif isinstance(value, list):
            for index, inner in enumerate(value):
                if (part := self._first[index] if index < len(self._first) else self._item) and not part.accepts(inner):
                    return part.explain(inner, f"{where}[{index}]")
        return None

    def _takes_kind(self, value: Any) -> bool:
        if "type" in self._keywords and not self._keywords["type"].accepts(value):
            return False
        return not self._any or any(part._takes_kind(value) for part in self._any)

    def _takes_tags(self, value: Any) -> bool:
        """Tells whether the fields that distinguish a union's variants point to this one."""
        tags = {name: part for name, part in self._fields.items() if part._schema.keys() & {"const", "enum"}}
        return not isinstance(value, dict) or all(
            part.accepts(value[name]) for name, part in tags.items() if name in value
        )

    def _type(self) -> str:
        return PYTHON.text(read(self._schema), _MAX_TYPE_CHARS)

    @cached_property
    def _keywords(self) -> dict[str, "Rule"]:
        names = ("type", "const", "enum", *_BOUNDS)
        return {name: Rule({name: self._schema[name]}) for name in names if name in self._schema}

    @cached_property
    def _validator(self) -> Any:
        try:
            return _compile(_with_guarded_patterns(self._schema)) if self._schema else None
        except ValueError:
            return None


def _compile(schema: Schema) -> Any:
    return jsonschema_rs.Draft202012Validator(schema, validate_formats=False, pattern_options=_LINEAR_TIME)


@lru_cache(maxsize=1024)
def can_match(pattern: str) -> bool:
    try:
        return len(pattern) <= _MAX_PATTERN_CHARS and bool(_compile({"pattern": pattern}))
    except ValueError:  # invalid, huge, or in need of backtracking
        return False


def _with_guarded_patterns(schema: Schema) -> Schema:
    """Returns a schema whose patterns apply only to strings of bounded length.

    Even in linear time, a large pattern is too slow for a very long string.
    """
    guarded = {name: value for name, value in schema.items() if name not in ("default", "description", "pattern")}
    if "pattern" in schema:
        guarded |= {"if": {"maxLength": _MAX_MATCHED_CHARS}, "then": {"pattern": schema["pattern"]}}
    for name in _ONE_PART:
        if schema.get(name):
            guarded[name] = _with_guarded_patterns(schema[name])
    for name in _MANY_PARTS:
        if name in schema:
            guarded[name] = list(map(_with_guarded_patterns, schema[name]))
    if "properties" in schema:
        guarded["properties"] = {name: _with_guarded_patterns(part) for name, part in schema["properties"].items()}
    return guarded
