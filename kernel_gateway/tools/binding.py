"""One upstream tool as a cell sees it: its signature and its parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mcp_types import Tool

from kernel_gateway.errors import CallError
from kernel_gateway.tools.describe.tool_docs import FULL, SHORT, ToolDocs, default
from kernel_gateway.tools.identifiers import PythonNames
from kernel_gateway.tools.schemas import model
from kernel_gateway.tools.schemas.flatten import Schema, flatten, properties
from kernel_gateway.tools.schemas.notation import PYTHON
from kernel_gateway.tools.search.entry import Entry

if TYPE_CHECKING:
    from kernel_gateway.tools.schemas.checker import Checker

REQUIRES_PERSON = "anthropic/requiresUserInteraction"  # a key of a tool's `_meta`


@dataclass(frozen=True)
class ToolParameter:
    """One parameter of a tool, as Python shows it."""

    name: str  # in Python
    type: str
    required: bool
    default: str | None  # as Python source


class Binding:
    """One upstream tool, with its Python name, its documentation and the checks on its arguments.

    Nothing is read from the schemas until it is needed: most tools are never called or described.
    """

    def __init__(self, tool: Tool, python_name: str) -> None:
        self.name = tool.name
        self.python_name = python_name
        self._tool = tool
        self._entry: Entry | None = None

    @property
    def is_read_only(self) -> bool:
        return bool(self._tool.annotations and self._tool.annotations.read_only_hint)

    @property
    def is_destructive(self) -> bool:
        """Whether it says that it is destructive. By the protocol, that means nothing for a read-only tool."""
        return bool(self._tool.annotations and self._tool.annotations.destructive_hint) and not self.is_read_only

    @property
    def requires_person(self) -> bool:
        return bool((self._tool.meta or {}).get(REQUIRES_PERSON))

    @property
    def requires_task(self) -> bool:
        return bool(self._tool.execution and self._tool.execution.task_support == "required")

    def purpose(self) -> str:
        return self._docs.purpose()

    def summary(self, language: str = "python", hints: str = "") -> str:
        return self._docs.summary(language, hints)

    def signature(self, language: str = "python") -> str:
        return self._docs.signature(language, SHORT)

    def documentation(self, seen: model.Type | None = None, language: str = "python") -> str:
        return self._docs.documentation(language, seen)

    def parameters(self) -> list[ToolParameter]:
        return [
            ToolParameter(self._names.python[one.name], PYTHON.text(one.type, FULL.type), one.required, default(one))
            for one in self._fields
        ]

    def entry(self, server: str) -> Entry:
        """Returns the tool as an entry for the search index."""
        if self._entry is None:
            tool = self._tool
            title = tool.title or (tool.annotations and tool.annotations.title) or ""
            words = []
            for name, schema in properties(tool.input_schema).items():
                words.append(name)
                if isinstance(schema, dict):
                    choices = schema["enum"] if isinstance(schema.get("enum"), list) else ()
                    words += (text for text in (schema.get("description"), *choices) if isinstance(text, str))
            self._entry = Entry(server, self.name, title, tool.description or "", " ".join(words), self.python_name)
        return self._entry

    def with_original_names(self, arguments: dict[str, Any]) -> dict[str, Any]:
        renamed = {self._names.original(name) or name: value for name, value in arguments.items()}
        if len(renamed) < len(arguments):
            raise CallError("a parameter was given twice, by its own name and by its Python name")
        return renamed

    def unknown_parameters(self, arguments: dict[str, Any]) -> list[str]:
        return [] if self._is_open else [name for name in arguments if name not in self._names.python]

    def problems(self, arguments: dict[str, Any]) -> list[str]:
        """Returns what is wrong with the arguments, which go by their original names.

        Each problem is a short clause, such as `n must be int, not str`.
        """
        return self._checker.problems(arguments, self.unknown_parameters(arguments))

    @cached_property
    def _input(self) -> Schema:
        return model.merged(flatten(self._tool.input_schema))

    @cached_property
    def _fields(self) -> tuple[model.Field, ...]:
        return tuple(sorted(model.fields(self._input), key=lambda one: not one.required))

    @cached_property
    def _names(self) -> PythonNames:
        return PythonNames(one.name for one in self._fields)

    @cached_property
    def _is_open(self) -> bool:
        """Whether the tool takes parameters that its schema does not list.

        A schema that lists its parameters is taken to list them all, unless it says otherwise.
        """
        lists_them = "properties" in self._input or bool(self._fields)
        return self._input.get("additionalProperties", not lists_them) is not False

    @cached_property
    def _checker(self) -> "Checker":
        from kernel_gateway.tools.schemas.checker import Checker  # the validator is slow to import

        return Checker(self._tool.input_schema)

    @cached_property
    def _docs(self) -> ToolDocs:
        result = None
        if self._tool.output_schema:
            output = flatten(self._tool.output_schema)
            result = model.read(properties(output).get("result", {}) if self.wraps_result else output)
        description = self._tool.description or self._tool.title or ""
        return ToolDocs(self.python_name, description, self._fields, self._names.python, result)

    @cached_property
    def wraps_result(self) -> bool:
        return properties(self._tool.output_schema).keys() == {"result"}
