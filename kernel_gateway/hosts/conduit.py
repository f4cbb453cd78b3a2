"""A socket to a kernel, on asyncio's streams.

anyio's own unix stream yields to the event loop before each operation and registers with it anew for each read, which
costs more than the rest of a small message's handling.
"""

import asyncio
import socket

import anyio
from anyio.abc import ByteStream

_READ_AHEAD_BYTES = 2**17


class Conduit(ByteStream):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._has_sent_eof = False

    @classmethod
    async def from_socket(cls, sock: socket.socket) -> "Conduit":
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
        """Once begun, the whole item is sent even if this is cancelled."""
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
