"""The MCP server that an agent talks to."""
