"""Tool calls to a local server, past the SDK's client, which would take a third of a small call's time.

Only the usual answer, with nothing but text and structured content, is read here. The SDK's models judge any other.
"""

import asyncio
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import anyio
import msgspec
from mcp.shared.exceptions import MCPError
from mcp_types import JSONRPCMessage, JSONRPCRequest, RequestParamsMeta
from msgspec import Raw, Struct

from kernel_gateway.tools.upstreams.in_flight import InFlight


class TextBlock(Struct, tag="text", tag_field="type", gc=False):
    """A block of text in a tool's result."""

    type: ClassVar[Literal["text"]] = "text"
    text: str


class TextResult(Struct, rename="camel"):
    """A tool's result with only text and structured content. Its fields are those of the SDK's CallToolResult."""

    content: list[TextBlock]
    structured_content: dict[str, Raw] | None = None
    is_error: bool = False
    result_type: Literal["complete"] = "complete"


class _Response(Struct):
    """The JSON-RPC response around the usual answer."""

    jsonrpc: Literal["2.0"]
    id: int
    result: TextResult


_Outcome = TextResult | dict[str, Any] | MCPError
_RESPONSES = msgspec.json.Decoder(_Response)


class DirectCalls:
    """Writes tool calls straight to a server's input, and decodes the usual answers to them."""

    def __init__(self, write: Callable[[bytes], None], in_flight: InFlight) -> None:
        self._write = write
        self._in_flight = in_flight
        self._envelope: dict[str, Any] = {}  # what the SDK adds to each request's params

    async def call(
        self, tool: str, arguments: dict[str, Any], meta: RequestParamsMeta | None
    ) -> TextResult | dict[str, Any]:
        """Calls a tool, and returns the usual answer decoded or any other as a dict. Raises MCPError like the SDK."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        id_ = self._in_flight.new_direct_id()
        params = {"name": tool, "arguments": arguments, **self._envelope}
        if meta:
            on_wire = {"progressToken" if key == "progress_token" else key: value for key, value in meta.items()}
            params["_meta"] = params.get("_meta", {}) | on_wire
        self._send(id=id_, method="tools/call", params=params)
        waiter: asyncio.Future[_Outcome] = asyncio.get_running_loop().create_future()
        self._in_flight.add(id_, waiter)
        try:
            outcome = await waiter
        except asyncio.CancelledError:
            if id_ in self._in_flight:
                self._in_flight.cancel(id_)
                self._send(method="notifications/cancelled", params={"requestId": id_, "reason": "caller cancelled"})
            raise
        if isinstance(outcome, MCPError):
            raise outcome
        return outcome

    def copy_envelope(self, message: JSONRPCMessage) -> None:
        """Keeps the `_meta` of the SDK's request for the tool list, to send with each call."""
        match message:
            case JSONRPCRequest(method="tools/list", params={"_meta": meta}):
                self._envelope = {"_meta": meta}

    def take(self, line: bytearray) -> bool:
        """Hands a line to its caller if it is the usual answer to a call made here. Returns whether it was."""
        if not self._in_flight.expects_direct_answer:
            return False
        try:
            response = _RESPONSES.decode(line)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return False
        if not self._in_flight.is_direct(response.id):
            return False
        self._in_flight.resolve(response.id, response.result)
        return True

    def _send(self, **message: Any) -> None:
        self._write(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")
