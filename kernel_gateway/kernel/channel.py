"""The kernel's end of the tool socket, shared by all of a cell's threads."""

import asyncio
import itertools
import os
import queue
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

import msgspec

from kernel_gateway.kernel.interrupts import Interrupts
from kernel_gateway.wire import frames
from kernel_gateway.wire.calls import MAX_NAME_CHARS, MAX_OPEN_CALLS, Operation, ToolCall, ToolReply
from kernel_gateway.wire.cells import MAX_MESSAGE_BYTES
from kernel_gateway.wire.chores import Chunk

_MAX_AWAITED_CALLS = MAX_OPEN_CALLS * 3 // 4  # leaves the gateway room to read their cancellations
_CHUNKS_READ_AHEAD = 16
_REPLIES = msgspec.json.Decoder(ToolReply)


class ToolError(Exception):
    """A tool call failed, was refused or timed out."""

    __module__ = "builtins"


class Channel:
    def __init__(self, sock: socket.socket, interrupts: Interrupts, on_close: Callable[[], object]) -> None:
        self.cell = 0
        self.chunks = queue.Queue[Chunk](_CHUNKS_READ_AHEAD)
        self._socket = sock
        self._interrupts = interrupts
        self._on_close = on_close
        self._ids = itertools.count(1)
        self._waiting: dict[int, Callable[[ToolReply], None]] = {}
        self._lock = threading.Lock()
        self._per_thread = threading.local()
        self._pid = os.getpid()
        threading.Thread(target=self._read, name="tools", daemon=True).start()

    def request(self, op: Operation, server: str | None, tool: str | None, arguments: bytes) -> ToolReply:
        return self.send(op, server, tool, arguments)()

    def send(self, op: Operation, server: str | None, tool: str | None, arguments: bytes) -> Callable[[], ToolReply]:
        """Returns what waits for the reply, once."""
        box: queue.SimpleQueue[ToolReply] = queue.SimpleQueue()  # a Future would add a tenth to a small call
        self._start(next(self._ids), op, server, tool, arguments, box.put)
        return box.get

    async def ask(self, op: Operation, server: str, tool: str, arguments: bytes) -> ToolReply:
        """Calls queue here and not in the socket, so that one that is cancelled while it waits is never made."""
        loop = asyncio.get_running_loop()
        if getattr(self._per_thread, "loop", None) is not loop:
            self._per_thread.loop, self._per_thread.window = loop, asyncio.Semaphore(_MAX_AWAITED_CALLS)
        async with self._per_thread.window:
            call_id, reply = next(self._ids), Future[ToolReply]()
            reply.set_running_or_notify_cancel()
            self._start(call_id, op, server, tool, arguments, reply.set_result)
            try:
                return await asyncio.wrap_future(reply)
            except asyncio.CancelledError:
                self._start(call_id, "cancel", None, None, b"{}", lambda _: None)
                raise

    def send_chunk(self, chunk: Chunk) -> None:
        self._write(frames.pack(chunk))

    def _start(
        self,
        call_id: int,
        op: Operation,
        server: str | None,
        tool: str | None,
        arguments: bytes,
        deliver: Callable[[ToolReply], None],
    ) -> None:
        if os.getpid() != self._pid:
            raise ToolError("Tools cannot be called from a child process. Use threads, .aio() or .map() instead.")
        if max(len(server or ""), len(tool or "")) > MAX_NAME_CHARS:
            raise ToolError(f"No server or tool has a name of more than {MAX_NAME_CHARS} characters.")
        frame = frames.pack(ToolCall(call_id, self.cell, op, server, tool, msgspec.Raw(arguments)))
        if len(frame) > MAX_MESSAGE_BYTES:
            raise ToolError(f"The arguments take more than {MAX_MESSAGE_BYTES >> 20} MB as JSON. Send them in parts.")
        self._waiting[call_id] = deliver
        self._write(frame)

    def _write(self, frame: bytes) -> None:
        with self._interrupts, self._lock:
            self._socket.sendall(frame)

    def _read(self) -> None:
        with suppress(EOFError):
            while True:
                frame = frames.receive(self._socket)
                if (chunk := Chunk.parse(frame)) is not None:
                    self.chunks.put(chunk)
                    continue
                reply = _REPLIES.decode(frame)
                if deliver := self._waiting.pop(reply.id, None):  # a cancelled call is answered twice
                    deliver(reply)
        self._on_close()
