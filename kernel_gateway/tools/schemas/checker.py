"""What is wrong with a call's arguments, in words that never quote a value."""

from functools import lru_cache
from itertools import islice
from typing import Any

import jsonschema_rs

from kernel_gateway.tools.schemas.flatten import Schema, flatten
from kernel_gateway.tools.schemas.model import literal, merged, read
from kernel_gateway.tools.schemas.notation import PYTHON

_MAX_PROBLEMS = 5
_REPEATS = 3
_MAX_PATTERN_CHARS = 1000
_MAX_MATCHED_CHARS = 10_000
_MAX_TYPE_CHARS = 120
_MAX_KEY_CHARS = 60
_LINEAR_TIME = jsonschema_rs.RegexOptions(size_limit=1 << 19)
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


class Checker:
    def __init__(self, schema: Any) -> None:
        # The parameters are checked one by one, so that each gets its say.
        self._whole = merged(flatten(schema, _REPEATS, _can_match))
        self._required = self._whole.pop("required", [])
        self._parameters = {name: _Part(part) for name, part in self._whole.pop("properties", {}).items()}
        rest = self._whole.pop("additionalProperties", None)
        self._rest = _Part(rest) if rest else None
        self._together = _Part({"anyOf": self._whole["anyOf"]}) if "anyOf" in self._whole else None

    def problems(self, arguments: dict[str, Any]) -> list[str]:
        found = [f"{key(name)} is missing" for name in self._required if name not in arguments]
        for name, value in arguments.items():
            if len(found) >= _MAX_PROBLEMS:
                break
            if (part := self._parameters.get(name, self._rest)) and (problem := part.problem(name, value)):
                found.append(problem)
        if not found and self._together and (problem := self._together.problem("", arguments)):
            found.append(problem)
        return found[:_MAX_PROBLEMS]


def key(name: str) -> str:
    """Left out whole when it is long: a clipped value might no longer be recognised and masked."""
    return PYTHON.key(name) if len(name) <= _MAX_KEY_CHARS else "(a long name)"


class _Part:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._validator: Any = None

    def problem(self, name: str, value: Any) -> str | None:
        try:
            self._validator = self._validator or _compile(_with_guarded_patterns(self._schema))
            if self._validator.is_valid(value):
                return None
            self._validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            return _explain(error, self._schema, name) if self._validator else None
        except ValueError:  # its message could quote the value
            return f"{key(name) if name else 'an argument'} could not be checked" if self._validator else None
        return None


def _compile(schema: Schema) -> Any:
    return jsonschema_rs.Draft202012Validator(schema, validate_formats=False, pattern_options=_LINEAR_TIME, mask="it")


@lru_cache(maxsize=1024)
def _can_match(pattern: str) -> bool:
    try:
        return len(pattern) <= _MAX_PATTERN_CHARS and bool(_compile({"pattern": pattern}))
    except ValueError:  # invalid, huge, or in need of backtracking
        return False


def _with_guarded_patterns(schema: Schema) -> Schema:
    """Even in linear time, a large pattern is too slow for a very long string."""
    guarded = {name: value for name, value in schema.items() if name not in ("default", "description", "pattern")}
    if "pattern" in schema:
        guarded |= {"if": {"maxLength": _MAX_MATCHED_CHARS}, "then": {"pattern": schema["pattern"]}}
    for name in ("items", "additionalProperties"):
        if schema.get(name):
            guarded[name] = _with_guarded_patterns(schema[name])
    for name in ("allOf", "anyOf", "prefixItems"):
        if name in schema:
            guarded[name] = list(map(_with_guarded_patterns, schema[name]))
    if "properties" in schema:
        guarded["properties"] = {name: _with_guarded_patterns(part) for name, part in schema["properties"].items()}
    return guarded


def _explain(error: jsonschema_rs.ValidationError, root: Schema, name: str) -> str:
    schema: Any = root
    *steps, keyword = error.schema_path
    for step in steps:
        schema = schema if step == "then" and "pattern" in schema and keyword == "pattern" else schema[step]
    where = _place(name, error.instance_path)
    match error.kind:
        case jsonschema_rs.ValidationErrorKind.Required(missing):
            return f"{_place(name, [*error.instance_path, missing])} is missing"
        case jsonschema_rs.ValidationErrorKind.AdditionalProperties(unexpected):
            return f"{where} has no field {', '.join(map(key, islice(unexpected, _MAX_PROBLEMS)))}"
        case jsonschema_rs.ValidationErrorKind.AnyOf(context):
            # Where just one option is for this kind of value, as in `X | None`, its complaint says the most.
            near = [errors[0] for errors in context if errors and not any(_is_wrong_kind(e, error) for e in errors)]
            if len(near) == 1:
                return _explain(near[0], root, name)
            if near:
                return f"{where} must fit one of the allowed forms, such as: {_explain(near[0], root, name)}"
    if keyword in _BOUNDS:
        return f"{where} {_BOUNDS[str(keyword)].format(schema[keyword])}"
    if keyword == "additionalProperties":
        return f"{where} must be empty"
    expected = PYTHON.text(read(schema), _MAX_TYPE_CHARS)
    if keyword in ("enum", "const"):
        is_shown = all(map(literal, schema.get("enum") or [schema["const"]]))
        return f"{where} must be {expected if is_shown else 'one of the allowed values'}"
    return f"{where} must be {expected}, not {'None' if error.instance is None else type(error.instance).__name__}"


def _is_wrong_kind(inner: jsonschema_rs.ValidationError, outer: jsonschema_rs.ValidationError) -> bool:
    depth = len(inner.instance_path) - len(outer.instance_path)
    return (depth == 0 and inner.kind.name == "type") or (depth <= 1 and inner.kind.name == "const")


def _place(name: str, path: list[str | int]) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{key(step)}" for step in path)
    return key(name) + steps if name else steps.removeprefix(".") or "the arguments"
