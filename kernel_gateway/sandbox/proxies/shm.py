"""A private /dev/shm. The host's is shared with everyone, and multiprocessing needs one for its locks."""

import os
import re
from functools import partial

from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.sandbox.request import Handler, Request

_SHARED_NAME = re.compile(r"/dev/shm/(?!\.\.?\Z)([^/]+)")
_OPEN_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC


def handlers(folders: Folders) -> dict[str, Handler]:
    return {
        "open": partial(_open, folders, 0),
        "openat": partial(_open, folders, 1),
        "link": partial(_link, folders, 0, 1),
        "linkat": partial(_link, folders, 1, 3),
        "unlink": partial(_unlink, folders, 0),
        "unlinkat": partial(_unlink, folders, 1),
    }


def _redirect(folders: Folders, request: Request, index: int) -> str | None:
    """Only the warden can write to the private folder, so it holds no links to follow."""
    match = _SHARED_NAME.fullmatch(request.path(index))
    return f"{folders.shm}/{match[1]}" if match else None


def _open(folders: Folders, index: int, request: Request) -> int | None:
    if (path := _redirect(folders, request, index)) is None:
        return None
    flags = request.args[index + 1]
    descriptor = os.open(path, flags & _OPEN_FLAGS, 0o600)
    try:
        return request.give(descriptor, flags)
    finally:
        os.close(descriptor)


def _link(folders: Folders, old_index: int, new_index: int, request: Request) -> int | None:
    old, new = _redirect(folders, request, old_index), _redirect(folders, request, new_index)
    if old is None or new is None:
        return None
    os.link(old, new)
    return 0


def _unlink(folders: Folders, index: int, request: Request) -> int | None:
    if (path := _redirect(folders, request, index)) is None:
        return None
    os.unlink(path)
    return 0
