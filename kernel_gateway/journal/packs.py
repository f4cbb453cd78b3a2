"""The files that hold the blobs of one language's checkpoints in one session.

A pack is a run of blobs, each after a header. It never changes once its save has ended, so forks share it by a hard
link. A blob's digest is only a name that the session's own kernel chose: nothing here is shared by digest.
"""

import os
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import anyio

from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.system.files import sync
from kernel_gateway.wire.blobs import DIGEST_BYTES, MAX_BLOB_BYTES, MIN_BLOB_BYTES

_HEADER = struct.Struct(f"!{DIGEST_BYTES}sII")  # the digest, the size and the checksum
_PACK_BYTES = 2**26
_MANY_PACKS = 200


class _Place(NamedTuple):
    pack: str
    offset: int
    size: int
    crc: int


class Packs:
    """Stores and finds one language's checkpoint blobs by digest. Its methods raise OSError."""

    def __init__(self, folder: SessionFolder, language: str) -> None:
        self._folder = folder
        self._language = language
        self._places: dict[bytes, _Place] = {}
        self._known: set[bytes] = set()  # written or read since `open`, and so not damaged
        self._sizes = Counter[str]()
        self._pending: set[str] = set()  # written by saves that did not finish
        self._file: BinaryIO | None = None
        self._name = ""

    @property
    def size(self) -> int:
        return self._sizes.total()

    @property
    def pending_size(self) -> int:
        return sum(self._sizes[name] for name in self._pending)

    def known(self) -> bytes:
        """Returns the digests, joined, of the blobs that need not be sent again."""
        return b"".join(self._known)

    def open(self, names: Collection[str]) -> None:
        """Starts again from those packs. Of two blobs with one digest, the later counts. Blocks while it reads."""
        self._places, self._known, self._pending = {}, set(), set()
        found = (path.name for path in self._folder.checkpoints(self._language))
        self._sizes = Counter(dict.fromkeys([*names, *found], 0))
        for name in names:
            with suppress(OSError, struct.error), open(self._folder.path / name, "rb", buffering=0) as file:
                while header := file.read(_HEADER.size):
                    digest, size, crc = _HEADER.unpack(header)
                    if not 0 < size <= MAX_BLOB_BYTES:
                        break
                    self._note(digest, _Place(name, file.tell(), size, crc))
                    file.seek(size, os.SEEK_CUR)

    def read(self, digest: bytes) -> bytes:
        """Returns a blob, or no bytes if it is missing or damaged."""
        if place := self._places.get(digest):
            with suppress(OSError), open(self._folder.path / place.pack, "rb", buffering=0) as file:
                file.seek(place.offset)
                if zlib.crc32(data := file.read(place.size)) == place.crc:
                    self._known.add(digest)
                    return data
        return b""

    def add(self, digest: bytes, data: bytes | bytearray | memoryview) -> None:
        if self._file is None or self._sizes[self._name] >= _PACK_BYTES:
            self.close()
            path = self._folder.new_checkpoint(self._language)
            self._file = open(path, "xb", opener=lambda path, flags: os.open(path, flags, 0o600))  # noqa: SIM115
            self._name, self._sizes[path.name] = path.name, 0
            self._pending.add(path.name)
        self._file.write(_HEADER.pack(digest, len(data), crc := zlib.crc32(data)))
        offset = self._file.tell()
        self._file.write(data)
        self._file.flush()
        self._note(digest, _Place(self._name, offset, len(data), crc))
        self._known.add(digest)

    def close(self) -> None:
        """Ends the pack that is being written."""
        file, self._file = self._file, None
        if file is not None:
            with suppress(OSError):  # `add` has flushed it, or raised
                file.close()

    def has(self, digest: bytes) -> bool:
        return digest in self._known

    async def secure(self, used: Collection[bytes]) -> tuple[str, ...]:
        """Returns the packs that hold those blobs, oldest first, once they are on the disk."""
        names = {self._places[digest].pack for digest in used}
        if unsynced := names & self._pending:
            await anyio.to_thread.run_sync(self._sync, unsynced, abandon_on_cancel=True)
            self._pending -= unsynced
        return tuple(name for name in self._sizes if name in names)

    def retire_wasteful(self, used: Collection[bytes]) -> None:
        """Has the next save send again what is in packs that are mostly unused, or too many, so that those can go."""
        live = Counter[str]()
        for digest in used:
            live[self._places[digest].pack] += max(self._places[digest].size, MIN_BLOB_BYTES)
        wasteful = {name for name, size in live.items() if 2 * size < self._sizes[name]}
        wasteful.update(name for name, size in live.most_common()[_MANY_PACKS:] if size < _PACK_BYTES // 2)
        if wasteful:
            self._known = {digest for digest in self._known if self._places[digest].pack not in wasteful}

    def keep_only(self, names: Collection[str], *, and_pending: bool) -> list[str]:
        """Forgets the other packs, and returns them for `erase`."""
        if others := self._sizes.keys() - names - (self._pending if and_pending else set()):
            self._places = {digest: place for digest, place in self._places.items() if place.pack not in others}
            self._known &= self._places.keys()
            self._pending -= others
            for name in others:
                del self._sizes[name]
        return list(others)

    def erase(self, names: Iterable[str]) -> None:
        """Deletes the named packs. Blocks, for a while if they are large."""
        for name in names:
            with suppress(OSError):
                (self._folder.path / name).unlink()

    def _note(self, digest: bytes, place: _Place) -> None:
        self._places[digest] = place
        self._sizes[place.pack] += max(place.size, MIN_BLOB_BYTES)

    def _sync(self, names: Iterable[str]) -> None:
        for name in names:
            with open(self._folder.path / name, "rb+") as file:
                sync(file)
