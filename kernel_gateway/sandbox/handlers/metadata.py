"""Handlers that let modes, times, owners and sizes change only where the session can write, and make no file setuid."""

import ctypes
import errno
import os
import resource
import struct
from functools import partial

from kernel_gateway.sandbox import libc
from kernel_gateway.sandbox.handlers.paths import Area, pinned
from kernel_gateway.sandbox.libc import AT_FDCWD
from kernel_gateway.sandbox.paused_syscall import Handler, PausedSyscall

_AT_SYMLINK_NOFOLLOW = 0x100
_TIMES_BYTES = struct.calcsize("4q")
_MODE_WITHOUT_SETID = 0o1777


def handlers(area: Area) -> dict[str, Handler]:
    def chmod(path: str, mode: int) -> int:
        with pinned(area, path) as name:
            os.chmod(name, mode & _MODE_WITHOUT_SETID)
        return 0

    return {
        "chmod": lambda r: chmod(r.locate(AT_FDCWD, r.path(0)), r.args[1]),
        "fchmod": lambda r: chmod(r.locate(r.integer(0)), r.args[1]),
        "fchmodat": lambda r: chmod(r.locate(r.integer(0), r.path(1)), r.args[2]),
        "truncate": partial(_truncate, area),
        "utimensat": partial(_set_times, area),
        "fchownat": partial(_keep_owner, 2),
        **dict.fromkeys(("chown", "lchown", "fchown"), partial(_keep_owner, 1)),
    }


def _set_times(area: Area, request: PausedSyscall) -> int:
    path = request.path(1) if request.args[1] else None
    times = request.read(2, _TIMES_BYTES).ljust(_TIMES_BYTES, b"\0") if request.args[2] else None
    follow = path is None or not request.args[3] & _AT_SYMLINK_NOFOLLOW
    with pinned(area, request.locate(request.integer(0), path), follow=follow) as name:
        return libc.syscall("utimensat", AT_FDCWD, name, times, 0)


def _truncate(area: Area, request: PausedSyscall) -> int:
    size = ctypes.c_int64(request.args[1]).value
    with libc.without_capabilities(), pinned(area, request.locate(AT_FDCWD, request.path(0))) as name:
        largest, _ = resource.prlimit(request.thread, resource.RLIMIT_FSIZE)  # which does not bind the warden
        if size > max(largest, os.stat(name).st_size):
            raise OSError(errno.EFBIG, "past the disk limit")
        os.truncate(name, size)
    return 0


def _keep_owner(uid_index: int, request: PausedSyscall) -> int:
    """Answers a `chown` that names the present owner, and refuses any other.

    The session's files all have its owner, so the one change that it may ask for changes nothing.
    """
    if request.integer(uid_index) in (-1, os.getuid()) and request.integer(uid_index + 1) in (-1, os.getgid()):
        return 0
    raise OSError(errno.EPERM, "cannot give a file away")
