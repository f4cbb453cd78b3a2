"""Serves a `Node` on this process's standard input and output."""

import asyncio
import os
import signal
import socket

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.nodes import stream
from kernel_gateway.hosts.nodes.serving.node import Node
from kernel_gateway.hosts.nodes.serving.stream_server import StreamServer

_STDIN, _STDOUT, _STDERR = 0, 1, 2


async def serve() -> None:
    """Serves until the input ends or a signal comes, and then ends the kernels and erases their folders."""
    if os.isatty(_STDIN) or os.isatty(_STDOUT):
        raise HostError(
            "`kernel-gateway node` is for a gateway to run, through sandbox.node, and cannot use a terminal. "
            "With ssh, use -T and not -t."
        )
    loop, node = asyncio.get_running_loop(), Node()
    server = StreamServer(node, stream.GREETING)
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
