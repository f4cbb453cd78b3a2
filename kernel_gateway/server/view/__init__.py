"""The view of a cell that a client with MCP Apps shows in its chat. Only `offer` is imported for other clients."""
