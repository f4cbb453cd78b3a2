"""Reading a socket whose peer cannot be trusted to be brief."""

import anyio
from anyio.abc import ByteStream

from kernel_gateway.errors import ProtocolError
from kernel_gateway.wire.cells import MAX_MESSAGE_BYTES
from kernel_gateway.wire.frames import HEADER

CLOSED = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError)

_READ_BYTES = 2**18


class Inbox:
    """A cancelled read loses nothing. Unlike anyio's buffered stream, it reads ahead, which saves system calls."""

    def __init__(self, stream: ByteStream) -> None:
        self.stream = stream
        self.data = bytearray()

    async def fill(self, size: int) -> None:
        if size > MAX_MESSAGE_BYTES:
            raise ProtocolError(f"a message of more than {MAX_MESSAGE_BYTES // 2**20} MB")
        while len(self.data) < size:
            self.data += await self.stream.receive(_READ_BYTES)

    def take(self, size: int) -> bytearray:
        taken = self.data[:size]
        del self.data[:size]
        return taken

    async def frame(self) -> bytearray:
        """The body of the next `wire.frames` frame."""
        await self.fill(HEADER.size)
        (size,) = HEADER.unpack_from(self.data)
        await self.fill(HEADER.size + size)
        del self.data[: HEADER.size]
        return self.take(size)
