"""The ASGI application. A request passes the check of its names, then authentication, then its caller's quota."""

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
from kernel_gateway.server.http.address import Names
from kernel_gateway.server.http.auth import METADATA_PATH, Auth
from kernel_gateway.server.http.caller import RemoteCaller
from kernel_gateway.server.http.metrics import Metrics
from kernel_gateway.server.http.refusal import RefusalError
from kernel_gateway.server.http.session_counts import Census
from kernel_gateway.server.http.tenant import Tenant

logger = logging.getLogger(__name__)

_FORGET_SECONDS = 86_400
_SWEEP_SECONDS = 600


class Front:
    def __init__(self, gateway: Gateway, names: Names, auth: Auth, tasks: TaskGroup) -> None:
        self.draining = anyio.Event()
        self._gateway = gateway
        self._names = names
        self._auth = auth
        self._tasks = tasks
        self._tenants: dict[str, Tenant] = {}
        self._census = Census(gateway.sessions, gateway.store.root)
        self._metrics = Metrics(gateway, self._census)
        gateway.broker.observe(self._metrics.called)
        self._inner: ASGIApp = self._answer
        if gateway.settings.http.allowed_origins:
            self._inner = CORSMiddleware(
                self._answer,
                allow_origin_regex=".*",  # that has passed `names`
                allow_methods=["GET", "POST", "DELETE"],
                allow_headers=["*"],
                expose_headers=[MCP_SESSION_ID_HEADER, "Retry-After", "WWW-Authenticate"],
            )
        tasks.start_soon(self._census.run)
        tasks.start_soon(self._forget_absent_callers)

    @property
    def cells(self) -> int:
        return sum(tenant.caller.quota.cells for tenant in self._tenants.values())

    @property
    def requests(self) -> int:
        return sum(tenant.caller.quota.requests for tenant in self._tenants.values())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._names.check(Request(scope))
        except RefusalError as refusal:
            await self._refuse(refusal, scope, receive, send)
        else:
            await self._inner(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with suppress(ClientDisconnect):
                await self._route(Request(scope, receive), send)
        except RefusalError as refusal:
            await self._refuse(refusal, scope, receive, send)

    async def _route(self, request: Request, send: Send) -> None:
        path = request.scope["path"].removesuffix("/")
        if path == "/mcp":
            tenant = self._tenant(await self._auth.caller(request))
            _require_method(request, "POST", "DELETE")  # nothing is ever sent unasked, so there is no stream to GET
            await tenant.serve(request, send)
            return
        if path == "/metrics":
            if not self._gateway.settings.http.shows_metrics(name := await self._auth.caller(request)):
                raise RefusalError(403, "auth", "This caller may not read the metrics (http.callers.NAME.metrics).")
            async with self._tenant(name).caller.quota.request(request):
                response = await self._metrics.response(request.headers.get("accept", ""))
        elif path == "/health":
            is_draining = self.draining.is_set()
            response = JSONResponse({"status": "draining" if is_draining else "ok"}, 503 if is_draining else 200)
        elif path.removesuffix("/mcp") == METADATA_PATH and (metadata := self._auth.metadata(request)):
            response = JSONResponse(metadata)
        else:
            raise RefusalError(404, "path", "There is nothing here. MCP is served at /mcp, as Streamable HTTP.")
        _require_method(request, "GET", "HEAD")
        await response(request.scope, request.receive, send)

    async def _refuse(self, refusal: RefusalError, scope: Scope, receive: Receive, send: Send) -> None:
        self._metrics.refusals.labels(refusal.reason).inc()
        await refusal.response()(scope, receive, send)

    def _tenant(self, name: str) -> Tenant:
        if name not in self._tenants:
            caller = RemoteCaller(self._gateway, name, self._metrics, self._census, self.draining)
            self._tenants[name] = Tenant(self._gateway, caller)
            self._tasks.start_soon(self._host, name, self._tenants[name])
        return self._tenants[name]

    async def _host(self, name: str, tenant: Tenant) -> None:
        try:
            await tenant.run()
        except Exception:  # it must not end the service for other callers; this one's next request starts another
            logger.exception("The MCP server of caller '%s' failed", name)
            self._tenants.pop(name, None)

    async def _forget_absent_callers(self) -> None:
        """An issuer can have any number of subjects. Their sessions are on disk."""
        while True:
            await anyio.sleep(_SWEEP_SECONDS)
            for name, tenant in list(self._tenants.items()):
                quota = tenant.caller.quota
                if anyio.current_time() - tenant.last_used > _FORGET_SECONDS and not (quota.cells or quota.requests):
                    self._tenants.pop(name).scope.cancel()


def _require_method(request: Request, *methods: str) -> None:
    if request.method not in methods:
        raise RefusalError(405, "method", f"Use {' or '.join(methods)} here.", {"Allow": ", ".join(methods)})
