"""Tells which pickling code the kernel may run itself. All other code is foreign, and runs only in a `ForkedChild`.

The kernel's share is code that raises MemoryError when an allocation is refused, and starts no process.
"""

import copyreg
import sys
import types

_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs__", "__getnewargs_ex__", "__getattribute__")
_ITERATION = ("__iter__", "items")  # how pickle reads a subclass of a list or a dictionary
# polars is here because `frames.reduce_polars` decides for each value.
_FAMILIAR = sys.stdlib_module_names | frozenset(
    "attr dateutil kernel_gateway matplotlib numpy pandas polars pydantic pydantic_core pytz torch".split()
)
_HEAP_TYPE = 1 << 9


class ForeignCodeError(BaseException):
    """Raised in the kernel for a variable that only a child may save. It is not an Exception, which might be caught."""


def has_foreign_hooks(kind: type) -> bool:
    """Tells whether pickling an instance of the class runs foreign code."""
    names = _HOOKS + _ITERATION if issubclass(kind, list | dict) else _HOOKS
    hooks = [(base, vars(base)[name]) for base in kind.__mro__ for name in names if name in vars(base)]
    if kind in copyreg.dispatch_table:
        hooks.append((kind, copyreg.dispatch_table[kind]))
    return not all(_is_familiar(owner, hook) for owner, hook in hooks)


def _is_familiar(owner: type, hook: object) -> bool:
    # A function counts by where it was written, since a dataclass or a named tuple is given its hooks by Python.
    module = str(hook.__globals__.get("__name__") if type(hook) is types.FunctionType else owner.__module__)
    if module == "builtins":  # where an extension's class is, if it names no module
        return not owner.__flags__ & _HEAP_TYPE
    if module == "pyarrow.lib":  # its arrays and tables hand over their buffers as they are
        return owner.__name__ != "ExtensionType"
    return module.partition(".")[0] in _FAMILIAR
