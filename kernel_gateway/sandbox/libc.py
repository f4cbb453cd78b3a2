"""The system calls that Python 3.11 has no function for."""

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from kernel_gateway.sandbox.libseccomp import pyseccomp

AT_FDCWD = -100
AT_RECURSIVE = 0x8000
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
NEWNS = 0x20000
NEWCGROUP, NEWUTS, NEWIPC, NEWUSER, NEWPID, NEWNET = (1 << bit for bit in range(25, 31))
MOUNT_ATTR_RDONLY, MOUNT_ATTR_NOSUID, MOUNT_ATTR_NODEV = 1, 2, 4

_CAPABILITY_VERSION_3 = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long


@cache
def number(name: str) -> int:
    """Returns a system call's number on this architecture, which is negative if it has none."""
    return int(pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name))


def syscall(name: str, *args: object) -> int:
    converted = [ctypes.c_long(a) if isinstance(a, int) else os.fsencode(a) if isinstance(a, str) else a for a in args]
    result = int(_libc.syscall(ctypes.c_long(number(name)), *converted))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def prctl(option: int, value: int) -> None:
    syscall("prctl", option, value, 0, 0, 0)


def set_mount_attributes(path: str, flags: int, *, add: int = 0, remove: int = 0) -> None:
    attributes = struct.pack("4Q", add, remove, 0, 0)
    syscall("mount_setattr", AT_FDCWD, path, flags, attributes, len(attributes))


def drop_capabilities() -> None:
    """Drops all of this process's capabilities, so that no program can bring them back, even for root."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    _capabilities("capset", (ctypes.c_uint32 * 6)())


@contextmanager
def without_capabilities() -> Iterator[None]:
    """Puts this thread's capabilities out of effect for a while, so that file permissions bind it as they do a cell."""
    _capabilities("capget", held := (ctypes.c_uint32 * 6)())
    _capabilities("capset", (ctypes.c_uint32 * 6)(0, held[1], held[2], 0, held[4], held[5]))
    try:
        yield
    finally:
        _capabilities("capset", held)


def _capabilities(call: str, sets: ctypes.Array[ctypes.c_uint32]) -> None:
    """Gets or sets the low halves of the effective, permitted and inheritable sets, and then the high halves."""
    syscall(call, (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), sets)
