"""One upstream server, as the broker uses it: its health, and requests that are never repeated once sent."""

import json
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import anyio
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types import (
    CONNECTION_CLOSED,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    CallToolResult,
    InputRequiredResult,
    ReadResourceResult,
    Resource,
    ResourceTemplate,
)
from mcp_types.methods import is_input_required

from kernel_gateway.config.servers import Server
from kernel_gateway.errors import CallError
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools.results import Result
from kernel_gateway.tools.upstreams.malformed import LOST_ANSWER
from kernel_gateway.tools.upstreams.state import UNREADABLE, TransportError
from kernel_gateway.tools.upstreams.stdio.direct import TextResult
from kernel_gateway.tools.upstreams.supervisor import Health, Supervisor
from kernel_gateway.tools.upstreams.tool_list import ReadyServer, all_pages

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
_WAIT_SECONDS = 25  # under a cell's default timeout, so that the cell learns why
_NO_ANSWER_IN_BODY = ("Unexpected content type", "server answered a request with 202")


class UnsentError(CallError):
    """The request never left the gateway."""


class UnknownOutcomeError(CallError):
    """The request may have reached the server, and may have had its effect."""


class Upstream:
    """One of the user's MCP servers. Requests go through it, and it says of each failure whether it had an effect."""

    def __init__(self, name: str, python_name: str, server: Server, state_dir: Path, credentials: Credentials) -> None:
        self.name = name
        self.python_name = python_name
        self._timeout = server.timeout
        self._supervisor = Supervisor(name, python_name, server, state_dir, credentials)

    @property
    def current(self) -> ReadyServer | None:
        """The server with its tools, or None unless it is ready. It is a new object whenever its tools change."""
        return self._supervisor.current

    @property
    def health(self) -> Health:
        return self._supervisor.health

    @property
    def last_stderr(self) -> list[str]:
        return self._supervisor.stderr.last_lines

    async def run(self) -> None:
        """Keeps the server connected until cancelled."""
        await self._supervisor.run()

    async def settled(self) -> None:
        """Waits until the first attempt to connect has succeeded or failed."""
        if self.health.state == "starting":
            await self._supervisor.next_outcome()

    async def connection(self) -> ReadyServer:
        """Returns the server once it is ready, or raises UnsentError. One that is down is tried again at once."""
        if connection := self.current:
            await connection.relisting.wait_until_current()  # a tool that the last call added can be called next
        if self.current is None and self.health.state != "off":
            with anyio.move_on_after(_WAIT_SECONDS):
                await self._supervisor.next_outcome()
        if (connection := self.current) is None:
            reason = self.health.reason or f"it is still starting, and has not answered in {_WAIT_SECONDS} s"
            raise UnsentError(f"Server '{self.name}' is not available: {reason}.")
        return connection

    async def call(self, connection: ReadyServer, tool: str, arguments: dict[str, Any]) -> Result:
        """Calls a tool by the quickest way that the transport has."""
        return await self._request(connection, lambda it: _call(it, tool, arguments))

    async def call_whole(self, connection: ReadyServer, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        """Calls a tool through the SDK, which keeps every field of the result."""
        return await self._request(connection, lambda it: it.client.call_tool(tool, arguments))

    async def read_resource(self, connection: ReadyServer, uri: str) -> ReadResourceResult:
        return await self._request(connection, lambda it: it.client.read_resource(uri))

    async def list_resources(self, connection: ReadyServer) -> list[Resource | ResourceTemplate]:
        return await self._request(connection, lambda it: _resources(it.client))

    async def _request(self, connection: ReadyServer, send: Callable[[ReadyServer], Awaitable[_T]]) -> _T:
        """Sends a request and translates its failure. It is sent again only if it cannot have had an effect."""
        for is_last in (False, True):
            if connection.state.reason is not None:
                connection = await self.connection()
            try:
                if self._timeout is None:
                    return await send(connection)
                with anyio.fail_after(self._timeout):
                    return await send(connection)
            except TransportError as error:
                if error.fate == "unknown":
                    raise _unknown(str(error)) from None
                if error.fate == "refused":
                    raise CallError(f"{error}.") from None
                if is_last:
                    raise UnsentError(f"{error}.") from None
            except TimeoutError:
                connection.relisting.request()
                raise self._failed(f"no answer within {self._timeout:g} s") from None
            except anyio.get_cancelled_exc_class():
                connection.relisting.request()  # the cell may have run out of time because the server hangs
                raise
            except MCPError as error:
                raise self._translate(error, connection) from None
            except (ValueError, RuntimeError) as error:
                raise self._failed(f"the server's answer is not a valid result ({type(error).__name__})") from None
        raise AssertionError("the last try returns or raises")

    def _translate(self, error: MCPError, connection: ReadyServer) -> CallError:
        if error.code == LOST_ANSWER:
            return _unknown(error.message)
        # The SDK makes these up, with codes that a server may use too. tests/tools/test_sdk_wording.py pins the words.
        if error.code == PARSE_ERROR and error.message.startswith("Failed to parse "):
            reason = UNREADABLE
        elif error.code == CONNECTION_CLOSED and error.message.startswith("SSE stream failed"):
            reason = connection.state.too_large
        elif error.code == INVALID_REQUEST and error.message.startswith(_NO_ANSWER_IN_BODY):
            reason = UNREADABLE
        elif isinstance(error, ConnectionClosedError):
            connection.relisting.request()
            reason = connection.state.reason or "the connection broke"
        else:
            details = "" if error.data in (None, "", {}) else f" {json.dumps(error.data, ensure_ascii=False)}"
            return CallError(error.message + details)
        return self._failed(reason)

    def _failed(self, reason: str) -> UnknownOutcomeError:
        logger.warning("Server '%s': a request failed: %s.", self.name, reason)
        return _unknown(reason)


def _unknown(reason: str) -> UnknownOutcomeError:
    return UnknownOutcomeError(f"{reason}, so the outcome is unknown. The call was not repeated.")


async def _call(connection: ReadyServer, tool: str, arguments: dict[str, Any]) -> Result:
    if connection.direct is None:
        return await connection.client.call_tool(tool, arguments)
    if isinstance(result := await connection.direct.call(tool, arguments), TextResult):
        return result
    if not is_input_required(result):
        return CallToolResult.model_validate(result, by_name=False)
    if (interim := InputRequiredResult.model_validate(result, by_name=False)).input_requests:
        raise CallError("the server asked for input, which the gateway cannot give.")
    return await connection.client.call_tool(tool, arguments, request_state=interim.request_state)


async def _resources(client: Client) -> list[Resource | ResourceTemplate]:
    found: list[Resource | ResourceTemplate] = []
    lists = {"resources": client.list_resources, "resource_templates": client.list_resource_templates}
    for field, fetch in lists.items() if client.server_capabilities.resources is not None else ():
        try:
            found += await all_pages(fetch, field)
        except MCPError as error:
            if error.code != METHOD_NOT_FOUND:  # many servers have only one of the two
                raise
    return found
