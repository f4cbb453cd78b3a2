"""Keeping a node's copy of a session's packages equal to the gateway's. No kernel can write to either."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio
import msgspec

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.nodes.client import NodeCall, NodeClient
from kernel_gateway.hosts.nodes.protocol import BATCH_BYTES, FilePiece
from kernel_gateway.system.files import long_path, mode_on_linux
from kernel_gateway.wire.installs import NODE_MODULES, RECORDS, listed_links

_PIECE_OVERHEAD = 1024


class _Version(NamedTuple):
    mode: int
    inode: int
    size: int
    modified_ns: int
    listed_target: str = ""  # of a link that is not on the disk


_UNKNOWN = _Version(0, 0, 0, 0)


class PackageSync:
    """Sends one node the changes to a session's packages folder."""

    def __init__(self, folder: str, node: NodeClient, placement: str) -> None:
        self._folder = folder
        self._node = node
        self._placement = placement
        self._sent: dict[bytes, _Version] = {}
        self._last: NodeCall | None = None
        self._lock = anyio.Lock()

    async def update(self) -> None:
        """Brings the node's copy up to date. If this is cancelled, the next update finishes the work."""
        async with self._lock:
            files = await anyio.to_thread.run_sync(lambda: dict(self._scan(b"")) | self._listed_links())
            gone = [path for path in self._sent if path not in files]
            changed = [path for path in files if self._sent.get(path) != files[path]]
            # Records come last, as in an install, because a kernel takes one to mean that its files are there.
            changed.sort(key=lambda path: path.startswith(os.fsencode(f"{RECORDS}/")))
            self._sent |= dict.fromkeys(gone + changed, _UNKNOWN)
            if gone:
                await self._send("remove", gone)
            pieces = (piece for path in changed for piece in self._pieces(path, files[path]))
            while changed and (batch := await anyio.to_thread.run_sync(_batch, pieces)):
                await self._send("write", batch)
                self._sent |= {piece.path: files[piece.path] for piece in batch if piece.mode is not None}
            for path in gone:
                del self._sent[path]

    async def _send(self, method: str, items: list[bytes] | list[FilePiece]) -> None:
        if self._last is not None:
            with suppress(HostError):
                await self._last.result()  # a cancelled update's last call must not be overtaken
        self._last = self._node.start(method, self._placement, msgspec.msgpack.encode(items))
        await self._last.result()

    def _scan(self, prefix: bytes) -> Iterator[tuple[bytes, _Version]]:
        """Yields each file's path and version. What an install removes meanwhile is left to the next update."""
        with suppress(FileNotFoundError), os.scandir(self._whole(prefix)) as entries:
            for entry in entries:
                if not prefix and entry.name.startswith(b"."):  # an install that is under way
                    continue
                if entry.is_dir(follow_symlinks=False):
                    yield from self._scan(prefix + entry.name + b"/")
                else:
                    found = entry.stat(follow_symlinks=False)
                    yield (
                        prefix + entry.name,
                        _Version(found.st_mode, found.st_ino or entry.inode(), found.st_size, found.st_mtime_ns),
                    )

    def _listed_links(self) -> dict[bytes, _Version]:
        links = listed_links(Path(self._folder, NODE_MODULES)).items()
        return {os.fsencode(f"{NODE_MODULES}/{path}"): _Version(stat.S_IFLNK, 0, 0, 0, to) for path, to in links}

    def _whole(self, path: bytes) -> bytes:
        return os.fsencode(long_path(os.path.join(self._folder, os.fsdecode(path))))

    def _pieces(self, path: bytes, version: _Version) -> Iterator[FilePiece]:
        source = self._whole(path)
        with suppress(FileNotFoundError):
            if stat.S_ISLNK(version.mode):
                yield FilePiece(path, os.fsencode(version.listed_target) or os.readlink(source), mode=0, is_link=True)
                return
            with open(source, "rb") as file:
                offset, mode = 0, mode_on_linux(version.mode, file.peek())
                while len(data := file.read(BATCH_BYTES)) == BATCH_BYTES:
                    yield FilePiece(path, data, offset)
                    offset += len(data)
                # With its time, or Python would take the compiled files for stale.
                yield FilePiece(path, data, offset, mode, version.modified_ns)


def _batch(pieces: Iterator[FilePiece]) -> list[FilePiece]:
    batch, size = [], 0
    while size < BATCH_BYTES and (piece := next(pieces, None)) is not None:
        batch.append(piece)
        size += len(piece.data) + _PIECE_OVERHEAD
    return batch
