"""The disk limit, on all that a process tree keeps in its folders or holds open."""

import os
import resource
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress

from kernel_gateway.sandbox import namespaces, processes
from kernel_gateway.sandbox.folders import Folders

_BLOCK = 4096
_MAX_DEPTH = 200
UNMEASURABLE = 2**60


def sizes(folders: Folders, latest: Callable[[], processes.Snapshot]) -> Iterator[int]:
    """Yields the size of each file that counts against the disk limit.

    It goes a file at a time, so that the warden can do other work in between. A sparse file counts in full.
    """
    seen: set[tuple[int, int]] = set()
    try:
        for identity, size in _files(folders, latest):
            yield _BLOCK if identity in seen else max(size, _BLOCK)
            if identity is not None:
                seen.add(identity)
    except OSError:
        yield UNMEASURABLE


def set_largest_file(size: int) -> None:
    """Sets the limit on a file's size for every confined process.

    Zero makes every write to a file fail, and leaves deleting possible.
    """
    for pid in processes.descendants():
        with suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.prlimit(pid, resource.RLIMIT_FSIZE)[1]))


def _files(folders: Folders, latest: Callable[[], processes.Snapshot]) -> Iterator[tuple[tuple[int, int] | None, int]]:
    """Yields each file's identity, or None if it cannot be met twice, and its size."""
    for folder in folders.all:
        for file in _walk(folder, folder, None, 0):
            has_other_names = file.st_nlink > 1 and not stat.S_ISDIR(file.st_mode)
            yield (file.st_dev, file.st_ino) if has_other_names else None, file.st_size
    for pid, thread in (tree := latest()).threads.items():
        for file in _deleted_but_open(f"/proc/{pid}/task/{thread}/fd"):
            yield (file.st_dev, file.st_ino), file.st_size
    # A library that is upgraded on the host is a deleted mapping too, but not the session's.
    own = tuple(os.fsencode(f"{folder}/") for folder in (*folders.all, namespaces.TEMP, namespaces.SHM))
    for mappings in tree.deleted_mappings.values():
        for name, identity, size in mappings:
            if name.startswith(own) and b"/site-packages/" not in name:
                yield identity, size


def _walk(top: str, name: str, parent: int | None, depth: int) -> Iterator[os.stat_result]:
    """Yields the status of everything below a folder. It follows no link, whatever the cell renames meanwhile."""
    try:
        handle = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    except (FileNotFoundError, NotADirectoryError):
        return
    try:
        path, mode = f"/proc/self/fd/{handle}", os.fstat(handle).st_mode
        if mode & 0o500 != 0o500:  # an unreadable folder would hide its files
            os.chmod(path, stat.S_IMODE(mode) | 0o500)
        if depth > _MAX_DEPTH:  # so would a deep one: move it to where the next sweep can reach it
            for folder in (top, path, f"/proc/self/fd/{parent}"):
                os.chmod(folder, 0o700)
            os.rename(name, f"{top}/too-deep-{os.urandom(8).hex()}", src_dir_fd=parent)
            return
        with suppress(FileNotFoundError), os.scandir(path) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    yield entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        yield from _walk(top, entry.name, handle, depth + 1)
    finally:
        os.close(handle)


def _deleted_but_open(descriptors: str) -> Iterator[os.stat_result]:
    with suppress(OSError):
        for number in os.listdir(descriptors):
            with suppress(OSError):
                file = os.stat(f"{descriptors}/{number}")
                if stat.S_ISREG(file.st_mode) and not file.st_nlink:
                    yield file
