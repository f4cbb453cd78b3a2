"""The memory limit, on what a process tree really uses."""

import re

from kernel_gateway.sandbox import processes

_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap|VmPTE):\s+(\d+)", re.MULTILINE)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss|VmPTE):\s+(\d+)", re.MULTILINE)


def usage(limit: int) -> dict[int, int]:
    """Bytes by process. Pages that forked processes share are apportioned, which is slow, only past the limit."""
    # The exact count is taken twice, because a share is counted again if its process exits during one.
    for apportion in (False, True, True):
        # Asked of the last thread, because the first reports nothing once it has exited.
        used = {pid: _bytes(pid, threads[-1], apportion) for pid, threads in processes.descendants().items() if threads}
        if sum(used.values()) <= limit:
            break
    return used


def _bytes(pid: int, thread: int, apportion: bool) -> int:
    shares = processes.read(pid, f"task/{thread}/smaps_rollup") if apportion else b""
    status = processes.read(pid, f"task/{thread}/status")
    kilobytes = _PROPORTIONAL.findall(shares + status) if b"Pss_Anon" in shares else _RESIDENT.findall(status)
    return 1024 * sum(map(int, kilobytes))
