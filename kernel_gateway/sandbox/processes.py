"""The processes below the warden. It adopts orphans, so none can leave this tree."""

import os
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_STATE_FIELD, _PARENT_FIELD, _FLAGS_FIELD, _START_TIME_FIELD = 0, 1, 6, 19
_PF_FORKNOEXEC = 0x40
_EXEC_SECONDS = 0.5

DeletedMapping = tuple[bytes, tuple[int, int], int]


class Snapshot:
    """The processes and their mappings, each read when first needed, so that both limits are checked on one reading."""

    @cached_property
    def threads(self) -> dict[int, int]:
        """Each process's id, with the thread to ask about it. The first reports nothing once it has exited."""
        return {pid: threads[-1] for pid, threads in descendants().items() if threads}

    @cached_property
    def deleted_mappings(self) -> dict[int, list[DeletedMapping]]:
        return {pid: list(_deleted_mappings(pid, thread)) for pid, thread in self.threads.items()}


def descendants(top: int | None = None) -> dict[int, list[int]]:
    """Returns the id of each process below `top`, or else below this one, with the ids of its threads."""
    top = top or os.getpid()
    found: dict[int, list[int]] = {}
    waiting = [top]
    while waiting:
        pid = waiting.pop()
        with suppress(FileNotFoundError, ProcessLookupError):
            found[pid] = [int(thread) for thread in os.listdir(f"/proc/{pid}/task")]
        for thread in found.get(pid, ()):
            waiting += map(int, read(pid, f"task/{thread}/children").split())
    found.pop(top, None)
    return found


def ancestors(pid: int) -> Iterator[int]:
    while (stat := _stat(pid)) and (pid := int(stat[_PARENT_FIELD])):
        yield pid


def read(pid: int, name: str) -> bytes:
    """Returns a file of /proc/PID, or no bytes if the process is gone or hides it."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def started_since(instant: float) -> set[int]:
    """Returns the processes that were started at that `time.monotonic` or later."""
    return {pid for pid in descendants() if _has_started_since(_stat(pid), instant)}


def is_about_to_exec(pid: int) -> bool:
    """Tells whether a process was just forked and has not yet run a program.

    If that was by vfork, it reports its parent's whole memory as its own.
    """
    stat = _stat(pid)
    is_new = _has_started_since(stat, time.monotonic() - _EXEC_SECONDS)
    return is_new and bool(int(stat[_FLAGS_FIELD]) & _PF_FORKNOEXEC)


def running_threads(pid: int, threads: Iterable[int]) -> int:
    """Returns how many of a process's threads have a processor or are waiting for one."""
    return sum(bool(stat := _stat(pid, f"task/{thread}/")) and stat[_STATE_FIELD] == b"R" for thread in threads)


def cpu_clock(pid: int) -> int:
    """Returns the id of the clock that counts a process's CPU time, as clock_getcpuclockid computes it."""
    return ~pid << 3 | 2


def cpu_times(pids: Iterable[int]) -> dict[int, int]:
    times = {}
    for pid in pids:
        with suppress(OSError):
            times[pid] = time.clock_gettime_ns(cpu_clock(pid))
    return times


def _deleted_mappings(pid: int, thread: int) -> Iterator[DeletedMapping]:
    """Yields the name, identity and least size of each file that is mapped but in no folder."""
    maps = read(pid, f"task/{thread}/maps")
    for line in maps.splitlines() if b" (deleted)" in maps else ():
        if line.endswith(b" (deleted)"):
            span, _, offset, device, inode, name = line.removesuffix(b" (deleted)").split(maxsplit=5)
            start, end = (int(address, 16) for address in span.split(b"-"))
            identity = os.makedev(*(int(part, 16) for part in device.split(b":"))), int(inode)
            yield name, identity, int(offset, 16) + end - start


def _stat(pid: int, below: str = "") -> list[bytes]:
    return read(pid, f"{below}stat").rpartition(b")")[2].split()


def _has_started_since(stat: list[bytes], instant: float) -> bool:
    since = int((time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic() + instant) * _TICKS_PER_SECOND)
    return bool(stat) and int(stat[_START_TIME_FIELD]) >= since


def send(pids: set[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def kill_all() -> None:
    """Kills every process below this one, and returns when none is left.

    Nothing can fork meanwhile, because forking needs the warden's answer.
    """
    with suppress(ChildProcessError):
        while True:
            send(set(descendants()), signal.SIGKILL)
            time.sleep(0.001)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
