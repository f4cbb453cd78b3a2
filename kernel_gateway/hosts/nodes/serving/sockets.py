"""On a node: connections that the gateway makes and holds. The node asks it for each step on a socket."""

import asyncio
import errno
import itertools
from collections import deque
from typing import Any

import anyio
import msgspec
from anyio.abc import ByteStream

from kernel_gateway.hosts.nodes.protocol import BATCH_BYTES, SocketAction, SocketOutcome, SocketStep
from kernel_gateway.network.allowlist import NotListedError


class GatewaySockets:
    """The `Connector` that queues steps for the gateway to fetch, and hands each its outcome.

    The queue is bounded: the proxy lets only so many sockets be open, and each waits for one step in each direction.
    """

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._unfetched: deque[SocketStep] = deque()
        self._has_steps = asyncio.Event()
        self._waiting: dict[int, asyncio.Future[SocketOutcome]] = {}

    async def connect(self, host: str, port: int) -> tuple[str, ByteStream]:
        socket = next(self._numbers)
        try:
            outcome = await self.take("connect", socket, host=host, port=port)
        except BaseException:
            self.queue("close", socket)
            raise
        if outcome.refusal:
            raise NotListedError(outcome.refusal)
        if outcome.failure:
            raise OSError(errno.EIO, outcome.failure)
        return outcome.data.decode(), _GatewaySocket(self, socket)

    def queue(self, action: SocketAction, socket: int, **fields: Any) -> int:
        self._unfetched.append(SocketStep(number := next(self._numbers), action, socket, **fields))
        self._has_steps.set()
        return number

    async def take(self, action: SocketAction, socket: int, **fields: Any) -> SocketOutcome:
        number = self.queue(action, socket, **fields)
        self._waiting[number] = outcome = asyncio.Future[SocketOutcome]()
        try:
            return await outcome
        finally:
            del self._waiting[number]

    async def steps(self) -> bytes:
        """Waits for a step, and returns it encoded together with those behind it."""
        while not self._unfetched:
            self._has_steps.clear()
            await self._has_steps.wait()
        steps, room = [], BATCH_BYTES
        while self._unfetched and room > 0:
            steps.append(step := self._unfetched.popleft())
            room -= len(step.data)
        return msgspec.msgpack.encode(steps)

    def finish(self, number: int, outcome: SocketOutcome) -> None:
        if (waiting := self._waiting.get(number)) is not None and not waiting.done():
            waiting.set_result(outcome)


class _GatewaySocket(ByteStream):
    """One connection that the gateway holds. What a cancelled `receive` would have got is lost, so close it then."""

    def __init__(self, sockets: GatewaySockets, number: int) -> None:
        self._sockets = sockets
        self._number = number
        self._unread = b""

    async def receive(self, max_bytes: int = 2**16) -> bytes:
        if not (data := self._unread or await self._take("receive")):
            raise anyio.EndOfStream
        self._unread = data[max_bytes:]
        return data[:max_bytes]

    async def send(self, item: bytes) -> None:
        await self._take("send", item)

    async def send_eof(self) -> None:
        await self._take("send_eof")

    async def aclose(self) -> None:
        self._sockets.queue("close", self._number)

    async def _take(self, action: SocketAction, data: bytes = b"") -> bytes:
        if (outcome := await self._sockets.take(action, self._number, data=data)).failure:
            raise anyio.BrokenResourceError
        return outcome.data
