"""A KernelLink to a kernel on a node."""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import msgspec

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.interface import Died, Event
from kernel_gateway.hosts.nodes.client import NodeCall, NodeClient, NodeLostError
from kernel_gateway.hosts.nodes.protocol import decode_event
from kernel_gateway.wire.calls import GatewayReply, KernelRequest
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chunk
from kernel_gateway.wire.launch import KernelSpec

_CLOSE_SECONDS = 10
_REPLY_SECONDS = 0.002  # a reply that comes this soon travels with the next fetch
_BATCHES = msgspec.msgpack.Decoder(list[tuple[str, bytes]])
_NUMBERS = itertools.count()


class RemoteLink:
    """The `KernelLink` to a kernel on a node.

    Events are fetched only when the last batch is used up, so a kernel waits for a slow gateway as a local one does.
    """

    def __init__(self, node: NodeClient) -> None:
        self._node = node
        self._number = next(_NUMBERS)
        self._cells = 0
        self._events: deque[tuple[str, bytes]] = deque()
        self._fetch: NodeCall | None = None
        self._replies: list[bytes] = []
        self._open_calls = 0
        self._held: asyncio.TimerHandle | None = None  # while the fetch waits for replies

    @asynccontextmanager
    async def running(self, placement: str, spec: KernelSpec) -> AsyncIterator["RemoteLink"]:
        opening = self._node.start("open", self._number, placement, msgspec.json.encode(spec))
        try:
            await opening.result()
            yield self
        finally:
            with anyio.move_on_after(_CLOSE_SECONDS, shield=True), suppress(HostError):
                await opening.result()
                await self._node.call("close", self._number)

    async def execute(self, code: str, inputs: CellInputs) -> None:
        """Starts a cell without waiting for the node: one that has gone silent must not hold up the cell's timeout."""
        self._cells += 1
        self._node.tell("execute", self._number, self._cells, msgspec.json.encode((code, inputs)))

    async def interrupt(self) -> None:
        await self._send("interrupt", self._cells)

    async def kill(self) -> None:
        await self._send("kill")

    async def reply(self, reply: GatewayReply) -> None:
        """Queues a reply for the kernel without waiting.

        The queue is bounded: the node lets only so many calls be open.
        """
        self._replies.append(msgspec.json.encode(reply))
        self._open_calls -= 1
        if self._held is None:
            asyncio.get_running_loop().call_soon(self._send_replies)
        elif not self._open_calls:
            self._held.cancel()
            self._send_fetch()

    async def feed(self, chunk: Chunk) -> None:
        await self._send("feed", bytes(chunk.data), chunk.is_last)

    async def receive(self) -> Event:
        try:
            if not self._events:
                self._events.extend(_BATCHES.decode(await (self._fetch or self._start_fetch()).result()))
                self._fetch = None
            event = decode_event(*self._events.popleft())
            self._open_calls += isinstance(event, KernelRequest)
            return event
        except NodeLostError as error:
            return Died(f"was lost with its node: {error.detail}")
        except HostError:
            return Died("lost its link to the gateway")
        except (ValueError, msgspec.DecodeError, RecursionError):
            return Died("was killed for sending a malformed message")

    async def digest(self) -> bytes:
        return await self._node.call("digest", self._number)

    def _start_fetch(self) -> NodeCall:
        """Asks the node for more events, after a brief wait for replies that can travel with the request.

        Each message to a node costs about as much as a quick tool does.
        """
        self._fetch = NodeCall()
        if self._open_calls:
            self._held = asyncio.get_running_loop().call_later(_REPLY_SECONDS, self._send_fetch)
        else:
            self._send_fetch()
        return self._fetch

    def _send_fetch(self) -> None:
        assert self._fetch is not None
        self._held = None
        self._node.send(self._fetch, "receive", self._number, self._take_replies())

    def _send_replies(self) -> None:
        if self._replies:
            self._node.tell("reply", self._number, self._take_replies())

    def _take_replies(self) -> bytes:
        replies, self._replies = self._replies, []
        return b"[%b]" % b",".join(replies)

    async def _send(self, method: str, *arguments: bytes | int) -> None:
        with suppress(HostError):
            await self._node.call(method, self._number, *arguments)
