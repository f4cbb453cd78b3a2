"""Settings of the C library's allocator. Only glibc has them, so elsewhere these do nothing."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_REUSED_BYTES, _KEPT_BYTES = 4 * 2**20, 16 * 2**20
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_some_free() -> None:
    """Keeps a few freed megabytes for reuse. Getting them from the system again takes a tenth of a large call."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, _REUSED_BYTES)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def use_one() -> None:
    """Makes all threads share one heap.

    Call it before any thread starts: the end of a thread's own heap is never trimmed, and later threads inherit it.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def release_free() -> None:
    """Gives all free memory back to the system."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
