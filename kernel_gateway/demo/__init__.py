"""The demo's upstream: a real MCP server with made-up customers. It is started as a process."""
