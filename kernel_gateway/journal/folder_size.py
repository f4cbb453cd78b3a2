"""How many bytes a session's folder holds, by what they are."""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from kernel_gateway.journal.session_folder import SessionFolder

Part = Literal["files", "saved variables", "links", "records", "skills"]

_BLOCK = 4096
_MAX_DEPTH = 250  # a warden keeps a workspace less deep than this
_HAS_HANDLES = os.scandir in os.supports_fd


def parts_of(folder: SessionFolder, workspace_limit: int) -> Counter[Part]:
    """Measures a session's folder, without its packages, which are links into the shared cache.

    A workspace that cannot be read counts as full, or a cell could hide its files.
    """
    parts = Counter[Part]()
    known: dict[Path, Part] = {folder.links: "links", **dict.fromkeys(folder.checkpoints(), "saved variables")}
    known |= dict.fromkeys((folder.workspace, folder.archive, folder.draft), "files")
    with suppress(OSError):
        for path in set(folder.path.iterdir()) - {folder.packages}:
            try:
                parts[known.get(path, "records")] += size_of(path)
            except OSError:
                parts["files"] += workspace_limit * (path == folder.workspace)
    return parts


def size_of(path: Path) -> int:
    """Returns the bytes in a file or below a folder. One that has several names counts once. Raises OSError."""
    total, seen = 0, set[tuple[int, int]]()
    for status in _walk(str(path), None, 0):
        identity = status.st_dev, status.st_ino
        total += _BLOCK if identity in seen else max(status.st_size, _BLOCK)
        if status.st_nlink > 1:
            seen.add(identity)
    return total


def _walk(name: str, parent: int | None, depth: int) -> Iterator[os.stat_result]:
    """Yields the status of a file, or of a folder and all below it. It follows no link, whatever a cell renames."""
    if depth > _MAX_DEPTH:
        raise OSError("too deep")
    with suppress(FileNotFoundError, NotADirectoryError):
        yield (status := os.lstat(name, dir_fd=parent))
        if not stat.S_ISDIR(status.st_mode):
            return
        if not _HAS_HANDLES:  # Windows, where no confined cell writes to this disk
            for entry in os.listdir(name):
                yield from _walk(os.path.join(name, entry), None, depth + 1)
            return
        handle = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        try:
            for entry in os.listdir(handle):
                yield from _walk(entry, handle, depth + 1)
        finally:
            os.close(handle)
