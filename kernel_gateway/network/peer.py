"""One side of a proxied connection: a cell's HTTP client, or the server that it asked for."""

from collections.abc import Callable

import h11
from anyio import EndOfStream
from anyio.abc import ByteStream

_MAX_HEAD_BYTES = 2**16
_READ_BYTES = 2**18


class Peer:
    def __init__(self, stream: ByteStream, role: type[h11.CLIENT | h11.SERVER], on_data: Callable[[], None]) -> None:
        """`role` is the proxy's own, towards this peer."""
        self.stream = stream
        self.http = h11.Connection(role, _MAX_HEAD_BYTES)
        self.on_data = on_data

    async def read(self) -> bytes:
        """Empty at the end."""
        try:
            data = await self.stream.receive(_READ_BYTES)
        except EndOfStream:
            return b""
        self.on_data()
        return data

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.read())
        return event

    async def send(self, *events: h11.Event) -> None:
        if data := b"".join(self.http.send(event) or b"" for event in events):
            await self.stream.send(data)

    async def copy_body(self, other: "Peer") -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await other.send(event)
        await other.send(h11.EndOfMessage())

    async def copy_bytes(self, other: "Peer") -> None:
        """Once HTTP is over, starting with what the parser has read ahead."""
        if ahead := self.http.trailing_data[0]:
            await other.stream.send(ahead)
        while data := await self.read():
            await other.stream.send(data)
        await other.stream.send_eof()
