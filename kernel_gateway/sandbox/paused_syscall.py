"""A system call that the seccomp filter has paused for the warden to decide."""

import ctypes
import errno
import fcntl
import os
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from kernel_gateway.sandbox import libc

_RECEIVE, _SEND, _ID_VALID, _ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_SET_FLAGS, _SYNC_WAKE_UP = 0x40082104, 1
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")
_FLAG_CONTINUE = 1
_ADD_FD_AT = 1
_PATH_MAX = 4096
_OPEN_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC


class NotYetError(Exception):
    """The call would block, and the warden must not: it is tried again shortly."""


def prefer_speed(listener: int) -> None:
    """Asks Linux to let the caller and the warden take turns on one CPU, which it can from version 6.6."""
    with suppress(OSError):
        fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)


class PausedSyscall(NamedTuple):
    """One paused system call, with the means to read its arguments and to answer it."""

    listener: int
    id: int
    thread: int
    number: int
    args: tuple[int, ...]

    @classmethod
    def receive(cls, listener: int) -> "PausedSyscall":
        buffer = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(listener, _RECEIVE, buffer)
        request_id, thread, _, number, _, _, *args = _NOTIFICATION.unpack(buffer)
        return cls(listener, request_id, thread, number, tuple(args))

    def answer(self, handler: "Handler") -> None:
        """Runs the handler, and resumes the call with its result or error.

        Raises NotYetError if the call has to wait.
        """
        try:
            value, error = handler(self), 0
        except OSError as failure:
            value, error = 0, failure.errno or errno.EPERM
        except (ValueError, OverflowError):
            value, error = 0, errno.EINVAL
        response = struct.pack("=QqiI", self.id, value or 0, -error, _FLAG_CONTINUE if value is None else 0)
        with suppress(FileNotFoundError):  # the caller was killed or interrupted meanwhile
            fcntl.ioctl(self.listener, _SEND, response)

    def integer(self, index: int) -> int:
        return ctypes.c_int(self.args[index]).value

    def read(self, index: int, size: int) -> bytes:
        """Copies up to `size` bytes from where an argument points. Act on the copy: the caller can change its own."""
        buffer = ctypes.create_string_buffer(size)
        count = self._transfer("process_vm_readv", index, buffer)
        self._check_waiting()
        return buffer.raw[:count]

    def write(self, index: int, data: bytes) -> None:
        self._check_waiting()
        self._transfer("process_vm_writev", index, ctypes.create_string_buffer(data, len(data)))

    def path(self, index: int) -> str:
        path, end, _ = self.read(index, _PATH_MAX).partition(b"\0")
        if not end:
            raise OSError(errno.ENAMETOOLONG, "path too long")
        return os.fsdecode(path)

    def locate(self, folder: int, path: str | None = None) -> str:
        """Returns the warden's name for what the caller means by `path`, relative to its descriptor `folder`."""
        own = f"/proc/{self.thread}"
        base = f"{own}/cwd" if folder == libc.AT_FDCWD else f"{own}/fd/{folder}"
        if path is None:
            return base
        if not path:
            raise OSError(errno.ENOENT, "empty path")
        if path.startswith("/proc/self/"):
            return own + path.removeprefix("/proc/self")
        return f"{own}/root{path}" if path.startswith("/") else f"{base}/{path}"

    def give_file(self, path: str, flags: int) -> int:
        descriptor = os.open(path, flags & _OPEN_FLAGS, 0o600)
        try:
            return self.give(descriptor, flags)
        finally:
            os.close(descriptor)

    def give(self, descriptor: int, flags: int, *, at: int | None = None) -> int:
        """Copies one of the warden's descriptors into the caller, and returns its number there."""
        fields = (self.id, 0 if at is None else _ADD_FD_AT, descriptor, at or 0, flags & os.O_CLOEXEC)
        return int(fcntl.ioctl(self.listener, _ADD_FD, bytearray(struct.pack("=QIIiI", *fields))))

    def _transfer(self, call: str, index: int, buffer: ctypes.Array[ctypes.c_char]) -> int:
        local = struct.pack("PN", ctypes.addressof(buffer), len(buffer))
        remote = struct.pack("PN", self.args[index], len(buffer))
        return libc.syscall(call, self.thread, local, 1, remote, 1, 0)

    def _check_waiting(self) -> None:
        """Raises if the caller is gone, since its thread id may then be someone else's."""
        fcntl.ioctl(self.listener, _ID_VALID, struct.pack("Q", self.id))


# Returns the call's result, raises OSError to fail it, or returns None to let Linux run it under Landlock.
Handler = Callable[[PausedSyscall], int | None]
