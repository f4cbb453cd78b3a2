"""Makes the file that the person gets: a zip of a folder, or a file with a sealed session's tokens restored."""

import io
import os
import posixpath
import shutil
import time
import zipfile
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, BinaryIO, cast

import anyio.from_thread

from kernel_gateway.sessions.files.names import COMPRESSED, storable_name
from kernel_gateway.system.names import HoldableTree
from kernel_gateway.wire.chores import CHUNK_BYTES
from kernel_gateway.wire.files import Contents

# Copies the bytes of a file that has that name.
CopyFile = Callable[[str, BinaryIO, BinaryIO], None]

_ZIP_YEARS = range(1980, 2108)


def copy_as_is(_name: str, source: BinaryIO, target: BinaryIO) -> None:
    shutil.copyfileobj(source, target, CHUNK_BYTES)


def pack(
    contents: Contents,
    name: str,
    source: BinaryIO,
    target: BinaryIO,
    *,
    copy: CopyFile = copy_as_is,
    restore: Callable[[str], str] = str,
    check_size: Callable[[int], None] = lambda _: None,
) -> None:
    """Writes the files in `source` to `target`, in a worker thread. `restore` gives the real form of a path."""
    source.seek(0)
    if not contents.is_folder:
        copy(name, source, _watched(target, target, check_size))
        return
    tree = HoldableTree(rename=lambda name: storable_name(restore(name)))

    def member(path: str) -> str:
        return tree.path_for(posixpath.relpath(f"/{path}", f"/{contents.path}"))

    with zipfile.ZipFile(target, "w") as archive:
        for folder in contents.empty_folders:
            if folder != contents.path:
                archive.mkdir(member(folder), 0o755)
        for file in contents.files:
            info = zipfile.ZipInfo(member(file.path), _zip_time(file.modified))
            info.external_attr = 0o100644 << 16
            if PurePosixPath(info.filename).suffix.lower() not in COMPRESSED:
                info.compress_type, info._compresslevel = zipfile.ZIP_DEFLATED, 1  # type: ignore[attr-defined]
            part = cast(BinaryIO, io.BufferedReader(_Part(source, start := source.tell(), file.size)))
            with archive.open(info, "w", force_zip64=file.size > 2**27) as entry:  # restoring can make it far larger
                copy(info.filename, part, _watched(cast(BinaryIO, entry), target, check_size))
            source.seek(start + file.size)


def _zip_time(modified: float) -> tuple[int, int, int, int, int, int]:
    when = time.localtime(min(max(modified, 0), 2**32))
    return (when if when.tm_year in _ZIP_YEARS else time.localtime())[:6]


def _watched(entry: BinaryIO, target: BinaryIO, check_size: Callable[[int], None]) -> BinaryIO:
    """Returns a writer to `entry` that stops if the work is cancelled, or `target` has grown too large."""

    class Watched(io.RawIOBase):
        def writable(self) -> bool:
            return True

        def write(self, data: Any) -> int:
            anyio.from_thread.check_cancelled()
            written = entry.write(data)
            check_size(target.tell())
            return written

    return cast(BinaryIO, Watched())


class _Part(io.RawIOBase):
    """One file's bytes, among those of a folder."""

    def __init__(self, source: BinaryIO, start: int, size: int) -> None:
        self._source = source
        self._start = start
        self._size = size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        base = (self._start, self._source.tell(), self._start + self._size)[whence]
        return self._source.seek(base + offset) - self._start

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(max(0, min(len(buffer), self._start + self._size - self._source.tell())))
        buffer[: len(data)] = data
        return len(data)
