"""One upstream tool as a cell sees it: its signature, its parameters and its value."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
from mcp_types import CallToolResult, ContentBlock, TextContent, Tool

from kernel_gateway.errors import CallError
from kernel_gateway.tools.names import Names

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_MAX_TYPE_DEPTH = 3
_MAX_SUMMARY_CHARS = 160


class Binding:
    def __init__(self, tool: Tool, python_name: str) -> None:
        self.name = tool.name
        self.python_name = python_name
        self._tool = tool
        self._properties = _properties(tool.input_schema)

    @cached_property
    def _parameters(self) -> Names:
        return Names(self._properties)

    def summary(self) -> str:
        description = " ".join((self._tool.description or "").split())
        if len(description) > _MAX_SUMMARY_CHARS:
            description = description[:_MAX_SUMMARY_CHARS].rpartition(" ")[0] + " ..."
        return f"{self.signature()}  # {description}" if description else self.signature()

    def documentation(self) -> str:
        lines = [self.signature(), self._tool.description or ""]
        for name, schema in self._properties.items():
            if isinstance(schema, dict) and schema.get("description"):
                lines.append(f"  {self._parameters.python[name]}: {schema['description']}")
        return "\n".join(filter(None, lines))

    def signature(self) -> str:
        required = self._tool.input_schema.get("required")
        parameters = []
        for name, schema in self._properties.items():
            parameter = f"{self._parameters.python[name]}: {_type(schema, _MAX_TYPE_DEPTH)}"
            if not (isinstance(required, list) and name in required):
                parameter += (
                    f" = {schema['default']!r}" if isinstance(schema, dict) and "default" in schema else " = ..."
                )
            parameters.append(parameter)
        output = self._tool.output_schema
        output = _properties(output)["result"] if self._wraps_result() else output
        return f"{self.python_name}({', '.join(parameters)})" + (
            f" -> {_type(output, _MAX_TYPE_DEPTH)}" if output else ""
        )

    def with_original_names(self, arguments: dict[str, Any]) -> dict[str, Any]:
        renamed = {self._parameters.original(name) or name: value for name, value in arguments.items()}
        if len(renamed) < len(arguments):
            raise CallError("a parameter was given twice, by its own name and by its Python name")
        return renamed

    def unknown_parameters(self, arguments: dict[str, Any]) -> list[str]:
        schema = self._tool.input_schema
        is_open = "properties" not in schema or schema.get("additionalProperties", False) is not False
        return [] if is_open else [name for name in arguments if name not in self._properties]

    def value(self, result: CallToolResult) -> Any:
        """What the call returns in the cell."""
        if (structured := result.structured_content) is not None:
            is_wrapped = self._wraps_result() and isinstance(structured, dict) and structured.keys() == {"result"}
            return structured["result"] if is_wrapped else structured
        values = [_block_value(block) for block in result.content]
        return values if len(values) > 1 else values[0] if values else None

    def _wraps_result(self) -> bool:
        return _properties(self._tool.output_schema).keys() == {"result"}


def _block_value(block: ContentBlock) -> Any:
    if not isinstance(block, TextContent):
        return block.model_dump(mode="json", by_alias=True, exclude_none=True)
    if block.text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(block.text)
    return block.text


def _properties(schema: Any) -> dict[str, Any]:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return properties if isinstance(properties, dict) else {}


def _type(schema: Any, depth: int) -> str:
    """Any schema gives some type: real ones are loose, and a reference is never followed."""
    match schema:
        case {"enum": [_, *_] as choices}:
            return " | ".join(map(repr, choices))
        case {"anyOf": [_, *_] as options} | {"oneOf": [_, *_] as options} if depth:
            return " | ".join(dict.fromkeys(_type(option, depth - 1) for option in options))
        case {"type": [_, *_] as names} if depth:
            return _type({"anyOf": [{**schema, "type": name} for name in names]}, depth)
        case {"type": "array"}:
            return f"list[{_type(schema['items'], depth - 1)}]" if depth and "items" in schema else "list"
        case {"type": "object"}:
            fields = [f"{name}: {_type(field, depth - 1)}" for name, field in _properties(schema).items() if depth]
            return "{" + ", ".join(fields) + "}" if fields else "dict"
        case {"type": str(name)}:
            return _TYPES.get(name, "Any")
    return "Any"
