"""The byte streams to and from a kernel: its sockets, a bounded reader for them, and a reader of its output pipe."""

import asyncio
import codecs
import os
import socket
from contextlib import suppress

import anyio
from anyio.abc import ByteStream

from kernel_gateway.errors import ProtocolError
from kernel_gateway.system import pipes
from kernel_gateway.wire.cells import MAX_MESSAGE_BYTES, STDERR_END, STDERR_START
from kernel_gateway.wire.frames import HEADER

_READ_AHEAD_BYTES = 2**17


CLOSED = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError)

_READ_BYTES = 2**18


class AsyncioStream(ByteStream):
    """A socket to a kernel, on asyncio's streams.

    anyio's own unix stream yields to the event loop before each operation and registers with it anew for each read,
    which costs more than the rest of a small message's handling.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._has_sent_eof = False

    @classmethod
    async def from_socket(cls, sock: socket.socket) -> "AsyncioStream":
        return cls(*await asyncio.open_connection(sock=sock, limit=_READ_AHEAD_BYTES))

    async def receive(self, max_bytes: int = 2**16) -> bytes:
        try:
            data = await self._reader.read(max_bytes)
        except OSError:
            raise anyio.BrokenResourceError from None
        if not data:
            raise anyio.EndOfStream
        return data

    async def send(self, item: bytes) -> None:
        """Sends bytes. Once begun, the whole item is sent even if this is cancelled."""
        if self._has_sent_eof or self._writer.is_closing():
            raise anyio.BrokenResourceError
        self._writer.write(item)
        try:
            await self._writer.drain()
        except OSError:
            raise anyio.BrokenResourceError from None

    async def send_eof(self) -> None:
        self._has_sent_eof = True
        self._writer.write_eof()

    async def aclose(self) -> None:
        self._writer.transport.abort()


class BoundedReader:
    """Buffers a stream, and refuses a message that is too large.

    A cancelled read loses nothing. Unlike anyio's buffered stream, it reads ahead, which saves system calls.
    """

    def __init__(self, stream: ByteStream) -> None:
        self.stream = stream
        self.data = bytearray()

    async def fill(self, size: int) -> None:
        """Reads until `data` has at least `size` bytes. Raises ProtocolError if no message may be that large."""
        if size > MAX_MESSAGE_BYTES:
            raise ProtocolError(f"a message of more than {MAX_MESSAGE_BYTES // 2**20} MB")
        while len(self.data) < size:
            self.data += await self.stream.receive(_READ_BYTES)

    def take(self, size: int) -> bytearray:
        taken = self.data[:size]
        del self.data[:size]
        return taken

    async def frame(self) -> bytearray:
        """Returns the body of the next `wire.frames` frame."""
        await self.fill(HEADER.size)
        (size,) = HEADER.unpack_from(self.data)
        await self.fill(HEADER.size + size)
        del self.data[: HEADER.size]
        return self.take(size)


class OutputReader:
    """Reads text from the pipe that is a kernel's standard output and error."""

    def __init__(self, descriptor: int) -> None:
        """Wraps `descriptor`, which must be non-blocking."""
        self.descriptor = descriptor
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def take(self, *, only_if_stuck: bool = False) -> str:
        """Returns all that is in the pipe now; with `only_if_stuck`, nothing unless the pipe is half full."""
        waiting = pipes.bytes_waiting(self.descriptor)
        if only_if_stuck and waiting < pipes.capacity(self.descriptor) // 2:
            return ""
        with suppress(BlockingIOError):
            data = os.read(self.descriptor, waiting)
            return self._decoder.decode(data.translate(None, STDERR_START + STDERR_END))
        return ""
