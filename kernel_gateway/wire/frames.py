"""Length-prefixed JSON frames on a stream socket."""

import socket
import struct
from typing import cast

import msgspec

from kernel_gateway.wire.chores import Chunk

HEADER = struct.Struct("!I")

_ENCODER = msgspec.json.Encoder()


def pack(message: msgspec.Struct) -> bytes:
    if isinstance(message, Chunk):
        return b"".join([HEADER.pack(1 + len(message.data)), message.prefix, message.data])
    frame = bytearray(HEADER.size)
    _ENCODER.encode_into(message, frame, HEADER.size)
    HEADER.pack_into(frame, 0, len(frame) - HEADER.size)
    return cast(bytes, frame)  # not copied


def sole_body(data: bytes) -> bytes | None:
    """Returns the frame's body if `data` is exactly one frame, and otherwise None."""
    body = data[HEADER.size :]
    return body if data.startswith(HEADER.pack(len(body))) else None


def receive(sock: socket.socket) -> bytearray:
    """Waits for a whole frame from a trusted peer, and returns its body. Raises EOFError once the peer is gone."""
    (size,) = HEADER.unpack(_receive_exactly(sock, HEADER.size))
    return _receive_exactly(sock, size)


def _receive_exactly(sock: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        try:
            count = sock.recv_into(rest, 0, socket.MSG_WAITALL)
        except ConnectionError:
            raise EOFError from None
        if not count:
            raise EOFError
        rest = rest[count:]
    return data
