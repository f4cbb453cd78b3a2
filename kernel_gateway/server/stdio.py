"""Serving on standard input and output."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import closing, suppress
from typing import Any

import anyio
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server

from kernel_gateway.system import parent_process
from kernel_gateway.system.pipes import can_await, stop_blocking
from kernel_gateway.system.signals import cancel_on_signal

_READ_BYTES = 2**16


async def serve_stdio(server: Server[Any]) -> None:
    """Serves MCP on standard input and output until the client closes its end, or a signal comes."""
    async with anyio.create_task_group() as tasks:
        pipes: tuple[Any, ...] = ()
        if can_await(0, 1):
            pipes = _Pipe(0, tasks.cancel_scope), _Pipe(1, tasks.cancel_scope)
            os.dup2(2, 1)  # a stray print must not reach the client
            tasks.start_soon(cancel_on_signal, tasks.cancel_scope)
        async with stdio_server(*pipes) as (reader, writer):
            await server.run(
                reader, writer, server.create_initialization_options(NotificationOptions(prompts_changed=True))
            )
        tasks.cancel_scope.cancel()


class _Pipe:
    """A non-blocking pipe, with as much of a file's interface as the SDK uses.

    The SDK's own wrapper goes through a thread three times a call, and cannot be cancelled.
    """

    def __init__(self, descriptor: int, serving: anyio.CancelScope) -> None:
        self._descriptor = os.dup(descriptor)
        self._serving = serving
        stop_blocking(self._descriptor)

    async def __aiter__(self) -> AsyncIterator[str]:
        # anyio would register the pipe with the event loop anew for each request.
        reader, line, loop = asyncio.StreamReader(_READ_BYTES), bytearray(), asyncio.get_running_loop()
        file = os.fdopen(self._descriptor, "rb", buffering=0, closefd=False)
        transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), file)
        with closing(transport), suppress(ConnectionError):
            while data := await reader.read(_READ_BYTES):
                *ends, rest = data.split(b"\n")
                for end in ends:
                    yield (line + end).decode(errors="replace")
                    line.clear()
                line += rest
        parent_process.note_stopping()

    async def write(self, text: str) -> None:
        rest = memoryview(text.encode())
        while rest:
            try:
                rest = rest[os.write(self._descriptor, rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self._descriptor)
            except ConnectionError:
                parent_process.note_stopping()
                self._serving.cancel()
                return

    async def flush(self) -> None:
        """Does nothing, since nothing is buffered."""
