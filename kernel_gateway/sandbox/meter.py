"""Keeps a process tree within its memory and disk quota, looking more often the closer it gets."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from kernel_gateway.sandbox import disk, memory, processes
from kernel_gateway.sandbox.cgroup import Cgroup
from kernel_gateway.sandbox.cpu_alarm import CpuAlarm
from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.wire.launch import Limit, Quota, headroom_bytes

MB = 2**20
_FASTEST_GROWTH = 4000 * MB  # bytes a second
_BURST_GROWTH = 10 * _FASTEST_GROWTH  # as with huge pages
_SLIGHT_SECONDS, _STALE_SECONDS = 0.05, 30  # a check is put off for at most that much CPU time, and that long
_SLIGHT_BYTES = 4 * MB
_FORK_SECONDS = 1  # that a process may take to appear, once the warden has allowed it
_MIN_PAUSE, _MAX_PAUSE = 0.01, 0.5
_PAUSE_PER_WORK = 3
_SWEEP_SLICE = 0.02
_DISK_GRACE = 8 * MB
_RELEASE_SECONDS = 3  # that an allocator may take to give back what a save has freed
_NEAR_LIMIT = 0.8
_YIELD_SECONDS = 1  # that a save has to free its copies, when the kernel's other processes leave no room for them
_EXIT_SECONDS = 5  # that a killed kernel may take to end


class Meter:
    """Measures a process tree's memory and disk use, and stops its writes or kills processes when it is over quota."""

    def __init__(
        self, kernel: int, folders: Folders, cgroup: Cgroup | None, quota: Quota, on_limit: Callable[[Limit], None]
    ) -> None:
        self._kernel = kernel
        self._folders = folders
        self._cgroup = cgroup
        self._linux_killed_at = -math.inf
        self._max_memory, self._max_disk = quota.memory_mb * MB, quota.disk_mb * MB
        self._headroom = headroom_bytes(quota.memory_mb)
        self._usual_pause = _pause(min(self._max_memory, self._max_disk), 0)
        self._on_limit = on_limit
        self.killed_for: Limit | None = None
        self.memory = self._resident = 0
        self._tree = processes.Snapshot()  # made again for each round of checks
        self.checked_at = self._called_at = -math.inf
        self._memory_due = self._disk_due = self._headroom_until = 0.0
        self._saving_since = 0.0
        self._yield_until: float | None = None
        self._sweep: Iterator[int] | None = None
        self._swept = 0
        self._sweep_seconds = 0.0
        self._stopped_at: int | None = None  # the disk use at which writes were stopped
        self._cpu_times: dict[int, int] = {}  # as the last sweep began
        self._is_current = False  # whether the memory of them all was counted since
        self._alarm: CpuAlarm | None = None
        self._awaits_alarm = False
        with suppress(OSError):  # without one, it looks at the kernel's clock twice a second
            self._alarm = CpuAlarm(kernel)
        # The workspace may be full already. The kernel cannot start a thread, and so a cell, until this is done.
        self.check_now()
        while self._sweep is not None:
            self._check_disk()

    def seconds_until_due(self) -> float:
        return max(0.0, min(self._memory_due, self._disk_due) - time.monotonic())

    def check_if_due(self) -> None:
        """Measures what is due. Call it after each SIGCHLD too, since the alarm sends that."""
        now = time.monotonic()
        if self._awaits_alarm:
            self._awaits_alarm, self._memory_due, self._disk_due = False, now, now
        if self.seconds_until_due() or self._put_off(now):
            return
        self._tree = processes.Snapshot()
        if self._disk_due <= now:
            self._check_disk()
        if self._memory_due <= now:
            self._check_memory()

    def note_call(self) -> None:
        """Notes a call that the warden answered. It may have started a process, whose CPU time is not yet followed."""
        self._called_at = time.monotonic()
        if self._awaits_alarm:
            self._awaits_alarm = False
            self._memory_due = self._disk_due = self._called_at + self._usual_pause

    def check_now(self) -> None:
        self._awaits_alarm, self._tree = False, processes.Snapshot()
        self._check_disk()
        self._check_memory()

    def check_unless_slight(self) -> None:
        """Measures now, unless the kernel has used little CPU time and its memory has hardly changed."""
        if abs(memory.resident(self._kernel) - self._resident) > _SLIGHT_BYTES or not self._put_off(time.monotonic()):
            self.check_now()

    def allow_headroom(self, since: float | None) -> None:
        """Lets the tree pass its memory limit by a margin for a save or load that began then, or with None stops that.

        The margin ends at once for a tree that is within its limit. For any other it ends as soon as the tree is, or
        after a few seconds.
        """
        if since is not None:
            self._headroom_until, self._saving_since = math.inf, since
            if self._cgroup:
                self._cgroup.raise_for_saving()
        elif self.memory > _NEAR_LIMIT * self._max_memory or time.monotonic() >= self._memory_due:
            self._headroom_until = time.monotonic() + _RELEASE_SECONDS
            self._tree = processes.Snapshot()
            self._check_memory()
        else:
            self._headroom_until = 0
            self._check_cgroup()

    def cause_of_exit(self, code: int) -> Limit | None:
        """Returns the limit that the kernel was killed for, by this meter or by Linux, given its exit code."""
        self._check_cgroup()
        is_by_linux = code == -signal.SIGKILL and time.monotonic() < self._linux_killed_at + _EXIT_SECONDS
        return self.killed_for or ("memory_mb" if is_by_linux else None)

    def _put_off(self, now: float) -> bool:
        """Puts off a check if the tree has used too little CPU time, since a whole one began, to be near a limit now.

        Filling memory or a file takes CPU time, and measuring takes more of it than a short cell does. A kernel with no
        other process is left alone until the alarm says that it has used more.
        """
        if not self._is_current or self._sweep is not None or self.memory > self._max_memory:
            return False
        times = processes.cpu_times(self._cpu_times)
        room = min(self._max_memory - self.memory, self._max_disk - self._swept)
        slight = sum(self._cpu_times.values()) + int(1e9 * min(room / _BURST_GROWTH, _SLIGHT_SECONDS))
        are_all_known = times.keys() == self._cpu_times.keys() and self._called_at + _FORK_SECONDS < self.checked_at
        stale_at = (now if times == self._cpu_times else self.checked_at) + _STALE_SECONDS
        if not are_all_known or now >= stale_at or (times != self._cpu_times and sum(times.values()) >= slight):
            return False
        if self._alarm and times.keys() == {self._kernel} and sum(times.values()) < slight:
            with suppress(OSError):
                self._alarm.set(slight)
                self._awaits_alarm = True
        self._memory_due = self._disk_due = stale_at if self._awaits_alarm else now + self._usual_pause
        return True

    def _check_cgroup(self) -> None:
        if self._cgroup is None:
            return
        for limit in self._cgroup.limits_hit():
            self._on_limit(limit)
            if limit == "memory_mb":
                self._linux_killed_at = time.monotonic()
        if time.monotonic() >= self._headroom_until:
            self._cgroup.lower_if_possible()

    def _check_memory(self) -> None:
        started = time.monotonic()
        used = memory.usage(self._kernel, self._max_memory, self._tree)
        self._resident = memory.resident(self._kernel)
        if self._headroom_until < math.inf and sum(used.values()) <= self._max_memory:
            self._headroom_until = 0
        most = self._max_memory + (self._headroom if started < self._headroom_until else 0)
        self._is_current = used.keys() == self._cpu_times.keys()
        if sum(used.values()) <= most:
            self._yield_until = None
        elif started < self._headroom_until:
            most = self._spare_kernel(used, most)
        while sum(used.values()) > most:
            largest = max(used, key=used.__getitem__)
            self._kill(largest, "memory_mb")
            del used[largest]
        self._check_cgroup()
        now, self.memory = time.monotonic(), sum(used.values())
        self._memory_due = now + _pause(self._max_memory - self.memory, now - started)

    def _spare_kernel(self, used: dict[int, int], most: int) -> int:
        """Frees memory during a save in the ways that cost least, and returns how much the tree may use for now.

        It kills the processes that the save started. Then it asks the kernel to give up what it is copying, and then
        it kills the kernel's other processes. The ones that it kills are taken out of `used`.
        """
        if saving := processes.started_since(self._saving_since) & used.keys() - {self._kernel}:
            processes.send(saving, signal.SIGKILL)
            for pid in saving:
                del used[pid]
        total, own, now = sum(used.values()), used.get(self._kernel, 0), time.monotonic()
        if total <= most or own > most:
            return most
        self._yield_until = self._yield_until or now + _YIELD_SECONDS
        if now < self._yield_until and total - own <= self._max_memory:
            processes.send({self._kernel}, signal.SIGURG)
            return total
        for pid in sorted(used.keys() - {self._kernel}, key=used.__getitem__, reverse=True):
            if sum(used.values()) > most:
                self._kill(pid, "memory_mb")
                del used[pid]
        return most

    def _check_disk(self) -> None:
        started = time.monotonic()
        if self._sweep is None:
            self._cpu_times, self._is_current = processes.cpu_times(self._tree.threads), False
            self.checked_at = started
            self._sweep, self._swept, self._sweep_seconds = disk.sizes(self._folders, lambda: self._tree), 0, 0.0
        for size in self._sweep:
            self._swept += size
            if time.monotonic() - started > _SWEEP_SLICE:
                self._sweep_seconds += _SWEEP_SLICE
                self._disk_due = started
                return
        self._sweep = None
        self._enforce_disk(self._swept)
        now = time.monotonic()
        self._disk_due = now + _pause(self._max_disk - self._swept, self._sweep_seconds + now - started)

    def _enforce_disk(self, used: int) -> None:
        if used < self._max_disk:
            if self._stopped_at is not None:
                self._stopped_at = None
                disk.set_largest_file(self._max_disk)
            return
        disk.set_largest_file(0)
        if self._stopped_at is None:
            self._on_limit("disk_mb")
            # Measured again, because writing went on until just now.
            self._stopped_at = 0
        elif not self._stopped_at and used < disk.UNMEASURABLE:
            self._stopped_at = used
        elif used > self._stopped_at + _DISK_GRACE:  # empty files and folders can still be made
            self._kill(self._kernel, "disk_mb")

    def _kill(self, pid: int, limit: Limit) -> None:
        if pid == self._kernel:
            self.killed_for = limit
        else:
            self._on_limit(limit)
        processes.send({pid}, signal.SIGKILL)


def _pause(room: int, work_seconds: float) -> float:
    return max(min(room / _FASTEST_GROWTH, _MAX_PAUSE), _MIN_PAUSE, work_seconds * _PAUSE_PER_WORK)
