"""Pins a path that a cell named, so that it cannot be swapped between the check and the use."""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kernel_gateway.sandbox import processes

_MOUNT_ID = re.compile(rb"mnt_id:\s+(\d+)")

# Tells whether the file behind one of the warden's descriptors is in certain folders.
Area = Callable[[int], bool]


def below(folders: Iterable[str]) -> Area:
    """Returns an `Area` that knows the folders by path, for a kernel that sees the warden's own file tree."""
    tops = tuple(folders)
    return lambda handle: any(map(Path(os.readlink(f"/proc/self/fd/{handle}")).is_relative_to, tops))


def mounted_at(kernel: int, folders: Iterable[str]) -> Area:
    """Returns an `Area` that knows the folders by mount, for a kernel with a file tree of its own.

    There a path says nothing, but each folder is a mount.
    """
    mounts = set()
    for folder in folders:
        with opened(f"/proc/{kernel}/root{folder}", os.O_PATH) as handle:
            mounts.add(_mount_id(handle))
    return lambda handle: _mount_id(handle) in mounts


@contextmanager
def pinned(area: Area, path: str, *, follow: bool = True) -> Iterator[str]:
    """Yields a name for `path` that keeps meaning the same file.

    Raises OSError unless that file is in `area` and belongs to the session's user.
    """
    with opened(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW)) as handle:
        # The warden may be root with all its capabilities, and a mount may hold other users' files.
        if not area(handle) or os.fstat(handle).st_uid != os.getuid():
            raise OSError(errno.EACCES, "not one of the session's files")
        yield f"/proc/self/fd/{handle}"


@contextmanager
def opened(path: str, flags: int, folder: int | None = None) -> Iterator[int]:
    handle = os.open(path, flags, dir_fd=folder)
    try:
        yield handle
    finally:
        os.close(handle)


def split(path: str) -> tuple[str, str]:
    """Returns the folder that holds what `path` names, and its name there, with any slashes that follow it."""
    if not (bare := path.rstrip("/")):
        raise OSError(errno.EBUSY if path else errno.ENOENT, "no name")
    folder, slash, name = bare.rpartition("/")
    return f"{folder}{slash}.", name + path[len(bare) :]


def _mount_id(handle: int) -> int:
    (found,) = _MOUNT_ID.findall(processes.read(os.getpid(), f"fdinfo/{handle}"))
    return int(found)
