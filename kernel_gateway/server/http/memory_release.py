"""Gives memory back after a peak of sessions. Left alone, the allocator would hold it for good."""

import gc

import anyio

from kernel_gateway.sessions.registry import SessionRegistry
from kernel_gateway.system import heap

_CHECK_SECONDS = 1


async def release_after_peaks(sessions: SessionRegistry) -> None:
    """Returns free memory to the system each time the number of awake sessions has halved."""
    peak = 0
    while True:
        await anyio.sleep(_CHECK_SECONDS)
        awake = len(sessions.awake())
        if peak and awake <= peak // 2:
            gc.collect()
            heap.release_free()
            peak = awake
        peak = max(peak, awake)
