"""The processes below the warden. It adopts orphans, so none can leave this tree."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_START_TIME_FIELD = 19


def descendants() -> dict[int, list[int]]:
    """Each process id, with the ids of its threads."""
    found: dict[int, list[int]] = {}
    waiting = [os.getpid()]
    while waiting:
        pid = waiting.pop()
        with suppress(FileNotFoundError, ProcessLookupError):
            found[pid] = [int(thread) for thread in os.listdir(f"/proc/{pid}/task")]
        for thread in found.get(pid, ()):
            waiting += map(int, read(pid, f"task/{thread}/children").split())
    del found[os.getpid()]
    return found


def read(pid: int, name: str) -> bytes:
    """A file of /proc/PID; empty if the process is gone or hides it."""
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def started_within(seconds: float) -> set[int]:
    since = int((time.clock_gettime(time.CLOCK_BOOTTIME) - seconds) * _TICKS_PER_SECOND)
    fields = {pid: read(pid, "stat").rpartition(b")")[2].split() for pid in descendants()}
    return {pid for pid, stat in fields.items() if stat and int(stat[_START_TIME_FIELD]) >= since}


def send(pids: set[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def kill_all() -> None:
    """Return when none is left. Nothing can fork meanwhile, because forking needs the warden's answer."""
    with suppress(ChildProcessError):
        while True:
            send(set(descendants()), signal.SIGKILL)
            time.sleep(0.001)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
