"""The transport to a server that runs as a child process.

The SDK's own limits no message, and reports neither an exit nor stderr.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import anyio
import msgspec
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCError, JSONRPCResponse, jsonrpc_message_adapter

from kernel_gateway.config.servers import Server
from kernel_gateway.tools.upstreams.in_flight import InFlight
from kernel_gateway.tools.upstreams.malformed import EDGE_CHARS, IncomingMessages, OutgoingMessages, Unreadable
from kernel_gateway.tools.upstreams.relisting import RelistSchedule
from kernel_gateway.tools.upstreams.state import TransportState
from kernel_gateway.tools.upstreams.stdio.direct import DirectCalls
from kernel_gateway.tools.upstreams.stdio.process import ServerProcess, process_for
from kernel_gateway.tools.upstreams.stdio.stderr import StderrLog

_LARGE_BYTES = 2**16


def stdio(
    name: str, server: Server, stderr: StderrLog, state: TransportState, in_flight: InFlight, relisting: RelistSchedule
) -> tuple[AbstractAsyncContextManager[tuple[IncomingMessages, OutgoingMessages]], DirectCalls]:
    """Returns the streams for the SDK's client, which start the server when entered, and a way to call it directly."""
    process = process_for(server, stderr)
    direct = DirectCalls(process.write, in_flight)
    reader = _Reader(state, direct)

    @asynccontextmanager
    async def streams() -> AsyncIterator[tuple[IncomingMessages, OutgoingMessages]]:
        async with process.running(reader.feed), anyio.create_task_group() as tasks:
            tasks.start_soon(reader.end_with, process)
            incoming = IncomingMessages(name, reader, state, in_flight, relisting, "its process ended")
            yield incoming, OutgoingMessages(_Writer(process, direct), in_flight)
            tasks.cancel_scope.cancel()

    return streams(), direct


class _Writer:
    """Writes the SDK's messages to the process, one a line."""

    def __init__(self, process: ServerProcess, direct: DirectCalls) -> None:
        self._process = process
        self._direct = direct

    async def send(self, item: SessionMessage) -> None:
        self._direct.copy_envelope(item.message)
        self._process.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async def aclose(self) -> None:
        """Does nothing: the process's input stays open until the process is stopped."""


class _Reader:
    """Splits the process's output into lines of bounded size, for a direct call or else for the SDK.

    Lines never pile up: the SDK takes them all in the next turn of the event loop.
    """

    def __init__(self, state: TransportState, direct: DirectCalls) -> None:
        self._state = state
        self._direct = direct
        self._lines = asyncio.Queue[bytearray | Unreadable | None]()
        self._line = bytearray()
        self._is_too_long = False
        self._is_closed = False

    def feed(self, data: bytes) -> None:
        *complete, rest = data.split(b"\n") if b"\n" in data else [data]  # `in` is many times faster
        for part in complete:
            self._extend(part)
            self._finish_line()
        if rest:
            self._extend(rest)

    async def end_with(self, process: ServerProcess) -> None:
        """Ends the transport and this stream once the process can serve no more."""
        if (status := await process.silenced()) is None:
            self._state.end("its process closed its input")
        else:
            self._state.note_exit(status)
        self._lines.put_nowait(None)

    async def receive(self) -> SessionMessage | Unreadable:
        while (line := await self._lines.get()) is not None:
            if isinstance(line, Unreadable):
                return line
            if not self._direct.take(line):
                return _parse(line)
        raise anyio.EndOfStream

    async def aclose(self) -> None:
        self._is_closed = True

    def _extend(self, part: bytes) -> None:
        self._line += part
        self._is_too_long |= len(self._line) > self._state.max_bytes
        if self._is_too_long:
            del self._line[EDGE_CHARS:-EDGE_CHARS]

    def _finish_line(self) -> None:
        line, self._line = self._line, bytearray()
        if self._is_closed:
            return
        if self._is_too_long:
            self._is_too_long = False
            head, tail = (edge.decode(errors="replace") for edge in (line[:EDGE_CHARS], line[EDGE_CHARS:]))
            self._lines.put_nowait(Unreadable(head, tail, self._state.too_large))
        elif self._lines.empty() and len(line) <= _LARGE_BYTES and self._direct.take(line):
            pass  # delivered a turn of the event loop sooner, which matters only for a small answer
        elif line and not line.isspace():
            self._lines.put_nowait(line)


def _parse(data: bytearray) -> SessionMessage | Unreadable:
    """Parses one line as a message, skipping any text before an answer.

    A stray print with no newline runs into the next answer. But text before a brace may also be a log of one.
    """
    if len(data) > _LARGE_BYTES:
        with suppress(ValueError, msgspec.DecodeError, RecursionError):  # three times as fast; every session waits
            return SessionMessage(jsonrpc_message_adapter.validate_python(msgspec.json.decode(data), by_name=False))
    line = data.decode(errors="replace")
    start = max(line.find("{", 0, EDGE_CHARS), 0)
    is_after_text = bool(line[:start].strip("\ufeff \t["))
    with suppress(ValueError):
        message = jsonrpc_message_adapter.validate_json(line[start:], by_name=False)
        if not is_after_text or isinstance(message, JSONRPCResponse | JSONRPCError):
            return SessionMessage(message)
    return Unreadable.of(line[:start] if is_after_text else line)
