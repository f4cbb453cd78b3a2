"""A reducer for SymPy's expressions, which their own pickles evaluate: `2*(x + 1)` would come back as `2*x + 2`."""

import copyreg
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

_NEW = vars(copyreg)["__newobj__"]


def reduce_expression(value: Any) -> Any:
    """Reduces an expression so that it is rebuilt with the very same parts. Any other value gives NotImplemented."""
    sympy = sys.modules["sympy"]
    if not (isinstance(value, sympy.Basic) and value.args):
        return NotImplemented
    make, arguments, *rest = value.__reduce_ex__(5)
    kind: Any = type(value)
    if isinstance(value, sympy.Poly) and (domain := value.domain) != kind(*value.args).domain:
        # Its own pickle forgets a domain that was chosen, and so any modulus.
        options = {"modulus": domain.mod, "symmetric": domain.sym} if domain.is_FiniteField else {"domain": domain}
        make, arguments = partial(kind, **options), value.args
    return restore_expression, (make, arguments, kind, value.args), *rest


def restore_expression(make: Any, arguments: tuple[Any, ...], kind: type, parts: tuple[Any, ...]) -> Any:
    """Rebuilds it unevaluated, or else evaluated. Raises UnpicklingError if neither gives what was saved."""
    attempts: tuple[tuple[bool, Callable[[], Any]], ...] = (
        (True, lambda: arguments[0].__new__(*arguments, evaluate=False) if make is _NEW else None),
        (True, lambda: make(*arguments)),
        (False, lambda: make(*arguments)),  # last, since a constructor that computes can then take minutes
    )
    for is_evaluated, attempt in attempts:
        with suppress(Exception), sys.modules["sympy"].evaluate(is_evaluated):
            value = attempt()
            if value is not None and (type(value), value.args) == (kind, parts):
                return value
    raise pickle.UnpicklingError("the expression cannot be made again as it was")
