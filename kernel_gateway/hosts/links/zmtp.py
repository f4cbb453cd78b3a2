"""The client's side of ZeroMQ's wire protocol (ZMTP 3.0), for one peer.

libzmq cannot face a kernel: it limits the size of a frame, but buffers a message of endless frames until memory
runs out.
"""

from collections.abc import Sequence
from typing import Literal

from anyio.abc import ByteStream

from kernel_gateway.errors import ProtocolError
from kernel_gateway.hosts.links.streams import BoundedReader

_GREETING = (b"\xff" + bytes(8) + b"\x7f\x03\x00NULL").ljust(64, b"\0")
_MORE, _LONG, _COMMAND = 1, 2, 4
_SUBSCRIBE_TO_ALL = b"\x01"
_MAX_FRAMES = 256


class ZmtpSocket:
    """A ZeroMQ DEALER or SUB socket on one byte stream."""

    def __init__(self, stream: ByteStream) -> None:
        self._reader = BoundedReader(stream)

    async def shake_hands(self, kind: Literal[b"DEALER", b"SUB"]) -> None:
        ready = b"\x05READY\x0bSocket-Type" + len(kind).to_bytes(4) + kind
        await self._reader.stream.send(_GREETING + bytes([_COMMAND, len(ready)]) + ready)
        await self._reader.fill(len(_GREETING))
        self._reader.take(len(_GREETING))
        await self.receive()
        if kind == b"SUB":
            await self.send([_SUBSCRIBE_TO_ALL])

    async def send(self, frames: Sequence[bytes]) -> None:
        parts: list[bytes] = []
        for count, frame in enumerate(frames, 1):
            parts += bytes([_LONG | (_MORE if count < len(frames) else 0)]), len(frame).to_bytes(8), frame
        await self._reader.stream.send(b"".join(parts))

    async def receive(self) -> list[bytearray]:
        """Returns the frames of one whole message. If cancelled, the next call starts the message again."""
        data = self._reader.data
        spans: list[tuple[int, int]] = []
        end, flags = 0, _MORE
        while flags & _MORE:
            if len(spans) == _MAX_FRAMES:
                raise ProtocolError(f"a message of more than {_MAX_FRAMES} frames")
            if len(data) < end + 2:
                await self._reader.fill(end + 2)
            if (flags := data[end]) & _LONG:
                await self._reader.fill(start := end + 9)
                end = start + int.from_bytes(data[end + 1 : start])
            else:
                start = end + 2
                end = start + data[end + 1]
            spans.append((start, end))
        await self._reader.fill(end)
        message = self._reader.take(end)
        return [message[start:end] for start, end in spans]
