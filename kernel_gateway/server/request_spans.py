"""A span for each request of a client, in the client's own trace."""

from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar
from typing import TYPE_CHECKING

import anyio
from mcp.server.context import HandlerResult
from mcp_types.methods import SPEC_CLIENT_METHODS
from pydantic import BaseModel

from kernel_gateway.server.caller import Context
from kernel_gateway.server.results import outcome_of
from kernel_gateway.tools.spans import Span
from kernel_gateway.wire.cells import METADATA_KEY

if TYPE_CHECKING:
    from kernel_gateway.tracing import Tracing

request_span: ContextVar[Span | None] = ContextVar("request_span", default=None)  # read it only in a handler


class RequestSpans:
    """A middleware that traces one caller's requests. A name that the client made up does not get into a span."""

    def __init__(self, tracing: "Tracing", caller: str, tools: Collection[str]) -> None:
        self._tracing = tracing
        self._caller = caller
        self._tools = tuple(tools)

    async def __call__(self, ctx: Context, call_next: Callable[[Context], Awaitable[HandlerResult]]) -> HandlerResult:
        if ctx.request_id is None:
            return await call_next(ctx)
        method = ctx.method if ctx.method in SPEC_CLIENT_METHODS else "_OTHER"
        named = ctx.params.get("name") if ctx.params and method == "tools/call" else None
        tool = named if named in self._tools else None
        attributes = {
            "mcp.method.name": method,
            "mcp.protocol.version": ctx.protocol_version,
            "gen_ai.tool.name": tool,
            "kernel_gateway.caller": self._caller,
        }
        carriers = ctx.meta or {}, ctx.request.headers if ctx.request else {}
        span = self._tracing.request(f"{method} {tool}" if tool else method, attributes, *carriers)
        token, outcome = request_span.set(span), "failed"
        try:
            outcome = _outcome(result := await call_next(ctx))
            return result
        except anyio.get_cancelled_exc_class():
            outcome = "cancelled"
            raise
        finally:
            request_span.reset(token)
            span.end(outcome)


def _outcome(result: HandlerResult) -> str:
    fields = result.model_dump(by_alias=True, exclude={"content"}) if isinstance(result, BaseModel) else result or {}
    if fields.get("resultType") == "input_required":
        return "input_required"
    return outcome_of((fields.get("_meta") or {}).get(METADATA_KEY, {}), is_error=bool(fields.get("isError")))
