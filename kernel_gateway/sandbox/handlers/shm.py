"""Handlers for a private /dev/shm. The host's is shared with everyone, and multiprocessing needs one for its locks."""

import os
import re
from functools import partial

from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.sandbox.paused_syscall import Handler, PausedSyscall

_SHARED_NAME = re.compile(r"/dev/shm/(?!\.\.?\Z)([^/]+)")


def handlers(folders: Folders) -> dict[str, Handler]:
    return {
        "link": partial(_link, folders, 0, 1),
        "linkat": partial(_link, folders, 1, 3),
        "unlink": partial(_unlink, folders, 0),
        "unlinkat": partial(_unlink, folders, 1),
    }


def private_path(folders: Folders, path: str) -> str | None:
    """Returns where a file of /dev/shm really is, or None for any other path.

    Only the warden can write to the private folder, so it holds no links to follow.
    """
    match = _SHARED_NAME.fullmatch(path)
    return f"{folders.shm}/{match[1]}" if match else None


def _link(folders: Folders, old_index: int, new_index: int, request: PausedSyscall) -> int | None:
    old, new = private_path(folders, request.path(old_index)), private_path(folders, request.path(new_index))
    if old is None or new is None:
        return None
    os.link(old, new)
    return 0


def _unlink(folders: Folders, index: int, request: PausedSyscall) -> int | None:
    if (path := private_path(folders, request.path(index))) is None:
        return None
    os.unlink(path)
    return 0
