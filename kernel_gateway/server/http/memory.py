"""Gives memory back after a peak of sessions. Left alone, the allocator would hold it for good."""

import ctypes
import gc
import platform

import anyio

from kernel_gateway.sessions.registry import Registry

_CHECK_SECONDS = 1
_M_ARENA_MAX = -8


async def release_after_peaks(sessions: Registry) -> None:
    if platform.libc_ver()[0] != "glibc":
        return
    libc, peak = ctypes.CDLL(None), 0
    libc.mallopt(_M_ARENA_MAX, 1)  # the heap of a worker thread's own cannot be trimmed
    while True:
        await anyio.sleep(_CHECK_SECONDS)
        awake = len(sessions.awake())
        if peak and awake <= peak // 2:
            gc.collect()
            libc.malloc_trim(0)
            peak = awake
        peak = max(peak, awake)
