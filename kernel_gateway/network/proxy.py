"""The cells' only way out. It listens on nothing: each kernel's warden hands it the connections of that kernel."""

import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus

import anyio
import h11
from anyio.abc import UNIXSocketStream

from kernel_gateway.network.allowlist import Connector, NotListedError
from kernel_gateway.network.tunnel import ProxiedConnection
from kernel_gateway.wire.network import NetworkEvent

logger = logging.getLogger(__name__)

MAX_OPEN_PER_KERNEL = 256
MAX_OPEN = 4096

_REFUSING_LOAD = 2  # a refusal holds a socket too, so past this many times the limit one is closed unanswered
_PER_SECOND, _BURST_SECONDS = 200, 5

Report = Callable[[NetworkEvent], Awaitable[None]]


class NetworkProxy:
    """The HTTP proxy that lets cells reach the hosts on the allowlist."""

    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._open = 0

    async def serve(self, warden: UNIXSocketStream, report: Report) -> None:
        """Serves one kernel's connections.

        Each is reported before the cell can use it, or learn that it was refused.
        """
        own: set[socket.socket] = set()
        due = 0.0
        async with anyio.create_task_group() as tasks:
            with suppress(anyio.EndOfStream, anyio.BrokenResourceError):
                while True:
                    _, descriptors = await warden.receive_fds(1, 1)
                    for descriptor in descriptors:
                        tasks.start_soon(self._handle, socket.socket(fileno=descriptor), report, own)
                    # Paced, since each one is a line in the audit log.
                    due = max(due, anyio.current_time() - _BURST_SECONDS) + 1 / _PER_SECOND
                    await anyio.sleep_until(due)

    async def _handle(self, sock: socket.socket, report: Report, own: set[socket.socket]) -> None:
        own.add(sock)
        self._open += 1
        load = max(len(own) / MAX_OPEN_PER_KERNEL, self._open / MAX_OPEN)
        try:
            if load <= _REFUSING_LOAD:
                async with await UNIXSocketStream.from_socket(sock) as stream:
                    exchange = ProxiedConnection(stream)
                    with exchange.scope:
                        await self._answer(exchange, report, has_room=load <= 1)
        except* (OSError, anyio.BrokenResourceError, h11.ProtocolError) as errors:
            logger.debug("A cell's connection broke: %r", errors)
        finally:
            sock.close()
            own.remove(sock)
            self._open -= 1

    async def _answer(self, exchange: ProxiedConnection, report: Report, *, has_room: bool) -> None:
        try:
            host, port = await exchange.destination()
        except ValueError:
            await exchange.refuse(HTTPStatus.BAD_REQUEST, "This proxy takes CONNECT host:port, or an http:// URL.")
            return
        connection = partial(NetworkEvent, host, port)
        if not has_room:
            status = HTTPStatus.SERVICE_UNAVAILABLE
            outcome = connection("refused", f"Too many connections are open; a kernel can have {MAX_OPEN_PER_KERNEL}.")
        else:
            try:
                address, server = await self._connector.connect(host, port)
            except NotListedError as error:
                status, outcome = HTTPStatus.FORBIDDEN, connection("refused", str(error))
            except OSError as error:
                why = error.strerror
                status, outcome = HTTPStatus.BAD_GATEWAY, connection("failed", f"Cannot connect to {host}: {why}.")
            else:
                async with server:
                    await report(connection("connected", address))
                    await exchange.relay(server)
                return
        await report(outcome)
        await exchange.refuse(status, outcome.detail)
