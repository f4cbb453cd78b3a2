"""Serves a `Node` on this process's standard input and output."""

import asyncio
import logging
import os
import signal
import socket
import time

import msgspec

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.nodes import stream
from kernel_gateway.hosts.nodes.serving.node import Node

logger = logging.getLogger(__name__)

_PULSE_SECONDS = 1
_STDIN, _STDOUT, _STDERR = 0, 1, 2
_REQUESTS = msgspec.msgpack.Decoder(stream.Request)
_PULSE = bytes(stream.pack((stream.UNNUMBERED, b"", None)))


class _Server(asyncio.Protocol):
    """Runs each call that comes in a task of its own, and writes its answer."""

    _output: asyncio.WriteTransport

    def __init__(self, node: Node) -> None:
        self.ended = asyncio.Event()
        self.failure: str | None = None
        self._node = node
        self._reader = stream.MessageReader()
        self._calls: set[asyncio.Task[None]] = set()
        self._next_pulse = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if isinstance(transport, asyncio.WriteTransport):
            self._output = transport
            transport.write(stream.GREETING)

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


async def serve() -> None:
    """Serves until the input ends or a signal comes, and then ends the kernels and erases their folders."""
    if os.isatty(_STDIN) or os.isatty(_STDOUT):
        raise HostError(
            "`kernel-gateway node` is for a gateway to run, through sandbox.node, and cannot use a terminal. "
            "With ssh, use -T and not -t."
        )
    loop, node = asyncio.get_running_loop(), Node()
    server = _Server(node)
    reading, writing = _take_streams()
    if os.path.sameopenfile(reading, writing):  # one socket, as socat and some ssh servers give
        await loop.connect_accepted_socket(lambda: server, socket.socket(fileno=reading))
    else:
        await loop.connect_write_pipe(lambda: server, open(writing, "wb", buffering=0))  # noqa: SIM115
        await loop.connect_read_pipe(lambda: server, open(reading, "rb", buffering=0))  # noqa: SIM115
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, server.ended.set)
    try:
        await server.ended.wait()
    finally:
        await node.stop()
    if server.failure:
        raise HostError(server.failure)


def _take_streams() -> tuple[int, int]:
    """Returns standard input and output under new numbers, which no child inherits and no `print` writes to."""
    taken = os.dup(_STDIN), os.dup(_STDOUT)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), _STDIN)
    os.dup2(_STDERR, _STDOUT)
    return taken
