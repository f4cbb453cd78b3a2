"""Cuts bytes into pieces that are stored by their content, and joins them again."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import xxhash

from kernel_gateway.kernel.channel import Channel
from kernel_gateway.wire import blobs
from kernel_gateway.wire.blobs import MAX_BLOB_BYTES, MAX_WANTED, MIN_BLOB_BYTES
from kernel_gateway.wire.chores import Chunk

Piece = str | bytes  # a blob's digest in hex, or the data itself if it is too short to be worth a blob
Put = Callable[[Any], Piece]

_DIGESTS_PER_CHUNK = 2**16


class DamagedError(Exception):
    """A blob is missing, or has changed on the disk."""


class BlobSender:
    """Sends the gateway each blob that it does not have."""

    def __init__(self, channel: Channel, known: bytes) -> None:
        self._channel = channel
        self._known = set(blobs.digests(known))
        self._used: set[bytes] = set()
        self._send: Callable[[bytes, bytes], None] = lambda digest, data: channel.send_chunk(
            Chunk(blobs.BLOB + digest + data)
        )

    @property
    def used(self) -> list[str]:
        """The blobs that the checkpoint uses so far, as pieces."""
        return [digest.hex() for digest in self._used]

    def divert(self, send: Callable[[bytes, bytes], None]) -> None:
        """Gives each new blob's digest and data to `send` from now on, as a child must, which has no channel."""
        self._send = send

    def put(self, data: Any) -> Piece:
        """Returns the piece for some data, and sends it as a blob unless it is short or the gateway has it."""
        if len(data) < MIN_BLOB_BYTES:
            return bytes(data)
        if (digest := xxhash.xxh3_128_digest(data)) not in self._known:
            data = bytes(data)  # a thread may be writing to it, and what is sent must be what was hashed
            digest = xxhash.xxh3_128_digest(data)
            self._send(digest, data)
            self._known.add(digest)
        self._used.add(digest)
        return digest.hex()

    def reuse(self, pieces: Iterable[Piece]) -> bool:
        """Marks pieces of an earlier save as used by this one. Returns False if the gateway no longer has them."""
        digests = {bytes.fromhex(piece) for piece in pieces if isinstance(piece, str)}
        if is_known := digests <= self._known:
            self._used |= digests
        return is_known

    def start_again(self) -> None:
        """Forgets which blobs the checkpoint uses."""
        self._used.clear()

    def finish(self, root: bytes) -> None:
        """Ends the save: sends the digests of the blobs that it uses, and then its root, which goes with the report."""
        used = list(self._used)
        for start in range(0, len(used), _DIGESTS_PER_CHUNK):
            self._channel.send_chunk(Chunk(blobs.USED + b"".join(used[start : start + _DIGESTS_PER_CHUNK])))
        self._channel.send_chunk(Chunk(blobs.ROOT + root), with_next=True)


class PieceWriter:
    """A file that turns what is written to it into pieces. `on_write` is told each size first, and may raise."""

    def __init__(self, put: Put, on_write: Callable[[int], None] = lambda _: None) -> None:
        self._put = put
        self._on_write = on_write
        self._pieces: list[Piece] = []
        self._held = bytearray()

    def write(self, data: Any) -> None:
        rest = memoryview(data)
        self._on_write(len(rest))
        while rest:
            room = MAX_BLOB_BYTES - len(self._held)
            part, rest = rest[:room], rest[room:]
            if len(part) == MAX_BLOB_BYTES:
                self._pieces.append(self._put(part))
            else:
                self._held += part
                self.cut(at_least=MAX_BLOB_BYTES)

    def cut(self, at_least: int = MIN_BLOB_BYTES) -> None:
        """Ends a piece here, so that a change in what follows does not make it a new one."""
        if len(self._held) >= at_least:
            self._pieces.append(self._put(self._held))
            self._held = bytearray()

    def finish(self) -> list[Piece]:
        self.cut(at_least=1)
        return self._pieces


def store(put: Put, data: Any) -> list[Piece]:
    writer = PieceWriter(put)
    writer.write(data)
    return writer.finish()


class BlobFetcher:
    """Asks the gateway for blobs as they are needed."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def read(self, pieces: Sequence[Piece]) -> Iterator[Any]:
        """Gives the data of each piece. Raises DamagedError."""
        for start in range(0, len(pieces), MAX_WANTED):
            group = pieces[start : start + MAX_WANTED]
            fetched = iter(self._fetch([piece for piece in group if isinstance(piece, str)]))
            for piece in group:
                if not (data := next(fetched) if isinstance(piece, str) else piece):
                    raise DamagedError
                yield data

    def open(self, pieces: Sequence[Piece]) -> io.BufferedReader:
        return io.BufferedReader(JoinedParts(self.read(pieces)), 2**16)

    def _fetch(self, digests: list[str]) -> list[Any]:
        if not digests:
            return []
        parts = self._channel.receive_chunks()
        self._channel.send_chunk(Chunk(blobs.WANTED + bytes.fromhex("".join(digests))))
        return list(parts)


class JoinedParts(io.RawIOBase):
    """A file that reads from one part after another."""

    def __init__(self, parts: Iterator[Any]) -> None:
        self._parts = parts
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = memoryview(next(self._parts, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count
