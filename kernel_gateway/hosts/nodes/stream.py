"""How calls and answers travel on a command's standard input and output.

The node first prints a greeting. After it, each message is a header and a MessagePack body. The header has a checksum,
because a login script or a wrapper can write to the same output at any moment.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from kernel_gateway import __version__

GREETING = f"\nkernel-gateway node {__version__}\n".encode()
ANY_GREETING = re.compile(rb"\nkernel-gateway node ([\w.+!]+)(\r*)\n")  # every version has to keep to this

UNNUMBERED = 0  # a call that needs no answer, or an answer that only says that the node is alive
Request = tuple[int, str, tuple[Any, ...]]  # number, method, arguments
Answer = tuple[int, bytes, str | None]  # number, result, why it failed

_MARK = b"\xffK"
_HEADER = struct.Struct("!2sII")  # mark, size, CRC-32
_ENCODER = msgspec.msgpack.Encoder()


class DamagedStreamError(Exception):
    """Something other than a whole message came. `text` is its start, if it came between messages."""

    def __init__(self, text: bytes = b"") -> None:
        super().__init__("the stream is damaged")
        self.text = text


def pack(message: Request | Answer) -> bytearray:
    frame = bytearray(_HEADER.size)
    _ENCODER.encode_into(message, frame, _HEADER.size)
    _HEADER.pack_into(frame, 0, _MARK, len(frame) - _HEADER.size, zlib.crc32(memoryview(frame)[_HEADER.size :]))
    return frame


class MessageReader:
    """Cuts a stream into the bodies of its messages."""

    def __init__(self, max_bytes: int = 2**32) -> None:
        self._max_bytes = max_bytes
        self._data = bytearray()

    def feed(self, data: bytes) -> Iterator[bytearray]:
        """Yields each body that is now whole. Raises DamagedStreamError."""
        buffer = self._data
        buffer += data
        while buffer:
            if not _MARK.startswith(buffer[: len(_MARK)]):
                raise DamagedStreamError(bytes(buffer).partition(_MARK)[0])
            if len(buffer) < _HEADER.size:
                return
            _, size, checksum = _HEADER.unpack_from(buffer)
            if size > self._max_bytes:
                raise DamagedStreamError
            if len(buffer) < (end := _HEADER.size + size):
                return
            body = buffer[_HEADER.size : end]
            del buffer[:end]
            if zlib.crc32(body) != checksum:
                raise DamagedStreamError
            yield body
