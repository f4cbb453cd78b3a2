"""Validation errors in plain words, for a config file or a tool's arguments."""

import difflib
from collections.abc import Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """Returns a validation error in plain words, a problem to a line.

    It never quotes a value, which may be a secret.
    """
    problems = []
    for problem in error.errors():
        where = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            valid = _keys_at(model, problem["loc"][:-1])
            (nearest,) = difflib.get_close_matches(str(problem["loc"][-1]), valid, n=1, cutoff=0)
            problems.append(f"unknown key '{where}'; the nearest valid key is '{nearest}' (of {', '.join(valid)})")
        elif problem["type"] == "missing":
            problems.append(f"'{where}' is required")
        else:
            message = problem["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
            problems.append(f"'{where}': {message}" if where else message)
    return "\n".join(problems)


def _keys_at(model: Any, path: Sequence[str | int]) -> list[str]:
    for step in path:
        model = _fields(model)[str(step)] if hasattr(model, "model_fields") else _inner(model)
        if type(None) in get_args(model):
            model = _inner(model)
    return list(_fields(model))


def _fields(model: type[BaseModel]) -> dict[str, Any]:
    """Returns each field's type, under the name that a file gives it."""
    return {
        alias if isinstance(alias := field.validation_alias, str) else name: field.annotation
        for name, field in model.model_fields.items()
    }


def _inner(container: Any) -> Any:
    return [part for part in get_args(container) if part not in (Ellipsis, type(None))][-1]
