"""Handlers that open files for writing, so that no pipe in a read-only mount is opened where Landlock cannot help.

A read-only mount protects only what is stored in it. The warden opens the file itself, since a cell could change the
path after a mere check.
"""

import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kernel_gateway.sandbox import libc, namespaces, processes
from kernel_gateway.sandbox.handlers.paths import opened
from kernel_gateway.sandbox.libc import AT_FDCWD
from kernel_gateway.sandbox.paused_syscall import Handler, NotYetError, PausedSyscall

_UMASK = re.compile(rb"\nUmask:\s+(\d+)")
_NEW_FILE = os.O_CREAT | os.O_EXCL
_MODE_WITHOUT_SETID = 0o1777


def handlers() -> dict[str, Handler]:
    return {
        "open": lambda r: _open(r, AT_FDCWD, 0, r.integer(1), r.args[2]),
        "openat": lambda r: _open(r, r.integer(0), 1, r.integer(2), r.args[3]),
        "creat": lambda r: _open(r, AT_FDCWD, 0, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, r.args[1]),
    }


def _open(request: PausedSyscall, at: int, path_index: int, flags: int, mode: int) -> int | None:
    if flags & (os.O_PATH | os.O_DIRECTORY) or flags & _NEW_FILE == _NEW_FILE:  # these never write to a pipe
        return None
    path, is_pipe = _without_self(request.path(path_index), request.thread), False
    with opened(request.locate(AT_FDCWD if os.path.isabs(path) else at), os.O_PATH) as folder, _as_caller(request):
        # Even to open a pipe and close it again would end the input of whoever reads it.
        with suppress(FileNotFoundError), opened(path, os.O_PATH | flags & os.O_NOFOLLOW, folder) as file:
            is_pipe = _check_pipe(file)
        try:
            handle = os.open(path, flags | os.O_NONBLOCK, mode & _MODE_WITHOUT_SETID, dir_fd=folder)
        except OSError as error:
            if is_pipe and error.errno == errno.ENXIO and not flags & os.O_NONBLOCK:  # it has no reader yet
                raise NotYetError from None
            raise
    try:
        _check_pipe(handle)
        os.set_blocking(handle, not flags & os.O_NONBLOCK)
        return request.give(handle, flags)
    finally:
        os.close(handle)


def _check_pipe(handle: int) -> bool:
    """Tells whether a file is a pipe. Raises OSError for one in a read-only mount."""
    is_pipe = stat.S_ISFIFO(os.fstat(handle).st_mode)
    if is_pipe and os.fstatvfs(handle).f_flag & os.ST_RDONLY:
        raise OSError(errno.EROFS, "in a read-only mount")
    return is_pipe


def _without_self(path: str, thread: int) -> str:
    """Returns the path with the caller's number for `self`, which would otherwise mean the warden."""
    for link, target in (*namespaces.DEVICE_LINKS.items(), ("/proc/self", f"/proc/{thread}")):
        if f"{path}/".startswith(f"{link}/"):
            path = target + path.removeprefix(link)
    return path


@contextmanager
def _as_caller(request: PausedSyscall) -> Iterator[None]:
    """Gives the warden the caller's root folder, umask and permissions for a while."""
    (umask,) = _UMASK.findall(processes.read(request.thread, "status")) or [b"77"]
    os.chdir("/")  # the way back
    os.chroot(request.locate(AT_FDCWD, "/"))
    own_umask = os.umask(int(umask, 8))
    try:
        with libc.without_capabilities():
            yield
    finally:
        os.umask(own_umask)
        os.chroot(".")
