"""Upstream MCP servers, and the one path by which a cell reaches them."""
