"""Keeps one server connected. One task does it all, because the SDK's client must close where it opened."""

import logging
import math
import random
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import anyio
from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp_types import PARSE_ERROR, Implementation

from kernel_gateway import __version__
from kernel_gateway.config.secrets import secrets_of
from kernel_gateway.config.servers import Listed, Server
from kernel_gateway.config.settings import APP_NAME
from kernel_gateway.config.variables import expand, named_secrets
from kernel_gateway.errors import ConfigError, GatewayError, first_error
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.system.files import private_folders
from kernel_gateway.tools.upstreams.in_flight import InFlight
from kernel_gateway.tools.upstreams.local_client import LocalClient
from kernel_gateway.tools.upstreams.relisting import RelistSchedule
from kernel_gateway.tools.upstreams.server_messages import ServerMessages
from kernel_gateway.tools.upstreams.state import UNREADABLE, TransportError, TransportState, label_of
from kernel_gateway.tools.upstreams.stdio.direct import DirectCalls
from kernel_gateway.tools.upstreams.stdio.stderr import StderrLog
from kernel_gateway.tools.upstreams.stdio.transport import stdio
from kernel_gateway.tools.upstreams.tasks import TasksExtension
from kernel_gateway.tools.upstreams.tool_list import ReadyServer, ToolList

if TYPE_CHECKING:
    from kernel_gateway.tools.upstreams.http.endpoint import Endpoint

logger = logging.getLogger(__name__)

_FIRST_DELAY_SECONDS = 1.0
_MAX_DELAY_SECONDS = 60.0
_LEAST_DELAY_SECONDS = 0.25  # between failed attempts, however often cells ask
_DRAIN_SECONDS = 5
_MAX_REASON_CHARS = 500
_LEAST_SECRET_CHARS = 4
_STOPPED = "its connection was closed"
_NOT_THIS_TRANSPORT = (400, 404, 405)

_Streams = AbstractAsyncContextManager[Any]


@dataclass(frozen=True)
class Health:
    """Whether a server can be called, and if not, why.

    A server that is down is tried again; one that is off is not. `reason` has no secrets and no full stop.
    """

    state: Literal["starting", "ready", "down", "off"]
    reason: str = ""
    needs_login: bool = False


@dataclass(frozen=True)
class ServerRoute:
    """One way to reach a server: a transport, and the SDK's `mode` of handshake.

    `try_next` says of a transport that never came up whether another route might.
    """

    build: Callable[[TransportState, InFlight, RelistSchedule], tuple[_Streams, DirectCalls | None]]
    mode: str
    try_next: Callable[[TransportState], bool]


class Supervisor:
    """Connects to one server, reconnects with growing delays, and publishes its health and its tools."""

    def __init__(
        self,
        name: str,
        python_name: str,
        server: Server,
        state_dir: Path,
        credentials: Credentials,
        local: LocalClient,
        caller: str | None,
    ) -> None:
        self._name = name
        self._caller = caller
        self._label = label_of(name, caller)
        self._python_name = python_name
        self._state_dir = state_dir
        self._credentials = credentials
        self._local = local
        self._server = server
        self._secrets: list[str] = []
        self._endpoint: Endpoint | None = None
        self._decided = anyio.Event()
        self._wanted = anyio.Event()
        self._running: anyio.CancelScope | None = None
        self._is_stopped = False
        self.current: ReadyServer | None = None
        self.health = Health("starting")
        self.stderr = StderrLog(self._label, self._hide)

    async def next_outcome(self) -> None:
        """Waits for the outcome of the attempt to connect that is under way, or of a new one."""
        self._wanted.set()
        await self._decided.wait()

    async def run(self) -> None:
        """Connects and reconnects until stopped or cancelled, or until the server's settings prove unusable."""
        with anyio.CancelScope() as self._running:
            if not self._is_stopped:
                await self._keep_connected()

    def stop(self) -> None:
        """Has `run` return. A server that is up gets the time to end its session."""
        connection, self.current, self._is_stopped = self.current, None, True
        self.health = Health("off", _STOPPED)
        self._decided.set()
        if connection:
            connection.state.end(_STOPPED)
        if self._running:
            self._running.deadline = anyio.current_time() + (2 * _DRAIN_SECONDS if connection else 0)

    async def _keep_connected(self) -> None:
        try:
            routes = self._prepare()
            delay = _FIRST_DELAY_SECONDS
            while True:
                logins, started = self._logins(), anyio.current_time()
                was_up = await self._attempt(routes)
                if self._is_stopped:
                    return
                if was_up and anyio.current_time() - started > _MAX_DELAY_SECONDS:
                    delay = _FIRST_DELAY_SECONDS
                await anyio.sleep(0 if was_up else _LEAST_DELAY_SECONDS)
                with anyio.move_on_after(delay * random.uniform(0.8, 1)):
                    while not self._wanted.is_set() and self._logins() == logins:
                        with anyio.move_on_after(1 if self._endpoint else None):
                            await self._wanted.wait()
                delay = min(2 * delay, _MAX_DELAY_SECONDS)
        except ConfigError as error:
            self._decide(Health("off", str(error)))

    def _prepare(self) -> list[ServerRoute]:
        if self._server.disabled:
            raise ConfigError("it is disabled")
        server = expand(self._server)
        self._secrets = sorted(secrets_of(server) | named_secrets(self._server), key=len, reverse=True)
        self._server = server
        for secret in self._secrets:
            self._credentials.add(secret, self._caller)
        if isinstance(server, Listed) and server.home:
            try:
                private_folders(self._state_dir, server.home)
            except OSError as error:
                raise ConfigError(f"its home folder cannot be made ({error.strerror})") from None
        if server.url is None:
            return _stdio_routes(self._label, server, self.stderr)
        from kernel_gateway.tools.upstreams.http.endpoint import Endpoint

        self._endpoint = Endpoint(self._name, server, self._state_dir, self._credentials, self._caller)
        return _http_routes(self._endpoint, server)

    def _logins(self) -> int:
        return self._endpoint.logins.stamp() if self._endpoint else 0

    async def _attempt(self, routes: list[ServerRoute]) -> bool:
        """Connects by the first route that works. Returns, once the server is down, whether it was ever up."""
        reasons = []
        for route in routes:
            relisting = RelistSchedule()
            state = TransportState(self._server, partial(self._lost, relisting))
            try:
                await self._hold(route, state, relisting)
            except Exception as error:
                if isinstance(cause := first_error(error), ConfigError):
                    raise cause from None
                state.end(self._explain(cause, state))
            if state.established:
                return True
            # Only a server that never served a call is quoted: later lines could hold any caller's data.
            said = f"; it printed: {line.rstrip('.')}" if state.has_exited and (line := self.stderr.complaint) else ""
            reasons.append((state.reason or "it closed the connection") + said)
            if not route.try_next(state):
                del reasons[:-1]
                break
        self._decide(Health("down", self._hide(reasons[0]), state.needs_login))
        return False

    async def _hold(self, route: ServerRoute, state: TransportState, relisting: RelistSchedule) -> None:
        """Opens one transport, publishes the server's tools, and returns when the transport has ended."""
        in_flight = InFlight()
        streams, direct = route.build(state, in_flight, relisting)
        messages = ServerMessages(self._local, self._server.timeout)
        with anyio.fail_after(self._server.startup_timeout) as starting:
            async with (
                streams as opened,  # first, so that a server's process starts while the user's client connects
                await self._client(opened, route.mode, messages) as client,
                anyio.create_task_group() as tasks,
            ):
                is_imported = isinstance(self._server, Listed) and self._server.imported
                if is_imported and client.server_info and client.server_info.name == APP_NAME:
                    raise ConfigError("it is this gateway itself; if it is another, list it in the config file")
                tools = ToolList(
                    self._label, self._python_name, self._server, client, direct, state, in_flight, relisting, messages
                )
                tasks.start_soon(tools.listen)
                connection = await tools.first()
                starting.deadline = math.inf
                if state.reason is None:
                    state.establish()
                    self._publish(connection)
                    tasks.start_soon(tools.follow, self._publish, lambda error: self._explain(error, state))
                await state.wait_until_ended()
                with anyio.move_on_after(_DRAIN_SECONDS):
                    while in_flight:  # each may yet be answered, or learn that it was never sent
                        await anyio.sleep(0.01)
                tasks.cancel_scope.cancel()

    async def _client(self, streams: Any, mode: str, messages: ServerMessages) -> Client:
        return Client(
            nullcontext(streams),
            mode=mode,
            client_info=Implementation(name=APP_NAME, version=__version__),
            validate_tool_results=False,
            cache=None,
            extensions=[TasksExtension()],
            **messages.callbacks(await self._local.capabilities(), gets_roots=self._server.gets_roots),
        )

    def _publish(self, connection: ReadyServer) -> None:
        if connection.state.reason is None and not self._is_stopped:
            self.current = connection
            self._decide(Health("ready"))
            if connection.client.server_capabilities.prompts:
                self._local.note_prompts_changed()

    def _lost(self, relisting: RelistSchedule, state: TransportState) -> None:
        relisting.close()
        if state.established:
            self.current = None
            self._decide(Health("down", self._hide(state.reason or ""), state.needs_login))

    def _decide(self, health: Health) -> None:
        if self._is_stopped:
            return
        if health.state == "ready" and self.health.state == "down":
            logger.warning("Server '%s' is connected again.", self._label)
        elif health.state != "ready" and not self._server.disabled:
            logger.warning("Server '%s' is %s: %s.", self._label, health.state, health.reason)
        self.health = health
        self._decided.set()
        self._decided, self._wanted = anyio.Event(), anyio.Event()

    def _explain(self, error: BaseException, state: TransportState) -> str:
        if isinstance(error, TimeoutError):
            if state.established:
                return "it stopped answering"
            return f"it did not answer within {self._server.startup_timeout:g} s, its startup_timeout"
        if isinstance(error, TransportError | GatewayError):
            return str(error)
        if state.http_status:
            return f"it answered HTTP {state.http_status}; check its url and headers"
        check = f"check its {'url' if self._endpoint else 'command'}"
        if isinstance(error, MCPError):
            # The SDK's account of a parse error quotes the answer.
            said = UNREADABLE if error.code == PARSE_ERROR else self._hide(error.message)[:_MAX_REASON_CHARS]
            return f"it did not list its tools ({said.rstrip('.')}); {check}"
        return f"its answer is not valid MCP ({type(error).__name__}); {check}"

    def _hide(self, text: str) -> str:
        for secret in self._secrets:
            if len(secret) >= _LEAST_SECRET_CHARS:
                text = text.replace(secret, "[SECRET]")
        return text


def _stdio_routes(name: str, server: Server, stderr: StderrLog) -> list[ServerRoute]:
    """Returns the routes to a local server: the new handshake, then the old.

    Some older servers exit when the first request is not `initialize`.
    """
    start = partial(stdio, name, server, stderr)
    return [ServerRoute(start, mode, lambda state: state.has_exited) for mode in ("auto", "legacy")]


def _http_routes(endpoint: "Endpoint", server: Server) -> list[ServerRoute]:
    """Returns the routes to a server at a URL: Streamable HTTP and the older SSE, the likelier one first."""
    from kernel_gateway.tools.upstreams.http.transport import sse, streamable

    def route(transport: Callable[..., _Streams], mode: str) -> ServerRoute:
        return ServerRoute(
            lambda *parts: (transport(endpoint, *parts), None),
            mode,
            lambda state: state.http_status in _NOT_THIS_TRANSPORT,
        )

    new, old = route(streamable, "auto"), route(sse, "legacy")
    return [old, new] if server.type == "sse" or (server.type is None and endpoint.looks_like_sse) else [new, old]
