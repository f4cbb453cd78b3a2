"""One kernel's weight with Linux's scheduler, which is lowered while its caller has many threads running."""

import math
import os
import random
import time
from collections import Counter
from contextlib import suppress

from kernel_gateway.sandbox import processes
from kernel_gateway.sandbox.cgroup import Cgroup

_SAMPLE_SECONDS = 0.5
_RETRY_SECONDS = 0.1, 0.3  # Linux lets ordinary users change one autogroup in 0.1 s, on the whole machine
_WEIGHT_PER_NICE, _MAX_NICE = 1.25, 19


class CpuWeight:
    """Counts a process tree's running threads, and gives each its part of the weight that one thread usually has.

    It uses the kernel's cgroup if that has a weight. Otherwise it sets both nice values and autogroups, since Linux
    heeds autogroups only outside a cgroup that has a weight, and then compares nice values only within an autogroup.
    """

    def __init__(self, cgroup: Cgroup | None) -> None:
        self._cgroup = cgroup if cgroup and cgroup.has_cpu_weight else None
        self._usual_nice = os.getpriority(os.PRIO_PROCESS, 0)
        self._among = 1
        self._is_lowered = False
        self._running = self._busy = 0
        self._sampled_at = -math.inf
        self._sample_due = self._weigh_due = math.inf  # nothing is done until a second caller has a kernel

    def share(self, among: int) -> None:
        """Makes each running thread one of that many that share a weight."""
        self._among, self._weigh_due = among, 0
        self._sample_due = min(self._sample_due, time.monotonic() + _SAMPLE_SECONDS)

    def seconds_until_due(self) -> float:
        """Returns how long the warden may sleep. An idle tree is sampled only when the meter wakes the warden."""
        return max(0.0, min(self._weigh_due, self._sample_due if self._running else math.inf) - time.monotonic())

    def check_if_due(self, active_at: float) -> int | None:
        """Returns how many threads keep running, if that has changed. `active_at` is when the meter last saw work."""
        now, before = time.monotonic(), self._busy
        if now >= self._sample_due and (self._running or active_at > self._sampled_at):
            self._sampled_at, self._sample_due = now, now + _SAMPLE_SECONDS
            self._sample()
        if now >= self._weigh_due:
            self._weigh_due = math.inf
            if self._among > 1 or self._is_lowered:
                self._weigh()
        return None if self._busy == before else self._busy

    def _sample(self) -> None:
        running = sum(processes.running_threads(*each) for each in processes.descendants().items())
        self._busy, self._running = min(running, self._running), running  # a short cell is seldom seen twice
        self._weigh_due = 0  # it may have new processes, or have reset its own nice value

    def _weigh(self) -> None:
        self._is_lowered = self._among > 1
        if self._cgroup:
            self._cgroup.set_cpu_weight(max(1, self._busy) / self._among)
            return
        running, members = Counter[int](), {}
        nice = min(_MAX_NICE, self._usual_nice + _nice(1 / self._among))
        for pid, threads in processes.descendants().items():
            for thread in threads:
                with suppress(OSError):  # going back needs RLIMIT_NICE or a capability
                    os.setpriority(os.PRIO_PROCESS, thread, nice)
            with suppress(OSError):
                members[session := os.getsid(pid)] = pid  # each session is an autogroup
                running[session] += processes.running_threads(pid, threads)
        for session, pid in members.items():
            if not _set_autogroup(pid, _nice(max(1, running[session]) / self._among)):
                self._is_lowered, self._weigh_due = True, time.monotonic() + random.uniform(*_RETRY_SECONDS)


def _nice(weight: float) -> int:
    return max(0, min(_MAX_NICE, round(-math.log(weight, _WEIGHT_PER_NICE))))


def _set_autogroup(pid: int, nice: int) -> bool:
    """Sets the nice value of a process's autogroup, if it has one. Returns False if Linux says to try again."""
    if processes.read(pid, "autogroup").split()[-1:] in ([], [b"%d" % nice]):
        return True
    try:
        with open(f"/proc/{pid}/autogroup", "wb", buffering=0) as file:
            os.write(file.fileno(), b"%d" % nice)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
