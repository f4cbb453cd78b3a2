"""The memory limit, on what a process tree really uses."""

import re
from collections.abc import Iterable

from kernel_gateway.sandbox import processes

_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap|VmPTE):\s+(\d+)", re.MULTILINE)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.MULTILINE)
_PAGE_TABLES = re.compile(rb"^VmPTE:\s+(\d+)", re.MULTILINE)


def usage(tree: dict[int, list[int]], limit: int) -> dict[int, int]:
    """Bytes by process. Pages that forked processes share are only apportioned, which is slow, past the limit."""
    # Asked of the last thread, because the first reports nothing once it has exited.
    threads = {pid: f"task/{ids[-1]}" for pid, ids in tree.items() if ids}
    status = {pid: processes.read(pid, f"{thread}/status") for pid, thread in threads.items()}
    used = {pid: _total(_RESIDENT.findall(text)) for pid, text in status.items()}
    if sum(used.values()) > limit:
        for pid, thread in threads.items():
            if shares := _PROPORTIONAL.findall(processes.read(pid, f"{thread}/smaps_rollup")):
                used[pid] = _total(shares + _PAGE_TABLES.findall(status[pid]))
    return used


def _total(kilobytes: Iterable[bytes]) -> int:
    return 1024 * sum(map(int, kilobytes))
