"""An MCP server whose tools return pictures."""

import io
import sys

PICTURES = {"command": sys.executable, "args": [__file__]}


def _serve():
    import PIL.Image
    from mcp.server.mcpserver import Image, MCPServer

    server = MCPServer("pictures")

    def as_result(picture):
        picture.save(file := io.BytesIO(), "PNG")
        return Image(data=file.getvalue(), format="png")

    @server.tool()
    def read(path: str):
        return Image(path)

    @server.tool()
    def halve(path: str):
        return as_result(PIL.Image.open(path).reduce(2))

    @server.tool()
    def screenshot():
        return as_result(PIL.Image.new("RGB", (60, 40), "teal"))

    @server.tool()
    def snapshot():
        return "- cell: zoe.okonkwo@example.com"

    @server.tool()
    def get_page_text(depth: int = 9):
        return "Sign in"

    @server.tool()
    def click():
        return "Done"

    server.run()


if __name__ == "__main__":
    _serve()
