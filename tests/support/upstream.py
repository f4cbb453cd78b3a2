"""An MCP server with awkward tools. With the argument `legacy`, it knows only the 2025 protocol."""

import json
import os
import sys

FIXTURE = {"command": sys.executable, "args": [__file__]}
LEGACY_FIXTURE = {"command": sys.executable, "args": [__file__, "legacy"]}

_PAGE = 5
_ODD_NAMES = ("get-row", "get_row", "get.row", "2fa", "import")
_SCHEMAS = {
    "echo": {"properties": {"text": {"type": "string", "description": "What to say."}}, "required": ["text"]},
    "mirror": {},
    "keywords": {"properties": {"from": {"type": "integer"}, "max-age": {"type": "integer"}, "self": {}}},
    "loose": {
        "properties": {
            "a": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "b": {"type": ["string", "null"]},
            "c": {},
            "d": True,
            "e": {"$ref": "#/$defs/nothing"},
            "description": {"type": "string", "default": "x"},
        },
    },
    **{name: {} for name in ("reply", "wrapped", "fail", "sleep", "die", "environment", "history", *_ODD_NAMES)},
}
_RESOURCES = {
    "fx:rows": [{"text": '[{"email": "ann@example.com"}]'}],
    "fx:parts": [{"text": "one"}, {"blob": "AAAA"}],
}


async def _serve():
    import anyio
    from mcp.server.lowlevel import Server
    from mcp.server.runner import serve_loop
    from mcp.server.stdio import stdio_server
    from mcp.shared.exceptions import MCPError
    from mcp_types import (
        CallToolResult,
        ListResourcesResult,
        ListResourceTemplatesResult,
        ListToolsResult,
        ReadResourceResult,
        TextContent,
        Tool,
    )

    wrapper = {"type": "object", "properties": {"result": {"type": "array"}}}
    tools = [
        Tool(
            name=name,
            description=f"The {name} tool.",
            input_schema={"type": "object", **schema},
            output_schema=wrapper if name == "wrapped" else None,
        )
        for name, schema in _SCHEMAS.items()
    ]
    history = {"sleeping": 0, "most_at_once": 0, "cancelled": 0}

    async def list_tools(_, params):
        start = int(params.cursor or 0) if params else 0
        following = str(start + _PAGE) if start + _PAGE < len(tools) else None
        return ListToolsResult(tools=tools[start : start + _PAGE], next_cursor=following)

    def text(value, **more):
        return CallToolResult(
            content=[TextContent(text=value if isinstance(value, str) else json.dumps(value))], **more
        )

    async def call_tool(_, params):
        arguments = params.arguments or {}
        if "record" in arguments:
            with open(arguments["record"], "a") as file:
                print(json.dumps(arguments), file=file)
        match params.name:
            case "echo":
                return text(arguments.get("text", ""), is_error=arguments.get("text") == "fail")
            case "reply":
                return CallToolResult.model_validate(arguments)
            case "wrapped":
                return text("ignored", structured_content={"result": [1, 2]})
            case "fail":
                return text(arguments.get("message", "no such row"), is_error=True)
            case "sleep":
                history["sleeping"] += 1
                history["most_at_once"] = max(history["most_at_once"], history["sleeping"])
                try:
                    await anyio.sleep(arguments["seconds"])
                except anyio.get_cancelled_exc_class():
                    history["cancelled"] += 1
                    raise
                finally:
                    history["sleeping"] -= 1
                return text(arguments)
            case "die":
                os._exit(1)
            case "environment":
                return text({"env": dict(os.environ), "pid": os.getpid(), "cwd": os.getcwd(), "argv": sys.argv})
            case "history":
                return text(history)
        return text(params.name if params.name in _ODD_NAMES else arguments)

    async def list_resources(*_):
        return ListResourcesResult(resources=[{"uri": uri, "name": uri.partition(":")[2]} for uri in _RESOURCES])

    async def list_templates(*_):
        return ListResourceTemplatesResult(resource_templates=[{"uri_template": "echo:{text}", "name": "echo"}])

    async def read_resource(_, params):
        if (parts := [{"text": params.uri}] if params.uri.startswith("echo:") else _RESOURCES.get(params.uri)) is None:
            raise MCPError(-32602, "no such resource")
        return ReadResourceResult(contents=[{"uri": params.uri, **part} for part in parts])

    server = Server(
        "fixture",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
    )
    async with stdio_server() as streams:
        if "legacy" in sys.argv:
            await serve_loop(server, *streams, lifespan_state={})
        else:
            await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    import asyncio
    import gc

    gc.set_threshold(10**6)  # the tests start hundreds of these, and collecting takes a fifth of a start
    asyncio.run(_serve())
    os._exit(0)  # as does tidying up
