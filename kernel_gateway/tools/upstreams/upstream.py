"""One upstream server, as the broker uses it: its health, and requests that are never repeated once sent."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar, cast

import anyio
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types import (
    CONNECTION_CLOSED,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    URL_ELICITATION_REQUIRED,
    CallToolResult,
    ElicitationRequiredErrorData,
    GetPromptResult,
    InputRequiredResult,
    Prompt,
    ReadResourceResult,
    RequestParamsMeta,
    Resource,
    ResourceTemplate,
)
from mcp_types.methods import is_input_required

from kernel_gateway.config.servers import Server
from kernel_gateway.errors import CallError
from kernel_gateway.tools.results import Result
from kernel_gateway.tools.spans import trace_context
from kernel_gateway.tools.upstreams import tasks
from kernel_gateway.tools.upstreams.malformed import LOST_ANSWER
from kernel_gateway.tools.upstreams.origin import Origin
from kernel_gateway.tools.upstreams.server_messages import answers_to
from kernel_gateway.tools.upstreams.state import UNREADABLE, TransportError
from kernel_gateway.tools.upstreams.stdio.direct import TextResult
from kernel_gateway.tools.upstreams.supervisor import Health
from kernel_gateway.tools.upstreams.tool_list import ReadyServer, all_pages

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
_NO_ANSWER_IN_BODY = ("Unexpected content type", "server answered a request with 202")
_MAX_LINKS = 10

_Meta = RequestParamsMeta | None
_Send = Callable[[ReadyServer, _Meta], Awaitable[_T]]


class UnsentError(CallError):
    """The request never left the gateway."""


class UnknownOutcomeError(CallError):
    """The request may have reached the server, and may have had its effect."""


class Upstream(ABC):
    """One of the user's MCP servers. Requests go through it, and it says of each failure whether it had an effect."""

    def __init__(self, name: str, python_name: str, server: Server) -> None:
        self.name = name
        self.python_name = python_name
        self.is_per_caller = server.per_caller
        self._timeout = server.timeout

    @property
    @abstractmethod
    def current(self) -> ReadyServer | None:
        """The server with its tools, or None unless it is ready. It is a new object whenever its tools change."""

    @property
    @abstractmethod
    def health(self) -> Health: ...

    @property
    @abstractmethod
    def last_stderr(self) -> list[str]: ...

    @abstractmethod
    async def open(self) -> None:
        """Starts to connect, if the server is one that is connected only while it is in use."""

    @abstractmethod
    async def settled(self) -> None:
        """Waits until the first attempt to connect has succeeded or failed."""

    @abstractmethod
    async def connection(self, origin: Origin | None = None) -> ReadyServer:
        """Returns the server once it is ready, or raises UnsentError. One that is down is tried again at once.

        For a cell's request, ready also means that it has the client's current roots.
        """

    def _unavailable(self, reason: str) -> UnsentError:
        return UnsentError(f"Server '{self.name}' is not available: {reason}.")

    async def call(self, connection: ReadyServer, tool: str, arguments: dict[str, Any], origin: Origin) -> Result:
        """Calls a tool by the quickest way that the transport has."""
        return await self._request(connection, origin, partial(_call, tool, arguments))

    async def call_whole(
        self, connection: ReadyServer, tool: str, arguments: dict[str, Any], origin: Origin
    ) -> CallToolResult:
        """Calls a tool through the SDK, which keeps every field of the result."""
        return await self._request(connection, origin, partial(_call_whole, tool, arguments))

    async def read_resource(self, connection: ReadyServer, uri: str, origin: Origin) -> ReadResourceResult:
        return await self._request(connection, origin, lambda it, meta: it.client.read_resource(uri, meta=meta))

    async def list_resources(self, connection: ReadyServer, origin: Origin) -> list[Resource | ResourceTemplate]:
        return await self._request(connection, origin, lambda it, _: _resources(it.client))

    async def list_prompts(self, connection: ReadyServer) -> list[Prompt]:
        return await self._request(connection, None, lambda it, _: all_pages(it.client.list_prompts, "prompts"))

    async def get_prompt(self, connection: ReadyServer, name: str, arguments: dict[str, str]) -> GetPromptResult:
        return await self._request(connection, None, lambda it, _: it.client.get_prompt(name, arguments))

    async def _request(self, connection: ReadyServer, origin: Origin | None, send: _Send[_T]) -> _T:
        """Sends a request and translates its failure. It is sent again only if it cannot have had an effect."""
        for is_last in (False, True):
            if connection.state.reason is not None:
                connection = await self.connection(origin)
            try:
                with connection.messages.requests.opening(origin) as request:
                    meta = cast(RequestParamsMeta, trace_context())
                    if origin and origin.wants_progress:
                        meta["progress_token"] = request.token
                    return await send(connection, meta or None)
            except TransportError as error:
                if error.fate == "unknown" or request.has_asked:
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
                if error.code == URL_ELICITATION_REQUIRED and origin:
                    await _show_links(error, connection, origin)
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


async def _call(tool: str, arguments: dict[str, Any], connection: ReadyServer, meta: _Meta) -> Result:
    client = connection.client
    if connection.direct is None or connection.requires_task(tool):
        return await _call_whole(tool, arguments, connection, meta)
    if isinstance(result := await connection.direct.call(tool, arguments, meta), TextResult):
        return result
    if result.get("resultType") == "task":
        return await tasks.follow(client.session, tasks.StartedTask.model_validate(result, by_name=False))
    if not is_input_required(result):
        return CallToolResult.model_validate(result, by_name=False)
    interim = InputRequiredResult.model_validate(result, by_name=False)
    answers = await answers_to(interim.input_requests or {}, client.session) or None
    return await client.call_tool(
        tool, arguments, input_responses=answers, request_state=interim.request_state, meta=meta
    )


async def _call_whole(tool: str, arguments: dict[str, Any], connection: ReadyServer, meta: _Meta) -> CallToolResult:
    if connection.requires_task(tool):
        return await tasks.call_as_task(connection.client.session, tool, arguments, meta)
    return await connection.client.call_tool(tool, arguments, meta=meta)


async def _show_links(error: MCPError, connection: ReadyServer, origin: Origin) -> None:
    """Shows the person the web pages that a server wants visited before it takes a request, and raises CallError.

    It returns if the client cannot show them, and the error then passes them on as text.
    """
    try:
        links = ElicitationRequiredErrorData.model_validate(error.data, by_name=False).elicitations
    except ValueError:
        return
    if links and len(links) <= _MAX_LINKS and all(map(origin.can_answer, links)):
        for link in links:
            if (await connection.messages.ask(origin, link)).action != "accept":
                raise CallError("the server needs the user to visit a web page first, and they declined.")
        raise CallError(
            "the server needs the user to finish at a web page, which they have opened. Then call it again."
        )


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
