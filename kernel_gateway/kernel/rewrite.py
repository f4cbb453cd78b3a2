"""Rewrites a cell's syntax tree to make tools awaitable and to restore PII tokens. Its source text stays as it is."""

import ast
import re
import shlex
from collections.abc import Mapping

from IPython.core.error import InputRejected

AWAITABLE_NAME = "__awaitable__"

_TAKE_COROUTINES = ("gather", "wait_for", "create_task", "ensure_future", "run")
_PYTHON_MAGICS = ("time", "timeit", "capture", "prun")
_TEXT_MAGICS = ("writefile", "file")


class AwaitTools(ast.NodeTransformer):
    """Rewrites `await f(x)` as `await __awaitable__(f)(x)`, so that a tool can return plain data and be awaited.

    It does the same to a call written directly inside `asyncio.gather(...)` and its like.
    """

    def visit_Await(self, node: ast.Await) -> ast.Await:
        self.generic_visit(node)
        _make_awaitable(node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        match node.func:
            case ast.Attribute(ast.Name("asyncio"), name) if name in _TAKE_COROUTINES:
                for argument in node.args if name == "gather" else node.args[:1]:
                    _make_awaitable(argument)
        return node


def _make_awaitable(node: ast.expr) -> None:
    match node:
        case ast.Call():
            node.func = ast.copy_location(ast.Call(ast.Name(AWAITABLE_NAME, ast.Load()), [node.func], []), node.func)
        case ast.Starred(ast.ListComp(item) | ast.GeneratorExp(item)):
            _make_awaitable(item)


class RestoreTokens(ast.NodeTransformer):
    """Puts each PII token's value into the string constants that hold the token."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values
        self._pattern = re.compile("|".join(map(re.escape, values)))

    def visit_Constant(self, node: ast.Constant) -> ast.Constant:
        if isinstance(node.value, str):
            node.value = self._restore(node.value)
        elif isinstance(node.value, bytes):
            node.value = self._restore(node.value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython"))), [ast.Constant(first), *_]):
                # The strings in a magic are source code or a command line, not data.
                if first in _PYTHON_MAGICS:
                    return node  # IPython parses that code later, and comes back here with it
                if first not in _TEXT_MAGICS:
                    self._require_inert(ast.unparse(node))
        return self.generic_visit(node)

    def _require_inert(self, command: str) -> None:
        for token in self._pattern.findall(command):
            if shlex.quote(self._values[token]) != self._values[token]:
                raise InputRejected(
                    f"The value of {token} is not safe in a command line. Pass it as an argument: "
                    f'subprocess.run(["program", "{token}"])'
                )

    def _restore(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._values[match[0]], text)
