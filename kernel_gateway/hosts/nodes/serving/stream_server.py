"""The node's end of a stream from a gateway."""

import asyncio
import logging
import time

import msgspec

from kernel_gateway.hosts.nodes import stream
from kernel_gateway.hosts.nodes.serving.node import Node

logger = logging.getLogger(__name__)

_PULSE_SECONDS = 1
_REQUESTS = msgspec.msgpack.Decoder(stream.Request)
_PULSE = bytes(stream.pack((stream.UNNUMBERED, b"", None)))


class StreamServer(asyncio.Protocol):
    """Runs each call that comes in a task of its own, and writes its answer."""

    _output: asyncio.WriteTransport

    def __init__(self, node: Node, greeting: bytes = b"") -> None:
        self.ended = asyncio.Event()
        self.failure: str | None = None
        self._node = node
        self._greeting = greeting
        self._reader = stream.MessageReader()
        self._calls: set[asyncio.Task[None]] = set()
        self._next_pulse = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if hasattr(transport, "write"):  # of two pipes, one is only read
            self._output = transport  # type: ignore[assignment]
            self._write(self._greeting)

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()

    def data_received(self, data: bytes) -> None:
        """Starts the calls that have come. A pulse shows that input is being read, even during one long message."""
        if (now := time.monotonic()) > self._next_pulse:
            self._next_pulse = now + _PULSE_SECONDS
            self._write(_PULSE)
        try:
            for body in self._reader.feed(data):
                self._calls.add(task := asyncio.create_task(self._answer(_REQUESTS.decode(body))))
                task.add_done_callback(self._calls.discard)
        except (stream.DamagedStreamError, msgspec.DecodeError):
            self.failure = "The node's input is not a gateway's messages. Nothing else may read or write it."
            self.ended.set()

    async def _answer(self, request: stream.Request) -> None:
        number, method, arguments = request
        try:
            answer = await self._node.call(method, *arguments)
        except Exception as error:
            logger.exception("The call %s failed", method)
            answer = f"A call to the node failed ({type(error).__name__})."
        if number != stream.UNNUMBERED:
            self._write(stream.pack((number, b"", answer) if isinstance(answer, str) else (number, answer, None)))

    def _write(self, data: bytes | bytearray) -> None:
        if not self._output.is_closing():
            self._output.write(data)
