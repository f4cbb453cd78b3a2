"""`skills`: functions that the gateway keeps as source text, and that run here."""

import ast
import builtins
import linecache
from collections.abc import Callable, Iterator
from typing import Any

from kernel_gateway.kernel.channel import Channel, ToolError
from kernel_gateway.kernel.output.tracebacks import SKILL_PREFIX
from kernel_gateway.kernel.preloaded.skill_source import standalone
from kernel_gateway.kernel.proxy import Preloaded, Text, request
from kernel_gateway.kernel.rewrite import AwaitTools

SKILLS_MODULE = "<skills>"


class Skills(Preloaded):
    """skills.save(function) keeps a function for later sessions, as skills.NAME(...). Also list, source and remove."""

    _preloaded_as = "skills"

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self._cell = 0
        self._loaded: dict[str, Callable[..., Any]] = {}  # for one cell, since other sessions change skills too

    def save(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """With its imports and the functions that it calls. It replaces a skill of the same name."""
        name, source = standalone(function)
        self._loaded.pop(name, None)
        request(self._channel, "save_skill", None, name, source=source)
        return function

    def list(self) -> builtins.list[str]:
        """Their names. print(skills) shows their signatures."""
        return [*request(self._channel, "list_skills")["names"]]

    def source(self, name: str) -> str:
        return Text(request(self._channel, "load_skill", None, _name(name)))

    def remove(self, name: str) -> None:
        self._loaded.pop(_name(name), None)
        request(self._channel, "remove_skill", None, _name(name))

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if self._cell != self._channel.cell:
            self._cell, self._loaded = self._channel.cell, {}
        if name not in self._loaded:
            self._loaded[name] = _load(name, str(self.source(name)))
        return self._loaded[name]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except ToolError as error:
            raise AttributeError(str(error), name=None) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self.list())

    def __dir__(self) -> builtins.list[str]:
        return ["list", "remove", "save", "source", *self.list()]

    def __repr__(self) -> str:
        return str(request(self._channel, "list_skills")["text"])


def _name(skill: object) -> str:
    return str(getattr(skill, "__name__", skill))


def _load(name: str, source: str) -> Callable[..., Any]:
    filename = f"{SKILL_PREFIX}{name}>"
    linecache.cache[filename] = len(source), None, [f"{line}\n" for line in source.split("\n")], filename
    tree = ast.fix_missing_locations(AwaitTools().visit(ast.parse(source, filename)))
    names: dict[str, Any] = {"__name__": SKILLS_MODULE}
    exec(compile(tree, filename, "exec"), names)
    if not callable(function := names.get(name)):
        raise ToolError(f"The file of skill '{name}' defines no function of that name.")
    return function  # type: ignore[no-any-return]
