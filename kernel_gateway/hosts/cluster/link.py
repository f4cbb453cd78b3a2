"""A KernelLink to a kernel on a node."""

import itertools
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import msgspec

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.cluster.messages import decode_event
from kernel_gateway.hosts.cluster.peer import Call, NodeLostError, Peer
from kernel_gateway.hosts.seam import Died, Event
from kernel_gateway.wire.calls import ToolReply
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chunk
from kernel_gateway.wire.launch import KernelSpec

_CLOSE_SECONDS = 10
_BATCHES = msgspec.msgpack.Decoder(list[tuple[str, bytes]])
_NUMBERS = itertools.count()


class RemoteLink:
    """Events are fetched only when the last batch is used up, so a kernel waits for a slow gateway as it does here."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._number = next(_NUMBERS)
        self._cells = 0
        self._events: deque[tuple[str, bytes]] = deque()
        self._fetch: Call | None = None

    @asynccontextmanager
    async def running(self, berth: str, spec: KernelSpec) -> AsyncIterator["RemoteLink"]:
        opening = self._peer.start("open", self._number, berth, msgspec.json.encode(spec))
        try:
            await opening.result()
            yield self
        finally:
            with anyio.move_on_after(_CLOSE_SECONDS, shield=True), suppress(HostError):
                await opening.result()
                await self._peer.call("close", self._number)

    async def execute(self, code: str, inputs: CellInputs) -> None:
        """Does not wait: a node that has gone silent must not hold up the cell's timeout."""
        self._cells += 1
        self._peer.start("execute", self._number, self._cells, msgspec.json.encode((code, inputs)))

    async def interrupt(self) -> None:
        await self._send("interrupt", self._cells)

    async def kill(self) -> None:
        await self._send("kill")

    async def reply(self, reply: ToolReply) -> None:
        await self._send("reply", msgspec.json.encode(reply))

    async def feed(self, chunk: Chunk) -> None:
        await self._send("feed", bytes(chunk.data), chunk.is_last)

    async def receive(self) -> Event:
        try:
            if not self._events:
                self._fetch = self._fetch or self._peer.start("receive", self._number)
                self._events.extend(_BATCHES.decode(await self._fetch.result()))
                self._fetch = None
            return decode_event(*self._events.popleft())
        except NodeLostError:
            return Died("was lost with its cluster node")
        except HostError:
            return Died("lost its link to the gateway")
        except (ValueError, msgspec.DecodeError, RecursionError):
            return Died("was killed for sending a malformed message")

    async def digest(self) -> bytes:
        return await self._peer.call("digest", self._number)

    async def _send(self, method: str, *arguments: bytes | int) -> None:
        with suppress(HostError):
            await self._peer.call(method, self._number, *arguments)
