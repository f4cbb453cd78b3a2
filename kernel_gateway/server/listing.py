"""The tool descriptions: all that a model is told, and nothing that this gateway cannot do."""

from typing import Any

from mcp_types import Tool, ToolAnnotations

from kernel_gateway.gateway import Gateway
from kernel_gateway.server.primer import primer
from kernel_gateway.tools.caller_tools import View

_STRINGS = {"type": "array", "items": {"type": "string"}}
_HANDLE = {"type": "string"}
_DEFAULT_SESSION = "for your default session. After a reconnect, pass the old handle to keep its variables and tokens"


def list_tools(gateway: Gateway, view: View, has_default_session: bool) -> list[Tool]:
    absent = _DEFAULT_SESSION if has_default_session else "to start a new, empty session"
    limits = gateway.settings.limits
    timeout = f"Seconds; default {min(limits.timeout, limits.max_timeout):g}, at most {limits.max_timeout:g}."
    languages = [*gateway.languages, "javascript"] if "typescript" in gateway.languages else []
    language = {"language": {"type": "string", "enum": languages}} if languages else {}
    packages = {"packages": _STRINGS} if gateway.settings.packages.allow else {}
    return [
        Tool(
            name="execute_code",
            description=primer(gateway, view, has_default_session),
            input_schema=_schema(
                code={"type": "string"},
                session={"type": "string", "description": f"A session handle. Leave out {absent}."},
                timeout={"type": "number", "description": timeout},
                context={"type": "object", "description": "JSON data; each key becomes a variable."},
                **language,
                **packages,
            ),
        ),
        Tool(
            name="search_tools",
            description=(
                "Find preloaded tools and saved skills by what they do; gives signatures, best first. "
                "With no query: the servers and their status, or one server's tools."
            ),
            input_schema={
                "type": "object",
                "properties": {
                    "query": {"type": "string"},
                    "server": {"type": "string"},
                    "limit": {"type": "integer"},
                    "detail": {"type": "string", "enum": ["names", "summary", "full"]},
                    **language,
                },
            },
            annotations=ToolAnnotations(read_only_hint=True),
        ),
        Tool(
            name="describe_tools",
            description="Full signatures and docs of tools named SERVER.TOOL, with the shape of results seen so far.",
            input_schema=_schema(names=_STRINGS, session=_HANDLE, **language),
            annotations=ToolAnnotations(read_only_hint=True),
        ),
        Tool(
            name="read_output",
            description="Page through a cell's output that was cut. Offset and limit count characters.",
            input_schema=_schema(
                cell={"type": "integer"}, session=_HANDLE, offset={"type": "integer"}, limit={"type": "integer"}
            ),
            annotations=ToolAnnotations(read_only_hint=True),
        ),
        Tool(
            name="manage_session",
            description=(
                "new: a separate session, and its handle. status: list variables and workspace files. "
                "reset: clear the variables and stop any running cell; files stay. "
                "fork: a new session with a copy of the variables and files. "
                "close: end the session and delete its files."
            ),
            input_schema=_schema(
                action={"type": "string", "enum": ["new", "status", "reset", "fork", "close"]}, session=_HANDLE
            ),
        ),
    ]


def _schema(**properties: dict[str, Any]) -> dict[str, Any]:
    """The first property is the one that is required."""
    return {"type": "object", "properties": properties, "required": list(properties)[:1]}
