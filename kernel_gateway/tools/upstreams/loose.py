"""Tool lists as real servers send them. The SDK would reject a whole list for one invalid schema."""

from typing import Any

_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_ANNOTATIONS: dict[str, type] = {"title": str, **dict.fromkeys(_HINTS, bool)}


def repair(tools: list[Any]) -> list[dict[str, Any]]:
    """Returns a tool list that the SDK will accept, with only the fields that a binding uses.

    The SDK would reject a whole list for one invalid schema, and real servers send such lists.
    """
    return [_tool(tool) for tool in tools if isinstance(tool, dict) and isinstance(tool.get("name"), str)]


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    repaired = {"name": tool["name"], "inputSchema": _object_schema(tool.get("inputSchema"))}
    repaired |= _typed(tool, {"title": str, "description": str})
    if isinstance(annotations := tool.get("annotations"), dict):
        repaired["annotations"] = _typed(annotations, _ANNOTATIONS)
    if isinstance(output := tool.get("outputSchema"), dict):
        if output.get("type", "object") != "object":  # only the 2026 protocol allows it; a binding unwraps `result`
            output = {key: output[key] for key in ("$defs", "definitions") if key in output} | {
                "properties": {"result": output}
            }
        repaired["outputSchema"] = _object_schema(output)
    return repaired


def _typed(fields: dict[str, Any], types: dict[str, type]) -> dict[str, Any]:
    return {name: fields[name] for name, kind in types.items() if isinstance(fields.get(name), kind)}


def _object_schema(schema: Any) -> dict[str, Any]:
    repaired: dict[str, Any] = {**(schema if isinstance(schema, dict) else {}), "type": "object"}
    properties, required = repaired.pop("properties", None), repaired.pop("required", None)
    repaired.pop("$schema", None)
    if isinstance(properties, dict):
        repaired["properties"] = {name: part if isinstance(part, dict) else {} for name, part in properties.items()}
    if isinstance(required, list):
        repaired["required"] = [name for name in required if isinstance(name, str)]
    return repaired
