"""A reducer for SymPy's expressions, which their own pickles evaluate: `2*(x + 1)` would come back as `2*x + 2`."""

import pickle
import sys
from contextlib import suppress
from typing import Any


def reduce_expression(value: Any) -> Any:
    """Reduces an expression so that it is rebuilt with the very same parts. Any other value gives NotImplemented."""
    if not (isinstance(value, sys.modules["sympy"].Basic) and value.args):
        return NotImplemented
    make, arguments, *rest = value.__reduce_ex__(5)
    return restore_expression, (make, arguments, type(value), value.args), *rest


def restore_expression(make: Any, arguments: tuple[Any, ...], kind: type, parts: tuple[Any, ...]) -> Any:
    """Rebuilds it unevaluated, or else evaluated. Raises UnpicklingError if neither gives what was saved."""
    for is_evaluated in (False, True):
        with suppress(Exception), sys.modules["sympy"].evaluate(is_evaluated):
            value = make(*arguments)
            if (type(value), value.args) == (kind, parts):
                return value
    raise pickle.UnpicklingError("the expression cannot be made again as it was")
