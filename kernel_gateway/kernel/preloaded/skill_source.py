"""Turns a cell's function into a module that needs nothing else of the session.

It is made from source text: in the live function, a token has already become its real value.
"""

import ast
import builtins
import inspect
import linecache
import os
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from IPython.core.getipython import get_ipython

from kernel_gateway.kernel.channel import ToolError
from kernel_gateway.kernel.output.tracebacks import CELL_PREFIX, SKILL_PREFIX

_Definition = ast.FunctionDef | ast.AsyncFunctionDef
_WRITTEN_HERE = CELL_PREFIX, SKILL_PREFIX
_MISSING = object()


def standalone(function: object) -> tuple[str, str]:
    """Returns the function's name, and the source of a module that defines it and all that it needs."""
    if (own := _own_function(function)) is None:
        raise ToolError("skills.save takes a function that a cell defined with `def`.")
    name, module = own.__code__.co_name, _Module()
    try:
        module.add(own, own is not function)
    except ValueError as error:
        raise ToolError(f"skills.{name} was not saved: {error}") from None
    imports = [each for each in module.imports if not any(other.startswith(f"{each}.") for other in module.imports)]
    return name, "\n\n\n".join(filter(None, ["\n".join(sorted(imports)), *module.definitions])) + "\n"


class _Module:
    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.definitions: list[str] = []
        self._added: set[FunctionType] = set()
        self._meanings: dict[str, object] = {}

    def add(self, function: FunctionType, is_wrapped: bool) -> None:
        name = function.__code__.co_name
        self._bind(name, function)
        if function in self._added:
            return
        self._added.add(function)
        if captured := function.__code__.co_freevars:
            raise ValueError(f"{name} uses `{captured[0]}` of the function around it. Make that a parameter.")
        source = _source(function)
        if is_wrapped and not source.startswith("@"):
            raise ValueError(f"{name} was wrapped after it was defined. Write that as a decorator.")
        for used in sorted(set(_global_names(symtable.symtable(source, name, "exec")))):
            # While its decorators run, a function's own name is not yet bound to it.
            self._provide(used, function if used == name else function.__globals__.get(used, _MISSING), name, source)
        self.definitions.append(source)  # after those that its decorators and defaults need

    def _bind(self, name: str, value: object) -> None:
        if self._meanings.setdefault(name, value) is not value:
            raise ValueError(f"the functions that it uses mean different things by `{name}`. Rename one.")

    def _provide(self, name: str, value: Any, user: str, source: str) -> None:
        shell: Any = get_ipython()
        is_given = value is _MISSING or any(
            value is names.get(name, _MISSING) for names in (vars(builtins), shell.user_ns_hidden)
        )
        if name in vars(builtins) and (is_given or name == "__name__"):
            return
        if value is _MISSING:
            raise ValueError(f"{user} uses `{name}`, which is not defined.")
        self._bind(name, _own_function(value) or value)
        if isinstance(value, ModuleType):
            self.imports.update(_module_imports(name, value, source))
        elif (helper := _own_function(value)) is not None and helper.__code__.co_name == name:
            self.add(helper, helper is not value)
        elif statement := _import_of(name, value):
            self.imports.add(statement)
        else:
            raise ValueError(
                f"{user} uses `{name}`, a variable of this session. Make it a parameter, or define it in the function."
            )


def _own_function(value: Any) -> FunctionType | None:
    if callable(value):
        value = inspect.unwrap(value)
    is_own = isinstance(value, FunctionType) and value.__code__.co_filename.startswith(_WRITTEN_HERE)
    return value if is_own and value.__code__.co_name != "<lambda>" else None


def _source(function: FunctionType) -> str:
    code = function.__code__
    lines = linecache.getlines(code.co_filename)
    for node in _nodes(lines):
        if isinstance(node, _Definition) and node.name == code.co_name:
            first = min(each.lineno for each in (node, *node.decorator_list))
            if first != code.co_firstlineno:
                continue
            kept = [each for each in node.decorator_list if ast.unparse(each) != "skills.save"]
            if node.col_offset or kept != node.decorator_list:  # taking indentation off could change its strings
                node.decorator_list = kept
                return ast.unparse(node)
            return "".join(lines[first - 1 : node.end_lineno]).rstrip()
    raise ValueError(f"the source of {code.co_name} is not available. Define it again in a cell.")


def _nodes(lines: list[str]) -> Iterator[ast.AST]:
    with suppress(SyntaxError, ValueError):
        yield from ast.walk(ast.parse("".join(lines)))


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (each.get_name() for each in table.get_symbols() if each.is_global() and each.is_referenced())
    for child in table.get_children():
        # `global n; n += 1` counts as an assignment only.
        yield from (each.get_name() for each in child.get_symbols() if each.is_declared_global())
        yield from _global_names(child)


def _module_imports(name: str, module: ModuleType, source: str) -> set[str]:
    """Returns the statements that import a module as `name`, and the submodules that the source uses.

    A new kernel may not have loaded those.
    """
    _require_lasting(module)
    real = module.__name__
    statements = {f"import {real}" if real == name else f"import {real} as {name}"}
    paths = (ast.unparse(node) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute))
    used = (real + path.removeprefix(name) for path in paths if path.startswith(f"{name}."))
    return statements | {f"import {path}" for path in used if path in sys.modules}


def _import_of(name: str, value: object) -> str | None:
    """Returns the `from` statement that gave the name this value, if there is one."""
    candidates = [
        (node.module, alias.name if alias.name != "*" else name)
        for filename in list(linecache.cache)
        if filename.startswith(_WRITTEN_HERE) and "import" in "".join(lines := linecache.getlines(filename))
        for node in _nodes(lines)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if (alias.asname or alias.name) in (name, "*")
    ]
    # A kernel that was restored has the value, but not the cell that imported it.
    if (inspect.isclass(value) or inspect.isroutine(value)) and getattr(value, "__module__", "__main__") != "__main__":
        candidates.insert(0, (value.__module__, value.__name__))
    for origin, attribute in reversed(candidates):
        if (module := sys.modules.get(origin or "")) and getattr(module, attribute, _MISSING) is value:
            _require_lasting(module)
            return f"from {origin} import {attribute}" + (f" as {name}" if attribute != name else "")
    return None


def _require_lasting(module: ModuleType) -> None:
    places = [getattr(module, "__file__", None) or "", *getattr(module, "__path__", ())]
    workspace = os.path.join(os.environ["PWD"], "")
    is_importable = module.__name__ != "__main__" and module.__name__ in sys.modules
    if not is_importable or any(place.startswith(workspace) for place in places):
        raise ValueError(f"it uses the module {module.__name__}, which only this session has.")
