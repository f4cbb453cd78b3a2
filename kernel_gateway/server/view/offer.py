"""Offers the view to the clients that declare MCP Apps. For any other, the server is as if there were no view."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mcp.server.context import HandlerResult
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types import (
    METHOD_NOT_FOUND,
    CallToolResult,
    ListResourcesResult,
    ListResourceTemplatesResult,
    PaginatedRequestParams,
    ReadResourceRequestParams,
    ReadResourceResult,
)

from kernel_gateway.gateway import Gateway
from kernel_gateway.server.caller import Caller, Context
from kernel_gateway.server.results import add_notices
from kernel_gateway.wire.cells import METADATA_KEY

if TYPE_CHECKING:
    from kernel_gateway.server.view.tools import ViewTools

EXTENSION = "io.modelcontextprotocol/ui"
MIME_TYPE = "text/html;profile=mcp-app"


class ViewOffer:
    """Decides which of one caller's requests get the view, and loads it when the first does."""

    def __init__(self, gateway: Gateway, caller: Caller) -> None:
        self._gateway = gateway
        self._caller = caller

    @cached_property
    def tools(self) -> "ViewTools":
        from kernel_gateway.server.view.tools import ViewTools

        return ViewTools(self._gateway, self._caller)

    def is_for(self, ctx: Context) -> bool:
        declared = ctx.session.client_capabilities
        return declared is not None and self._is_declared_in(declared.extensions)

    def labelled(self, reply: CallToolResult, ctx: Context) -> CallToolResult:
        """Ends a cell's reply with the cell's address, for a view whose host strips `_meta`."""
        if self.is_for(ctx) and (about := (reply.meta or {}).get(METADATA_KEY, {})).get("cell"):
            add_notices(reply, f"Shown to the user: {about['session']}/{about['cell']}")
        return reply

    def add_to(self, server: Server[Any]) -> None:
        server.add_request_handler("resources/read", ReadResourceRequestParams, self._read)
        server.add_request_handler("resources/list", PaginatedRequestParams, self._list)
        server.add_request_handler("resources/templates/list", PaginatedRequestParams, self._list_templates)
        server.middleware.append(self._greet)

    async def _read(self, ctx: Context, params: ReadResourceRequestParams) -> ReadResourceResult:
        self._require(ctx)
        return self.tools.page.read(params.uri)

    async def _list(self, ctx: Context, _: object) -> ListResourcesResult:
        """Lists nothing, since some hosts let their model read the resources that are listed."""
        self._require(ctx)
        return ListResourcesResult(resources=[])

    async def _list_templates(self, ctx: Context, _: object) -> ListResourceTemplatesResult:
        self._require(ctx)
        return ListResourceTemplatesResult(resource_templates=[])

    def _require(self, ctx: Context) -> None:
        if not self.is_for(ctx):
            raise MCPError(METHOD_NOT_FOUND, "Method not found", ctx.method)

    def _is_declared_in(self, extensions: dict[str, Any] | None) -> bool:
        if not extensions or EXTENSION not in extensions or not self._gateway.settings.view.enabled:
            return False
        types = extensions[EXTENSION].get("mimeTypes", [MIME_TYPE])
        return isinstance(types, list) and MIME_TYPE in types

    async def _greet(self, ctx: Context, call_next: Callable[[Context], Awaitable[HandlerResult]]) -> HandlerResult:
        """Declares the extension, and resources, only to a client that gets the view."""
        result = await call_next(ctx)
        if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            offered, declared = result["capabilities"], (ctx.params or {}).get("capabilities", {})
            if self._is_declared_in(declared.get("extensions")) if ctx.method == "initialize" else self.is_for(ctx):
                offered["extensions"] = {**offered.get("extensions", {}), EXTENSION: {}}
            else:
                del offered["resources"]
        return result
