"""The control socket: where it is, who may use it, and how a request's failure is told."""

import hmac
import logging
import os
import secrets
import socket
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

import anyio
import msgspec
from anyio.abc import SocketListener, SocketStream, TaskGroup

from kernel_gateway.control.connection import LOST, ControlConnection, ControlError, GoneError, ask, connected
from kernel_gateway.control.directory import GatewayAddress, GatewayDirectory
from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.control.requests import VERSION, Answer, ControlRequest, Envelope, Release
from kernel_gateway.control.views import GatewayView
from kernel_gateway.errors import GatewayError, first_error
from kernel_gateway.gateway import Gateway
from kernel_gateway.system import sockets

if TYPE_CHECKING:
    from kernel_gateway.control.server.handlers import RequestHandler

logger = logging.getLogger(__name__)

_MAX_REQUEST_BYTES = 64 * 2**20
_REQUEST_SECONDS = 30
_CLEARING_SECONDS = 2  # not while the first cell is waiting
_RETRY_SECONDS = 1
_RECLAIM_SECONDS = 30
_CLOCK_SECONDS = 2  # by which the time of a process's start may be off


class ControlSocket:
    """Accepts operators' connections, checks their user and key, and passes each request to the handler."""

    def __init__(self, gateway: Gateway, directory: GatewayDirectory, address: GatewayAddress) -> None:
        self.home = address.gateway
        self.is_watched = directory.is_watched
        self.requests = 0  # under way
        self._gateway = gateway
        self._directory = directory
        self._address = address

    async def reclaim(self, handle: str) -> bool:
        """Asks the other gateways to release a session that this one's agent wants. Returns False if one refuses."""
        answers: list[bool] = []

        async def release(address: GatewayAddress) -> None:
            with suppress(ControlError):
                answers.append(await ask(address, Release(handle), bool))

        with anyio.move_on_after(_RECLAIM_SECONDS):
            async with anyio.create_task_group() as tasks:
                for address in set(self._directory.addresses()) - {self._address}:
                    tasks.start_soon(release, address)
        return all(answers)

    async def remove_dead_gateways(self) -> None:
        """Removes the addresses of gateways that have died. Clients do this too, but many users never run one."""
        await anyio.sleep(_CLEARING_SECONDS)
        for address in set(self._directory.addresses()) - {self._address}:
            with suppress(ControlError):
                try:
                    async with connected(address):
                        pass
                except GoneError:
                    self._directory.remove(address)

    async def accept(self, listener: SocketListener, tasks: TaskGroup) -> None:
        while True:
            try:
                tasks.start_soon(self._serve, await listener.accept())
            except (OSError, anyio.BrokenResourceError):  # out of descriptors, for now
                await anyio.sleep(_RETRY_SECONDS)

    @cached_property
    def _handler(self) -> "RequestHandler":
        from kernel_gateway.control.server.handlers import RequestHandler  # most gateways are never asked anything

        return RequestHandler(self._gateway, self.home.id)

    async def _serve(self, stream: SocketStream) -> None:
        self.requests += 1
        try:
            with suppress(*LOST, TimeoutError):
                async with stream:
                    with anyio.fail_after(_REQUEST_SECONDS):
                        is_admitted = await sockets.admits(stream, self._address.key)
                    if is_admitted:
                        connection = ControlConnection(stream)
                        await connection.send(await self._answer(connection))
        finally:
            self.requests -= 1

    async def _answer(self, connection: ControlConnection) -> Answer:
        try:
            with anyio.fail_after(_REQUEST_SECONDS):
                request = self._admit(await connection.receive(_MAX_REQUEST_BYTES))
            await self._handler.serve(request, connection)
            return Answer(is_last=True)
        except Exception as group:
            error = first_error(group)
        if not isinstance(error, (GatewayError, TimeoutError, *LOST)):
            logger.error("An operator's request failed with %s", type(error).__name__)  # its message could quote data
        return Answer(error=str(error) if isinstance(error, GatewayError) else "The request failed in the gateway.")

    def _admit(self, frame: bytes) -> ControlRequest:
        try:
            envelope = msgspec.json.decode(frame, type=Envelope)
            if not hmac.compare_digest(envelope.key.encode(), self._address.key.encode()):
                raise ControlError("That is not this gateway's key.")
            if envelope.version != VERSION:
                raise ControlError("The gateway is of another version than this program. Restart the older one.")
            request: ControlRequest = msgspec.json.decode(envelope.request, type=ControlRequest)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise ControlError(f"That is not a valid request: {error}.") from None
        return request


@asynccontextmanager
async def control_socket(
    gateway: Gateway, launch: GatewayOptions, *, standby: bool = False
) -> AsyncIterator[ControlSocket | None]:
    """Listens on a control socket for the block. Yields None if it cannot, and the agent is served all the same."""
    directory = GatewayDirectory(gateway.store.root)
    view = GatewayView(secrets.token_hex(8), os.getpid(), launch, standby)
    with ExitStack() as stack:
        if (opened := _listen(stack, directory, view)) is None:
            yield None
            return
        sock, address = opened
        async with await SocketListener.from_socket(sock) as listener, anyio.create_task_group() as tasks:
            endpoint = ControlSocket(gateway, directory, address)
            stack.enter_context(gateway.operators.reachable_at(endpoint))
            tasks.start_soon(endpoint.accept, listener, tasks)
            tasks.start_soon(endpoint.remove_dead_gateways)
            yield endpoint
            tasks.cancel_scope.cancel()


def _listen(
    stack: ExitStack, directory: GatewayDirectory, view: GatewayView
) -> tuple[socket.socket, GatewayAddress] | None:
    try:
        sock, where = directory.listen(view.id)
        stack.enter_context(sock)
        address = GatewayAddress(view, where, secrets.token_hex(16), time.time() + _CLOCK_SECONDS)
        stack.callback(directory.remove, address)
        directory.add(address)
    except OSError as error:
        logger.warning("No control socket, so the panel and `approve` cannot see this gateway: %s", error)
        return None
    return sock, address
