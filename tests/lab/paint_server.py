"""An MCP server whose tool takes an enum and an object."""

import sys
from typing import Literal

PAINT = {"command": sys.executable, "args": [__file__]}

if __name__ == "__main__":
    from mcp.server.mcpserver import MCPServer
    from pydantic import BaseModel

    class Size(BaseModel):
        width: int

    server = MCPServer("paint")

    @server.tool()
    def fill(colour: Literal["red", "green\nraise SystemExit"], size: Size) -> str:
        """Fills a square."""
        return f"{colour} {size.width}"

    server.run()
