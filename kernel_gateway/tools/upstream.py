"""The connection to one stdio server. One task owns it, because the SDK's client must close where it opened."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream
from mcp import Client, StdioServerParameters, stdio_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError
from mcp.shared.message import SessionMessage
from mcp_types import (
    CallToolResult,
    Implementation,
    JSONRPCResponse,
    ReadResourceResult,
    Resource,
    ResourceTemplate,
    Tool,
)

from kernel_gateway import __version__
from kernel_gateway.config.servers import Server
from kernel_gateway.config.settings import APP_NAME
from kernel_gateway.config.variables import expand
from kernel_gateway.errors import CallError, first_error
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools import loose
from kernel_gateway.tools.binding import Binding
from kernel_gateway.tools.health import Health, UnknownOutcomeError
from kernel_gateway.tools.names import Names

logger = logging.getLogger(__name__)

_CONNECT_SECONDS = 120  # npx and uvx may have to download the server first
_RETRY_SECONDS = 0.5
_MAX_TOOL_PAGES = 1000


@dataclass(frozen=True)
class Connection:
    client: Client
    names: Names
    bindings: dict[str, Binding]


@dataclass
class _Attempt:
    decided: anyio.Event = field(default_factory=anyio.Event)
    ended: anyio.Event = field(default_factory=anyio.Event)
    connection: Connection | None = None
    failure: str = "it was stopped"


class Upstream:
    def __init__(
        self, name: str, python_name: str, settings: Server, state_dir: Path, credentials: Credentials
    ) -> None:
        self.name = name
        self.python_name = python_name
        self._settings = settings
        self._attempt = _Attempt()
        self._wanted = anyio.Event()

    @property
    def current(self) -> Connection | None:
        """None unless the server is ready. A new object whenever its tools change."""
        return None if self._attempt.ended.is_set() else self._attempt.connection

    @property
    def health(self) -> Health:
        if self._attempt.ended.is_set():
            return Health("down", self._attempt.failure)
        return Health("ready" if self.current else "starting")

    async def settled(self) -> None:
        await self._attempt.decided.wait()

    async def run(self) -> None:
        """Connect now, and again whenever a cell wants the server after it has ended."""
        while True:
            attempt, self._wanted = self._attempt, anyio.Event()
            try:
                await self._hold(attempt)
            except Exception as error:
                attempt.failure = self._explain(first_error(error))
            logger.warning("Server '%s' is down: %s", self.name, attempt.failure)
            attempt.ended.set()
            attempt.decided.set()
            await self._wanted.wait()
            if attempt.connection is None:
                await anyio.sleep(_RETRY_SECONDS)

    async def connection(self) -> Connection:
        if self._attempt.ended.is_set():
            self._attempt = _Attempt()
            self._wanted.set()
        attempt = self._attempt
        await attempt.decided.wait()
        if attempt.connection is None:
            raise CallError(f"Server '{self.name}' is not available: {attempt.failure}.")
        return attempt.connection

    async def call(self, connection: Connection, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        """Never repeated: a call that got no answer may still have had its effect."""
        with self._translated():
            return await connection.client.call_tool(tool, arguments, self._settings.timeout)

    async def list_resources(self, connection: Connection) -> list[Resource | ResourceTemplate]:
        client = connection.client
        found: list[Resource | ResourceTemplate] = []
        if client.server_capabilities.resources is None:
            return found
        with self._translated():
            for fetch, key in (
                (client.list_resources, "resources"),
                (client.list_resource_templates, "resource_templates"),
            ):
                cursor = None
                for _ in range(_MAX_TOOL_PAGES):
                    page = await fetch(cursor=cursor)
                    found += getattr(page, key)
                    if not (cursor := page.next_cursor):
                        break
        return found

    async def read_resource(self, connection: Connection, uri: str) -> ReadResourceResult:
        with self._translated():
            return await connection.client.read_resource(uri)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except ConnectionClosedError:
            raise UnknownOutcomeError(
                "the server ended before it answered, so the outcome is unknown. The next call starts it again."
            ) from None
        except RequestTimeoutError:
            raise UnknownOutcomeError(
                f"no answer within {self._settings.timeout:g} s, so the outcome is unknown."
            ) from None
        except MCPError as error:
            raise CallError(error.message) from None
        except (ValueError, RuntimeError) as error:
            raise UnknownOutcomeError(f"the server's answer is not a valid result ({type(error).__name__}).") from None

    async def _hold(self, attempt: _Attempt) -> None:
        info = Implementation(name=APP_NAME, version=__version__)
        transport = _stdio(expand(self._settings), attempt.ended.set)
        with anyio.fail_after(_CONNECT_SECONDS) as scope:
            async with Client(transport, client_info=info, validate_tool_results=False, cache=None) as client:
                tools = {tool.name: tool async for tool in _list_tools(client)}
                scope.deadline = float("inf")
                names = Names(tools)
                bindings = {
                    name: Binding(tool, f"tools.{self.python_name}.{names.python[name]}")
                    for name, tool in tools.items()
                }
                attempt.connection = Connection(client, names, bindings)
                attempt.decided.set()
                await attempt.ended.wait()
                attempt.failure = "its process ended"

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, TimeoutError):
            return f"it did not answer within {_CONNECT_SECONDS} s"
        if isinstance(error, OSError):
            return f"cannot start '{self._settings.command}' ({error.strerror}); check its command and cwd"
        if isinstance(error, ConnectionClosedError):
            return "its process ended while starting; the gateway's log has what it printed"
        return str(error)


async def _list_tools(client: Client) -> AsyncIterator[Tool]:
    if client.server_capabilities.tools is None:
        return
    cursor = None
    for _ in range(_MAX_TOOL_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            yield tool
        if not (cursor := page.next_cursor):
            return
    raise CallError(f"its tool list has more than {_MAX_TOOL_PAGES} pages")


class _Watched(ObjectReceiveStream[Any]):
    """A server's messages. The SDK tells nobody when they end, so the next call would be lost on a dead server."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    async def receive(self) -> Any:
        item = await self._stream.receive()
        match item:
            case SessionMessage(message=JSONRPCResponse(result={"tools": list(tools)} as result)):
                result["tools"] = loose.repair(tools)
        return item

    async def aclose(self) -> None:
        self._on_end()
        await self._stream.aclose()


@asynccontextmanager
async def _stdio(server: Server, on_end: Callable[[], None]) -> AsyncIterator[tuple[Any, Any]]:
    # The SDK adds only HOME, LOGNAME, PATH, SHELL, TERM and USER to `env`.
    parameters = StdioServerParameters(command=server.command, args=list(server.args), env=server.env, cwd=server.cwd)
    async with stdio_client(parameters) as (reader, writer):
        yield _Watched(reader, on_end), writer
