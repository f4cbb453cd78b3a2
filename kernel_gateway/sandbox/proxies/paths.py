"""Pinning a path that a cell named, so that it cannot be swapped between the check and the use."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from kernel_gateway.sandbox.folders import Folders


@contextmanager
def pinned(folders: Folders, path: str, *, follow: bool = True) -> Iterator[str]:
    """Yield a name that keeps meaning the same file, which is inside the session's folders."""
    handle = os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
    try:
        name = f"/proc/self/fd/{handle}"
        if not folders.hold(os.readlink(name)):
            raise OSError(errno.EACCES, "outside the session's folders")
        yield name
    finally:
        os.close(handle)
