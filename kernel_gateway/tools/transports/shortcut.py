"""Tool calls to a local server, past the SDK's client, which would take a third of a small call's time.

Only the usual answer, with nothing but text and structured content, is read here. The SDK's models judge any other.
"""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import anyio
import msgspec
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types import CONNECTION_CLOSED, ErrorData, RequestId
from msgspec import Raw, Struct

if TYPE_CHECKING:
    from kernel_gateway.tools.transports.link import Link

_FIRST_ID = 10**9  # clear of the SDK's, and within 32 bits for as many calls again


class Text(Struct, tag="text", tag_field="type", gc=False):
    text: str


class Answer(Struct, rename="camel"):
    """Its fields are those of the SDK's CallToolResult."""

    content: list[Text]
    structured_content: dict[str, Raw] | None = None
    is_error: bool = False
    result_type: Literal["complete"] = "complete"


class _Response(Struct):
    jsonrpc: Literal["2.0"]
    id: int
    result: Answer


_Outcome = Answer | dict[str, Any] | MCPError
_RESPONSES = msgspec.json.Decoder(_Response)


class Shortcut:
    def __init__(self, write: Callable[[bytes], None], link: "Link") -> None:
        self.envelope: dict[str, Any] = {}  # what the SDK adds to each request's params
        self._write = write
        self._link = link
        self._last_id = _FIRST_ID
        self._waiting: dict[RequestId, asyncio.Future[_Outcome]] = {}
        self._is_closed = False

    async def call(self, tool: str, arguments: dict[str, Any]) -> Answer | dict[str, Any]:
        """Raises MCPError as the SDK would."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        if self._is_closed:
            raise _closed()
        id_ = self._last_id = self._last_id + 1
        self._send(id=id_, method="tools/call", params={"name": tool, "arguments": arguments, **self.envelope})
        self._link.calls.add(id_)
        waiter = self._waiting[id_] = asyncio.get_running_loop().create_future()
        try:
            outcome: _Outcome = await waiter
        except asyncio.CancelledError:
            if self._waiting.pop(id_, None):
                self._link.calls.discard(id_)
                self._link.has_cancelled = True
                self._send(method="notifications/cancelled", params={"requestId": id_, "reason": "caller cancelled"})
            raise
        if isinstance(outcome, MCPError):
            raise outcome
        return outcome

    def has_sent(self, id_: RequestId) -> bool:
        return isinstance(id_, int) and _FIRST_ID < id_ <= self._last_id

    def take(self, line: bytearray) -> bool:
        """Whether it was the usual answer to a call made here, which now has it."""
        if not self._waiting or self._link.suspects:
            return False
        try:
            response = _RESPONSES.decode(line)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return False
        if response.id not in self._waiting:
            return False
        self._link.calls.discard(response.id)
        self.settle(response.id, response.result)
        return True

    def settle(self, id_: RequestId, outcome: Answer | dict[str, Any] | ErrorData) -> None:
        if (waiter := self._waiting.pop(id_, None)) and not waiter.done():
            waiter.set_result(MCPError.from_error_data(outcome) if isinstance(outcome, ErrorData) else outcome)

    def close(self) -> None:
        self._is_closed = True
        while self._waiting:
            if not (waiter := self._waiting.popitem()[1]).done():
                waiter.set_result(_closed())

    def _send(self, **message: Any) -> None:
        self._write(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")


def _closed() -> MCPError:
    return ConnectionClosedError(code=CONNECTION_CLOSED, message="Connection closed")
