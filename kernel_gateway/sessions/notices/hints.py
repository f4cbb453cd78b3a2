"""What to do about the mistakes that models often make. A hint quotes only the names of servers and tools."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass

from kernel_gateway.hosts.interface import Raised
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.tools.catalog import Catalog
from kernel_gateway.wire.launch import Language

_MAX_NAMED = 3
_END_CHARS = 2000  # of a traceback
_MODULES = {*sys.stdlib_module_names, "np", "pd", "plt"}
_UNDEFINED = re.compile(r"'(\w+)'|^(\w+) is not defined")
_AWAITING = re.compile(r"'await'|awaitable|be awaited|coroutine was expected|, in gather")
_HYPHENATED = re.compile(r"\btools\.(\w+-\w[\w-]*\.\w|\w+\.\w+-\w[\w-]*\()")
_JAVASCRIPT = re.compile(r"^ *(const|let|var) [\w{\[]|^ *import \{|\bconsole\.log\(", re.MULTILINE)
_UNAWAITED = re.compile(r"= *(tools\.[\w$]+\.[\w$.]+|callTool)\(")
_ABSOLUTE_PATH = re.compile(r"(No such file or directory|Permission denied)[^'\n]*'(/|~/)(?!tmp/[^/']*')")
# A tool's complaint about a relative path, as a file in the workspace has.
_NO_FILE = re.compile(
    r"""(?i)(?:no such file(?: or directory)?|file not found)[:,]? (?:open )?["']?(?:\./)?[\w-]+\.\w"""
)
_REQUEST: dict[Language, str] = {"python": "request_file(path)", "typescript": "await requestFile(path)"}


@dataclass(frozen=True)
class HintContext:
    """Where a cell ran. `languages` counts those that its session has used, which takes a query."""

    catalog: Catalog
    language: Language
    languages: Callable[[], int]
    is_confined: bool
    is_listable: bool = False


def about(cell: Cell, context: HintContext) -> list[str]:
    """Returns a hint about a cell that has ended, in a list that is empty if there is none."""
    error = cell.outputs.error
    hint = _about_promise(cell, context) or (error and _about_error(error, cell, context))
    return [f"Hint: {hint}"] if hint else []


def _about_promise(cell: Cell, context: HintContext) -> str | None:
    """Returns a hint if a TypeScript cell did not await a tool call.

    A promise's missing property is only `undefined`, so there may be no error at all.
    """
    if context.language != "typescript" or "await" in cell.code or ".then(" in cell.code:
        return None
    return "a tool call gives a promise; await it." if _UNAWAITED.search(cell.code) else None


def _about_error(error: Raised, cell: Cell, context: HintContext) -> str | None:
    end = error.traceback[-_END_CHARS:]
    if error.name in ("NameError", "ReferenceError", "SyntaxError", "TypeError") and _HYPHENATED.search(end):
        return "write _ for - in the name of a server or tool."
    match error.name:
        case "NameError" | "ReferenceError" | "ModuleNotFoundError" if found := _UNDEFINED.search(error.value):
            known = _about_name(name := found[1] or found[2], context)
            return known if known or error.name == "ModuleNotFoundError" else _about_variable(name, cell, context)
        case "TypeError" if context.language == "python" and cell.calls.counts and _AWAITING.search(error.value + end):
            return "a plain tool call is made at once and returns data. For a coroutine, use TOOL.aio(...)."
        case "SyntaxError" if context.language == "python" and _JAVASCRIPT.search(end):
            how = "begin the cell with %%typescript" if cell.inputs.notebook else "set `language`"
            return f"this ran as Python. For JavaScript or TypeScript, {how}."
        case "SyntaxError" if "'return' outside function" in error.value:
            return "a cell needs no `return`; its last expression is shown."
        case "ToolError" if context.is_confined and not cell.inputs.notebook and _NO_FILE.search(error.value):
            return (
                "tools cannot see your workspace. If the file is there, pass the tool its contents, or the path that "
                "deliver(path) returns."
            )
        case "FileNotFoundError" | "PermissionError" | "NotFound" | "PermissionDenied" | "Error":
            if context.is_confined and cell.inputs.notebook and _ABSOLUTE_PATH.search(end):
                return "the sandbox hides your files. %put FILE copies one in, and %get NAME copies one out."
            if context.is_confined and _ABSOLUTE_PATH.search(end):
                return (
                    "the sandbox hides the host's files, unless they are mounted. Reach those through a tool, or ask "
                    f"the user for one with {_REQUEST[context.language]}. deliver(path) hands them one of yours."
                )
    return None


def _about_name(name: str, context: HintContext) -> str | None:
    catalog = context.catalog
    if name == "tools":
        return "`tools` is preloaded; there is nothing to import."
    if name in catalog.python_names:
        return f"that server is tools.{name}."
    if name in ("request_file", "requestFile"):
        return f"here that is {_REQUEST[context.language]}."
    if name == "print" and context.language == "typescript":
        return "this ran as TypeScript, which has console.log."
    all_tools = filter(None, map(catalog.current, catalog.upstreams.values()))
    tools = [
        it.python_name
        for server_tools in all_tools
        for it in server_tools.bindings.values()
        if it.python_name.endswith(f".{name}")
    ]
    return f"there is a tool of that name: {', '.join(tools[:_MAX_NAMED])}." if tools else None


def _about_variable(name: str, cell: Cell, context: HintContext) -> str | None:
    if context.language == "python" and name in _MODULES:
        return "no module is imported until a cell does so."
    if cell.inputs.number == 1 and not cell.inputs.notebook:
        where = " manage_session's list has the handles." * context.is_listable
        return f"this session is new. To go on with an earlier one, pass its handle as `session`.{where}"
    if context.languages() > 1:
        return "Python and TypeScript each have their own variables. Pass data between them in a file."
    return None
