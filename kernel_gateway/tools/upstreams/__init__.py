"""The user's MCP servers: connecting to each, keeping its tools current, and sending it requests."""
