"""The preloaded object `resources`, with which a cell lists and reads the resources of MCP servers."""

import builtins
from typing import Any

from kernel_gateway.kernel.proxy import Preloaded, request


class Resources(Preloaded):
    """resources.list(server) and resources.read(server, uri): what MCP servers offer besides tools."""

    _preloaded_as = "resources"

    def list(self, server: str | None = None) -> builtins.list[dict[str, Any]]:
        """Of one server or of all. Each has `server`, `name`, and a `uri` or a `uriTemplate`."""
        found: builtins.list[dict[str, Any]] = request(
            self._channel, "list_resources", None if server is None else str(server)
        )
        return found

    def read(self, server: str, uri: str) -> Any:
        """Text, parsed if it is a JSON object or array, or a dict with a base64 `blob`. Several parts give a list."""
        return request(self._channel, "read_resource", str(server), uri=uri)
