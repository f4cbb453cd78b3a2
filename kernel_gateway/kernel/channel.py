"""The kernel's end of the tool socket, shared by all of a cell's threads."""

import asyncio
import itertools
import os
import queue
import select
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import msgspec

from kernel_gateway.kernel.interrupts import Interrupts
from kernel_gateway.system.pipes import peek
from kernel_gateway.wire import frames
from kernel_gateway.wire.calls import MAX_NAME_CHARS, MAX_OPEN_CALLS, GatewayReply, KernelRequest, Operation
from kernel_gateway.wire.cells import MAX_MESSAGE_BYTES
from kernel_gateway.wire.chores import Chunk

_MAX_AWAITED_CALLS = MAX_OPEN_CALLS * 3 // 4  # leaves the gateway room to read their cancellations
_CHUNKS_READ_AHEAD = 16
_QUICK_SECONDS, _SMALL_BYTES = 0.005, 2**15
_REPLIES = msgspec.json.Decoder(GatewayReply)


class ToolError(Exception):
    """A tool call failed, was refused or timed out."""

    __module__ = "builtins"


class Channel:
    """Sends requests and chunks to the gateway, and hands each reply to the caller that waits for it.

    A thread reads the socket while something is awaited; or always, if there is an `on_close` to call.
    """

    def __init__(self, sock: socket.socket, interrupts: Interrupts, on_close: Callable[[], object] | None) -> None:
        self.cell = 0
        self._socket = sock
        self._interrupts = interrupts
        self._on_close = on_close
        self._ids = itertools.count(1)
        self._waiting: dict[int, Callable[[GatewayReply], None]] = {}
        self._chunks = queue.Queue[Chunk](_CHUNKS_READ_AHEAD)
        self._awaits_chunks = False
        self._unsent = b""
        self._nudges: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._reading = threading.Lock()
        self._writing = threading.RLock()  # a signal's handler may call a tool while its thread has the lock
        self._per_thread = threading.local()
        self._pid = os.getpid()
        threading.Thread(target=self._read, name="tools", daemon=True).start()

    def request(self, op: Operation, server: str | None, tool: str | None, arguments: bytes) -> GatewayReply:
        """Sends a request and waits for its reply.

        A lone caller reads a quick, small reply itself, which spares it two changes of thread.
        """
        if self._is_needed():
            return self.send(op, server, tool, arguments)()
        frame = self._frame(call_id := next(self._ids), op, server, tool, arguments)
        wait = self._expect(call_id)
        self._write(frame)
        if select.select([self._socket], [], [], _QUICK_SECONDS)[0] and (reply := self._take(call_id)):
            return reply
        self._nudges.put(None)
        return wait()

    def send(self, op: Operation, server: str | None, tool: str | None, arguments: bytes) -> Callable[[], GatewayReply]:
        """Sends a request, and returns a function that waits for the reply. Call that only once."""
        frame = self._frame(call_id := next(self._ids), op, server, tool, arguments)
        wait = self._expect(call_id)
        self._nudges.put(None)
        self._write(frame)
        return wait

    async def ask(self, op: Operation, server: str, tool: str, arguments: bytes) -> GatewayReply:
        """Sends a request and awaits its reply.

        Calls queue here and not in the socket, so that one that is cancelled while it waits is never made.
        """
        loop = asyncio.get_running_loop()
        if getattr(self._per_thread, "loop", None) is not loop:
            self._per_thread.loop, self._per_thread.window = loop, asyncio.Semaphore(_MAX_AWAITED_CALLS)
        async with self._per_thread.window:
            frame = self._frame(call_id := next(self._ids), op, server, tool, arguments)
            (reply := Future[GatewayReply]()).set_running_or_notify_cancel()
            self._deliver_to(call_id, reply.set_result)
            self._write(frame)
            try:
                return await asyncio.wrap_future(reply)
            except asyncio.CancelledError:
                self._deliver_to(call_id, lambda _: None)
                self._write(self._frame(call_id, "cancel", None, None, b"{}"))
                raise

    def send_chunk(self, chunk: Chunk, *, with_next: bool = False) -> None:
        """Sends a chunk now, or with the next one so that the gateway wakes only once for both."""
        self._unsent += frames.pack(chunk)
        if not with_next:
            unsent, self._unsent = self._unsent, b""
            self._write(unsent)

    def receive_chunks(self) -> Iterator[Any]:
        """Returns the data of the gateway's next stream.

        It must be read to its end, or the rest would pass for the next stream.
        """
        self._awaits_chunks = True
        self._nudges.put(None)
        return (chunk.data for chunk in itertools.takewhile(lambda it: not it.is_last, iter(self._chunks.get, None)))

    def _frame(self, call_id: int, op: Operation, server: str | None, tool: str | None, arguments: bytes) -> bytes:
        if os.getpid() != self._pid:
            raise ToolError("Tools cannot be called from a child process. Use threads, .aio() or .map() instead.")
        if max(len(server or ""), len(tool or "")) > MAX_NAME_CHARS:
            raise ToolError(f"No server or tool has a name of more than {MAX_NAME_CHARS} characters.")
        frame = frames.pack(KernelRequest(call_id, self.cell, op, server, tool, msgspec.Raw(arguments)))
        if len(frame) > MAX_MESSAGE_BYTES:
            raise ToolError(f"The arguments take more than {MAX_MESSAGE_BYTES >> 20} MB as JSON. Send them in parts.")
        return frame

    def _expect(self, call_id: int) -> Callable[[], GatewayReply]:
        box: queue.SimpleQueue[GatewayReply] = queue.SimpleQueue()  # far lighter than a Future
        self._waiting[call_id] = box.put
        return box.get

    def _deliver_to(self, call_id: int, deliver: Callable[[GatewayReply], None]) -> None:
        self._waiting[call_id] = deliver
        self._nudges.put(None)

    def _write(self, frame: bytes) -> None:
        with self._interrupts, self._writing:
            self._socket.sendall(frame)

    def _is_needed(self) -> bool:
        return bool(self._waiting or self._awaits_chunks or self._on_close)

    def _take(self, call_id: int) -> GatewayReply | None:
        """Reads this call's reply from the socket, if it is all that is there. Otherwise returns None.

        It takes the reply whole or not at all, since a signal's handler can raise at any moment.
        """
        if self._reading.locked():
            return None
        with self._reading:
            seen = peek(self._socket, _SMALL_BYTES)
            if (body := frames.sole_body(seen)) and (reply := _REPLIES.decode(body)).id == call_id:
                del self._waiting[call_id]
                self._socket.recv(len(seen))
                return reply
        return None

    def _read(self) -> None:
        with suppress(EOFError):
            while True:
                while not self._nudges.empty() or not self._is_needed():
                    self._nudges.get()
                with self._reading:
                    if self._is_needed():
                        self._pass_on(frames.receive(self._socket))
        if self._on_close:
            self._on_close()

    def _pass_on(self, frame: bytearray) -> None:
        if (chunk := Chunk.parse(frame)) is not None:
            self._awaits_chunks = not chunk.is_last
            self._chunks.put(chunk)
            return
        reply = _REPLIES.decode(frame)
        if deliver := self._waiting.pop(reply.id, None):  # a cancelled call is answered twice
            deliver(reply)
