"""The system calls that Python 3.11 has no function for."""

import ctypes
import os
from functools import cache

import pyseccomp

AT_FDCWD = -100
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36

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


def drop_capabilities() -> None:
    """Drops all of this process's capabilities.

    With no_new_privs set, as Landlock and seccomp require, no program can bring them back, even for root.
    """
    syscall("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)())
