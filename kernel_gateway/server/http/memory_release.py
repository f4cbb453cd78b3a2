"""Gives memory back after a peak of sessions. Left alone, the allocator would hold it for good."""

import ctypes
import gc
import platform

import anyio

from kernel_gateway.sessions.registry import SessionRegistry

_CHECK_SECONDS = 1
_M_ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def use_one_heap() -> None:
    """Makes all threads share one heap.

    Call it before any thread starts: the end of a thread's own heap is never trimmed, and later threads inherit it.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


async def release_after_peaks(sessions: SessionRegistry) -> None:
    """Returns free memory to the system each time the number of awake sessions has halved."""
    peak = 0
    while _GLIBC:
        await anyio.sleep(_CHECK_SECONDS)
        awake = len(sessions.awake())
        if peak and awake <= peak // 2:
            gc.collect()
            _GLIBC.malloc_trim(0)
            peak = awake
        peak = max(peak, awake)
