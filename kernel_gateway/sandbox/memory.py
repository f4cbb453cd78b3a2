"""The memory limit, on what a process tree really uses."""

import mmap
import re

from kernel_gateway.sandbox import processes

_RESIDENT = re.compile(rb"^(?:RssAnon|VmSwap|VmPTE):\s+(\d+)", re.MULTILINE)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|SwapPss|VmPTE):\s+(\d+)", re.MULTILINE)
_ANONYMOUS = b"/dev/zero"


def usage(kernel: int, limit: int, tree: processes.Snapshot) -> dict[int, int]:
    """Returns the bytes that each process uses.

    Pages that forked processes share are apportioned only past the limit, since that is slow.
    """
    # The exact count is taken twice, because a share is counted again if its process exits during one.
    for apportion in (False, True, True):
        used: dict[int, int] = {}
        shared: dict[tuple[int, int], int] = {}
        for pid, thread in tree.threads.items():
            if not (apportion and pid != kernel and processes.is_about_to_exec(pid)):
                used[pid] = _bytes(pid, thread, apportion) + _newly_shared(tree.deleted_mappings[pid], shared)
        if sum(used.values()) <= limit:
            break
        tree = processes.Snapshot()
    return used


def resident(pid: int) -> int:
    """Returns the bytes in a process's resident set, which is quick to read."""
    return mmap.PAGESIZE * sum(map(int, processes.read(pid, "statm").split()[1:2]))


def _newly_shared(mappings: list[processes.DeletedMapping], counted: dict[tuple[int, int], int]) -> int:
    """Returns the bytes of a process's shared anonymous memory that are not yet in `counted`, and adds them to it.

    Such memory counts in full, since its pages can be in use and in nobody's resident set.
    """
    added = 0
    for name, identity, size in mappings:
        if name == _ANONYMOUS and size > counted.get(identity, 0):
            added += size - counted.get(identity, 0)
            counted[identity] = size
    return added


def _bytes(pid: int, thread: int, apportion: bool) -> int:
    shares = processes.read(pid, f"task/{thread}/smaps_rollup") if apportion else b""
    status = processes.read(pid, f"task/{thread}/status")
    kilobytes = _PROPORTIONAL.findall(shares + status) if b"Pss_Anon" in shares else _RESIDENT.findall(status)
    return 1024 * sum(map(int, kilobytes))
