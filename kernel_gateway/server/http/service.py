"""The service from its first connection to its last: SIGTERM lets running cells end before anything is closed."""

import logging
import signal
import socket
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, cast

import anyio
import uvicorn

from kernel_gateway.config.settings import Settings
from kernel_gateway.gateway import Gateway
from kernel_gateway.server.http.address import AllowedHosts, ListenAddress
from kernel_gateway.server.http.asgi import AsgiApp
from kernel_gateway.server.http.auth import TOKEN_OF, Auth
from kernel_gateway.server.http.caller import REVOKED
from kernel_gateway.server.http.memory_release import release_after_peaks
from kernel_gateway.server.http.reload import Reloader
from kernel_gateway.server.http.slow_clients import KEEP_ALIVE_SECONDS, BoundedConnection
from kernel_gateway.sessions.notices.notice import fact
from kernel_gateway.system.signals import receiving, stop_signals

logger = logging.getLogger(__name__)

_STOP_SECONDS = 6  # for a cell that has to be killed
_SEND_SECONDS = 3
_POLL_SECONDS = 0.02
_STOPPED = fact("The gateway is shutting down, so it stopped this cell. The session is kept.")


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leaves signals alone, since uvicorn's own handlers would cut every event stream at once."""
        return nullcontext()


async def serve_http(
    gateway: Gateway, address: ListenAddress, listener: socket.socket, auth: Auth, read_settings: Callable[[], Settings]
) -> None:
    """Serves MCP over HTTP until a signal comes. A second signal ends the wait for running cells."""
    for secret in auth.secrets:
        gateway.credentials.add(secret)
    logging.getLogger(__package__).setLevel(logging.INFO)
    logging.getLogger("uvicorn").setLevel(logging.ERROR)  # or anyone could fill the log with malformed requests
    with receiving(stop_signals()) as signals:
        async with anyio.create_task_group() as tasks:
            if auth.issuer is not None:
                tasks.start_soon(auth.issuer.run)
            tasks.start_soon(release_after_peaks, gateway.sessions)
            app = AsgiApp(gateway, AllowedHosts(gateway.settings.http, address), auth, tasks)
            server = _Server(_config(app))
            reloader = Reloader(gateway, auth, read_settings, partial(_after_reload, gateway, app, server))
            gateway.operators.offer_reload(reloader.reload)
            async with anyio.create_task_group() as serving:
                serving.start_soon(server.serve, [listener])
                logger.info("Serving MCP at %s", address.url(listener.getsockname()[1]))
                await anext(signals)
                await _drain(gateway, app, signals)
                for connection in list(server.server_state.connections):
                    connection.transport.close()
                server.should_exit = True
            tasks.cancel_scope.cancel()


def _config(app: AsgiApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=cast(Any, partial(BoundedConnection, {})),
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SEND_SECONDS,
    )


def _after_reload(gateway: Gateway, app: AsgiApp, server: _Server, revoked: Collection[str]) -> None:
    """Applies the new limits, and ends all that was begun with a revoked token: its requests and its cells."""
    app.reload()
    for connection in cast(list[BoundedConnection], list(server.server_state.connections)):
        if (scope := cast(dict[str, Any] | None, connection.scope)) and scope.get(TOKEN_OF) in revoked:
            scope[REVOKED] = True
            connection.transport.abort()
    for caller in revoked:
        gateway.sessions.cancel_cells(caller)


async def _drain(gateway: Gateway, app: AsgiApp, signals: AsyncIterator[signal.Signals]) -> None:
    """Lets running cells end, and stops those that take too long.

    The port stays open meanwhile, because approvals and cancellations arrive as new requests.
    """
    app.draining.set()
    seconds = gateway.settings.http.drain_seconds
    logger.info("Stopping%s.", f". Running cells ({app.cells}) get up to {seconds:g} s" if app.cells else "")
    async with anyio.create_task_group() as waiting:

        async def hurry() -> None:
            await anext(signals)
            waiting.cancel_scope.cancel()

        waiting.start_soon(hurry)
        await _until(lambda: not app.cells, seconds)
        waiting.cancel_scope.cancel()

    def stop_cells() -> bool:
        for session in gateway.sessions.awake():
            session.interrupt(_STOPPED)
        return not app.cells

    gateway.sessions.refuse_turns()
    await _until(stop_cells, _STOP_SECONDS)
    await _until(lambda: not app.requests, _SEND_SECONDS)


async def _until(condition: Callable[[], bool], seconds: float) -> None:
    with anyio.move_on_after(seconds):
        while not condition():
            await anyio.sleep(_POLL_SECONDS)
