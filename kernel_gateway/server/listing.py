"""The tool descriptions: all that a model is told, and nothing that this gateway cannot do."""

from importlib.util import find_spec
from typing import Any

from mcp_types import Tool, ToolAnnotations

from kernel_gateway.gateway import Gateway

_MAX_SERVER_LIST_CHARS = 1700
_WELL_KNOWN = ("numpy", "pandas", "polars", "scipy", "sklearn", "matplotlib", "openpyxl", "yaml", "bs4")
_HANDLE = {"type": "string"}
_SESSION = {"type": "string", "description": "A session handle. Leave out for your default session."}


def list_tools(gateway: Gateway) -> list[Tool]:
    limits = gateway.settings.limits
    timeout = f"Seconds; default {min(limits.timeout, limits.max_timeout):g}, at most {limits.max_timeout:g}."
    return [
        Tool(
            name="execute_code",
            description="\n\n".join(filter(None, _teach(gateway))),
            input_schema=_schema(
                code={"type": "string"},
                session=_SESSION,
                timeout={"type": "number", "description": timeout},
                context={"type": "object", "description": "JSON data; each key becomes a variable."},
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
                },
            },
            annotations=ToolAnnotations(read_only_hint=True),
        ),
        Tool(
            name="describe_tools",
            description="Full signatures and docs of tools named SERVER.TOOL, with the shape of results seen so far.",
            input_schema=_schema(names={"type": "array", "items": {"type": "string"}}, session=_HANDLE),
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
                "close: end the session and delete its files."
            ),
            input_schema=_schema(
                action={"type": "string", "enum": ["new", "status", "reset", "close"]}, session=_HANDLE
            ),
        ),
    ]


def _schema(**properties: dict[str, Any]) -> dict[str, Any]:
    """The first property is the one that is required."""
    return {"type": "object", "properties": properties, "required": list(properties)[:1]}


def _teach(gateway: Gateway) -> list[str | None]:
    limits, pii = gateway.settings.limits, gateway.settings.pii
    installed = ", ".join(name for name in _WELL_KNOWN if find_spec(name))
    return [
        "Run Python in a persistent IPython kernel. Variables and files last from call to call. Only what you print, "
        f"the last expression and figures come back, cut to {limits.output_chars} characters: keep data in variables "
        "and print summaries.",
        _teach_tools(gateway),
        "skills.save(function) keeps a function for later sessions, as skills.NAME(...); print(skills) lists them.",
        (
            "Sandbox: no network, no installing, no host files. The current folder is your workspace; tools cannot "
            f"see it. Subprocesses work. Limits: {limits.memory_mb} MB of memory, {limits.disk_mb} MB of disk."
            if gateway.proof
            else "NO SANDBOX: code has the user's own access to files and the network. Stay in the current folder."
        )
        + f" Libraries: the standard library{installed and ', '}{installed}.",
        None
        if not pii.masked_kinds
        else "Personal data in output is shown as tokens such as [EMAIL_1]. Variables hold the real values. A token "
        "that you write in a string, in context or in tool arguments becomes its real value; use it as it is.",
    ]


def _teach_tools(gateway: Gateway) -> str | None:
    if not (servers := ", ".join(gateway.broker.python_names)):
        return None
    if len(servers) > _MAX_SERVER_LIST_CHARS:
        servers = servers[:_MAX_SERVER_LIST_CHARS].rpartition(",")[0] + " and more"
    return (
        f"The tools of these MCP servers are preloaded: {servers}.\n"
        "Find them with search_tools and describe_tools, which are also functions in a cell.\n"
        "rows = tools.SERVER.TOOL(name=value)  # returns data; raises ToolError\n"
        'tools.SERVER.TOOL.map([{"name": 1}, {"name": 2}])  # concurrent; or await asyncio.gather on TOOL.aio(...)\n'
        "resources.list(server); resources.read(server, uri)"
    ) + ("\nSome calls pause until the user approves them." if gateway.settings.policy.ask else "")
