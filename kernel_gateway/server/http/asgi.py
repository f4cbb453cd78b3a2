"""The ASGI application. It checks a request's Host and Origin, then authenticates it, then applies its quota."""

import logging
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from kernel_gateway.gateway import Gateway
from kernel_gateway.server.http.address import AllowedHosts
from kernel_gateway.server.http.auth import METADATA_PATH, Auth
from kernel_gateway.server.http.caller import HttpCaller
from kernel_gateway.server.http.caller_server import CallerServer
from kernel_gateway.server.http.files import FileRoutes
from kernel_gateway.server.http.metrics import Metrics
from kernel_gateway.server.http.refusal import HttpRefusalError, require_method
from kernel_gateway.server.http.session_counts import SessionCounts

logger = logging.getLogger(__name__)

_FORGET_SECONDS = 86_400
_SWEEP_SECONDS = 600


class AsgiApp:
    """Routes each HTTP request to its caller's server, or to its files, the metrics, health check or OAuth metadata."""

    def __init__(self, gateway: Gateway, names: AllowedHosts, auth: Auth, tasks: TaskGroup) -> None:
        self.draining = anyio.Event()
        self._gateway = gateway
        self._names = names
        self._auth = auth
        self._tasks = tasks
        self._servers: dict[str, CallerServer] = {}
        self._counts = SessionCounts(gateway.sessions, gateway.store.root)
        self._metrics = Metrics(gateway, self._counts)
        gateway.broker.observe(self._metrics.called)
        self._files = FileRoutes(gateway, auth, lambda name: self._server(name).caller)
        self._logins = None
        if any(server.per_caller for server in gateway.settings.servers.values()):
            from kernel_gateway.server.http.login import LoginRoutes

            self._logins = LoginRoutes(gateway, auth, lambda name: self._server(name).caller)
        self._inner: ASGIApp = self._answer
        if gateway.settings.http.allowed_origins:
            self._inner = CORSMiddleware(
                self._answer,
                allow_origin_regex=".*",  # the origin has already been checked by `names`
                allow_methods=["GET", "POST", "PUT", "DELETE"],
                allow_headers=["*"],
                expose_headers=[MCP_SESSION_ID_HEADER, "Retry-After", "WWW-Authenticate"],
            )
        tasks.start_soon(self._counts.run)
        tasks.start_soon(self._forget_absent_callers)

    @property
    def cells(self) -> int:
        return sum(server.caller.quota.cells for server in self._servers.values())

    @property
    def requests(self) -> int:
        return sum(server.caller.quota.requests for server in self._servers.values())

    def reload(self) -> None:
        for server in self._servers.values():
            server.reload()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._names.check(Request(scope))
        except HttpRefusalError as refusal:
            await self._refuse(refusal, scope, receive, send)
        else:
            await self._inner(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with suppress(ClientDisconnect):
                await self._route(Request(scope, receive), send)
        except HttpRefusalError as refusal:
            await self._refuse(refusal, scope, receive, send)

    async def _route(self, request: Request, send: Send) -> None:
        path = request.scope["path"].removesuffix("/")
        if path == "/mcp":
            server = self._server(await self._auth.caller(request))
            require_method(request, "POST", "DELETE")  # nothing is ever sent unasked, so there is no stream to GET
            await server.serve(request, send)
            return
        if path.startswith("/files/"):
            await self._files.serve(request, path.removeprefix("/files/"), send)
            return
        if path.startswith("/login/") and self._logins:
            await self._logins.serve(request, path.removeprefix("/login/"), send)
            return
        if path == "/metrics":
            if not self._gateway.settings.http.shows_metrics(name := await self._auth.caller(request)):
                raise HttpRefusalError(403, "auth", "This caller may not read the metrics (http.callers.NAME.metrics).")
            async with self._server(name).caller.quota.request(request):
                response = await self._metrics.response(request.headers.get("accept", ""))
        elif path == "/health":
            is_draining = self.draining.is_set()
            response = JSONResponse({"status": "draining" if is_draining else "ok"}, 503 if is_draining else 200)
        elif path.removesuffix("/mcp") == METADATA_PATH and (metadata := self._auth.metadata(request)):
            response = JSONResponse(metadata)
        else:
            raise HttpRefusalError(404, "path", "There is nothing here. MCP is served at /mcp, as Streamable HTTP.")
        require_method(request, "GET", "HEAD")
        await response(request.scope, request.receive, send)

    async def _refuse(self, refusal: HttpRefusalError, scope: Scope, receive: Receive, send: Send) -> None:
        self._metrics.refusals.labels(refusal.reason).inc()
        await refusal.response(for_person=scope["path"].startswith(("/files/", "/login/")))(scope, receive, send)

    def _server(self, name: str) -> CallerServer:
        if name not in self._servers:
            caller = HttpCaller(self._gateway, name, self._metrics, self._counts, self.draining, self._tasks)
            self._servers[name] = CallerServer(self._gateway, caller)
            self._tasks.start_soon(self._host, name, self._servers[name])
        return self._servers[name]

    async def _host(self, name: str, server: CallerServer) -> None:
        try:
            await server.run()
        except Exception:  # it must not end the service for other callers; this one's next request starts another
            logger.exception("The MCP server of caller '%s' failed", name)
            self._servers.pop(name, None)

    async def _forget_absent_callers(self) -> None:
        """Stops the servers of callers that have been away for a day.

        An issuer can have any number of subjects, and their sessions are safe on disk.
        """
        while True:
            await anyio.sleep(_SWEEP_SECONDS)
            for name, server in list(self._servers.items()):
                quota = server.caller.quota
                if anyio.current_time() - server.last_used > _FORGET_SECONDS and not (quota.cells or quota.requests):
                    self._servers.pop(name).scope.cancel()
