"""The kernel's end of the tool socket, shared by all of a cell's threads."""

import itertools
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Literal

import msgspec

from kernel_gateway.kernel.interrupts import Interrupts
from kernel_gateway.wire import frames
from kernel_gateway.wire.cells import MAX_MESSAGE_BYTES, ToolCall, ToolReply

_REPLIES = msgspec.json.Decoder(ToolReply)

Operation = Literal["call", "raw", "describe"]


class ToolError(Exception):
    """A tool call failed, was refused or timed out."""

    __module__ = "builtins"


class Channel:
    def __init__(self, sock: socket.socket, interrupts: Interrupts, on_close: Callable[[], object]) -> None:
        self.cell = 0
        self._socket = sock
        self._interrupts = interrupts
        self._on_close = on_close
        self._ids = itertools.count(1)
        self._waiting: dict[int, Future[ToolReply]] = {}
        self._lock = threading.Lock()
        self._pid = os.getpid()
        threading.Thread(target=self._read, name="tools", daemon=True).start()

    def send(self, op: Operation, server: str | None, tool: str | None, arguments: bytes) -> Future[ToolReply]:
        if os.getpid() != self._pid:
            raise ToolError("Tools cannot be called from a child process. Use threads, .aio() or .map() instead.")
        call = ToolCall(next(self._ids), self.cell, op, server, tool, msgspec.Raw(arguments))
        frame = frames.pack(call)
        if len(frame) > MAX_MESSAGE_BYTES:
            raise ToolError(
                f"The arguments take more than {MAX_MESSAGE_BYTES // 2**20} MB as JSON. Send them in parts."
            )
        reply = self._waiting[call.id] = Future[ToolReply]()
        with self._interrupts, self._lock:
            self._socket.sendall(frame)
        return reply

    def _read(self) -> None:
        with suppress(EOFError):
            while True:
                reply = _REPLIES.decode(frames.receive(self._socket))
                with suppress(InvalidStateError, KeyError):  # the caller cancelled it
                    self._waiting.pop(reply.id).set_result(reply)
        self._on_close()
