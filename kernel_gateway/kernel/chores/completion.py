"""Completion and inspection, for a person at a notebook."""

import re
from contextlib import suppress
from typing import Any

from IPython.core.completer import provisionalcompleter, rectify_completions
from IPython.core.getipython import get_ipython
from IPython.utils.tokenutil import token_at_cursor

from kernel_gateway.kernel.channel import ToolError
from kernel_gateway.kernel.chores.previews import preview
from kernel_gateway.kernel.preloaded.bindings import Namespace, Tool
from kernel_gateway.wire.chores import Completions, Inspection

_MAX_MATCHES = 500
_TOOL_NAME = re.compile(r"(?<![\w.])(tools(?:\.\w+)*)\.(\w*)\Z")
_MAX_CALL_CHARS = 2000
_NESTED = re.compile(r""""[^"\n]*"|'[^'\n]*'|\([^()]*\)|\[[^][]*\]|\{[^{}]*\}""")
_TOOL_KEYWORD = re.compile(r"(?<![\w.])(tools\.\w+\.\w+)(?:\.(?:aio|raw))?\(([^(]*,)?\s*(\w*)\Z")


def complete(code: str, cursor: int) -> Completions:
    shell: Any = get_ipython()
    if typed := _TOOL_NAME.search(code, max(0, cursor - 1000), cursor):
        # IPython will not look into an object that makes its attributes up.
        with suppress(ToolError):
            if isinstance(owner := shell._object_find(typed[1]).obj, Namespace | Tool):
                names = [name for name in dir(owner) if name.startswith(typed[2]) and not name.startswith("_")]
                kind = "module" if typed[1] == "tools" else "function"
                return Completions(names, [kind] * len(names), typed.start(2), cursor)
    if keywords := _keywords(shell, code, cursor):
        return keywords
    shell.Completer.use_jedi = False  # it would take seconds, and much of the session's memory
    with provisionalcompleter():
        found = list(rectify_completions(code, shell.Completer.completions(code, cursor)))[:_MAX_MATCHES]
    start, end = (found[0].start, found[0].end) if found else (cursor, cursor)
    return Completions([each.text for each in found], [each.type or "" for each in found], start, end)


def _keywords(shell: Any, code: str, cursor: int) -> Completions | None:
    """Completes the name of a parameter in a call of a tool, if the cursor is at one."""
    before = _NESTED.sub(lambda found: "_" * len(found[0]), code[max(0, cursor - _MAX_CALL_CHARS) : cursor])
    if typed := _TOOL_KEYWORD.search(before):
        with suppress(ToolError):
            if isinstance(tool := shell._object_find(typed[1]).obj, Tool):
                given = re.findall(r"(\w+) *=", typed[2] or "")
                names = [
                    f"{it}=" for it in tool.__signature__.parameters if it.startswith(typed[3]) and it not in given
                ]
                if names:
                    return Completions(names, ["param"] * len(names), cursor - len(typed[3]), cursor)
    return None


def inspect(code: str, cursor: int, detail: int) -> Inspection:
    shell: Any = get_ipython()
    with suppress(KeyError, ToolError):
        name = token_at_cursor(code, cursor)
        if isinstance(value := shell._object_find(name).obj, Namespace | Tool):
            return Inspection(repr(value))
        # IPython's own "String form" is cut in the middle.
        text = shell.object_inspect_mime(name, detail, omit_sections={"String form"})["text/plain"]
        return Inspection(text, "" if callable(value) else preview(value))
    return Inspection()
