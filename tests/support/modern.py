"""A server on the SDK, so of the 2026 protocol, whose tools can grow. Given a socket's descriptor, it serves HTTP."""

import sys

if __name__ == "__main__":
    import uvicorn
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("modern", log_level="ERROR")

    @server.tool()
    async def act(ctx: Context, add: str = "", size: int = 0) -> str:
        if add:
            server.add_tool(lambda: "called", name=add)
            await ctx.notify_tools_changed()
        return "x" * size or ctx.request_context.protocol_version

    if len(sys.argv) > 1:
        uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="critical")
    else:
        server.run()
