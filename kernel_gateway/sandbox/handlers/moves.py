"""Handlers that move and link files between folders, which Landlock forbids altogether before ABI 2.

The warden acts only if both places are in one area. It leaves any other call to Landlock.
"""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

from kernel_gateway.sandbox import libc
from kernel_gateway.sandbox.handlers.paths import Area, opened, split
from kernel_gateway.sandbox.libc import AT_FDCWD
from kernel_gateway.sandbox.paused_syscall import Handler, PausedSyscall

_AT_SYMLINK_FOLLOW = 0x400


def handlers(areas: Iterable[Area]) -> dict[str, Handler]:
    rename, link = (partial(action, tuple(areas)) for action in (_rename, _link))
    return {
        "rename": lambda r: rename(r, AT_FDCWD, r.path(0), AT_FDCWD, r.path(1), 0),
        "renameat": lambda r: rename(r, r.integer(0), r.path(1), r.integer(2), r.path(3), 0),
        "renameat2": lambda r: rename(r, r.integer(0), r.path(1), r.integer(2), r.path(3), r.integer(4)),
        "link": lambda r: link(r, AT_FDCWD, r.path(0), AT_FDCWD, r.path(1), 0),
        "linkat": lambda r: link(r, r.integer(0), r.path(1), r.integer(2), r.path(3), r.integer(4)),
    }


def _rename(
    areas: tuple[Area, ...], request: PausedSyscall, old_at: int, old: str, new_at: int, new: str, flags: int
) -> int | None:
    (old_folder, old_name), (new_folder, new_name) = split(old), split(new)
    with libc.without_capabilities(), ExitStack() as stack:
        places = request.locate(old_at, old_folder), request.locate(new_at, new_folder)
        source, target = (stack.enter_context(opened(place, os.O_PATH)) for place in places)
        if any(area(source) and area(target) for area in areas):
            return libc.syscall("renameat2", source, old_name, target, new_name, flags)
    return None


def _link(
    areas: tuple[Area, ...], request: PausedSyscall, old_at: int, old: str, new_at: int, new: str, flags: int
) -> int | None:
    if flags & ~_AT_SYMLINK_FOLLOW:
        return None
    new_folder, new_name = split(new)
    with (
        libc.without_capabilities(),
        opened(request.locate(old_at, old), os.O_PATH | (0 if flags else os.O_NOFOLLOW)) as file,
        opened(request.locate(new_at, new_folder), os.O_PATH) as target,
    ):
        if any(area(file) and area(target) for area in areas):
            return libc.syscall("linkat", AT_FDCWD, f"/proc/self/fd/{file}", target, new_name, _AT_SYMLINK_FOLLOW)
    return None
