"""A kernel's cgroup: the limits on memory and tasks that Linux itself enforces, and its weight for the CPU.

The limits lie above the warden's own, since the warden chooses better what to kill. They stop what it is too late
for, or cannot see.
"""

import ctypes
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from kernel_gateway.sandbox import forks, libc
from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.wire.launch import Limit, Quota, headroom_bytes

_MB = 2**20
_NAME = re.compile(r"kernel-(\d+)-\w+")  # with the id of the fork server
_USUAL_WEIGHT = 100
_TMPFS = 0x01021994
_STATFS_BYTES = 256


class Cgroup:
    """The cgroup of one kernel and all that it starts. Its warden stays outside."""

    def __init__(self, parent: Path, server: int, folders: Folders, quota: Quota) -> None:
        self._folder = parent / f"kernel-{server}-{os.path.basename(folders.scratch)}"
        # One margin is for a save. The other is for what only Linux counts, such as its buffers and cached files.
        memory = quota.memory_mb * _MB + 2 * headroom_bytes(quota.memory_mb)
        files = quota.disk_mb * _MB if any(map(_is_in_memory, folders.all)) else 0
        self._usual, self._while_saving = memory + files, 2 * memory + files
        self._is_raised = False
        self._counts: dict[Limit, int] = {"memory_mb": 0, "processes": 0}
        self._folder.mkdir()
        self._write("memory.max", self._usual)
        with suppress(FileNotFoundError):  # Linux does not count swap here
            self._write("memory.swap.max", memory)
        self._write("pids.max", forks.most_tasks(quota.processes))

    def join(self) -> None:
        """Moves the calling process in."""
        self._write("cgroup.procs", 0)

    @property
    def has_cpu_weight(self) -> bool:
        return (self._folder / "cpu.weight").exists()

    def set_cpu_weight(self, part: float) -> None:
        """Gives it that part of a cgroup's usual weight."""
        with suppress(OSError):
            self._write("cpu.weight", max(1, round(_USUAL_WEIGHT * min(1, part))))

    def raise_for_saving(self) -> None:
        """Makes room for a whole copy of the kernel, so that Linux does not pick what to kill during a save."""
        self._write("memory.max", self._while_saving)
        self._is_raised = True

    def lower_if_possible(self) -> None:
        """Brings back the usual limit, unless Linux would have to kill for that."""
        if not self._is_raised:
            return
        if self._used() > self._usual:
            self._write("memory.high", self._usual)  # which drops cached files, and never kills
            self._write("memory.high", "max")
        if self._used() <= self._usual:
            self._write("memory.max", self._usual)
            self._is_raised = False

    def limits_hit(self) -> list[Limit]:
        """Returns the limits for which Linux has killed a process or refused a fork since the last call."""
        memory, tasks = self._events("memory"), self._events("pids")
        # A kill counts there too when the whole machine has run out.
        counts: dict[Limit, int] = {"memory_mb": min(memory["oom_kill"], memory["oom"]), "processes": tasks["max"]}
        before, self._counts = self._counts, counts
        return [limit for limit, count in counts.items() if count > before[limit]]

    def erase(self) -> None:
        with suppress(OSError):
            self._folder.rmdir()

    def _used(self) -> int:
        return int((self._folder / "memory.current").read_text())

    def _events(self, controller: str) -> dict[str, int]:
        lines = (self._folder / f"{controller}.events").read_text().splitlines()
        return {name: int(count) for name, count in map(str.split, lines)}

    def _write(self, name: str, value: int | str) -> None:
        with open(self._folder / name, "r+b", buffering=0) as file:
            file.write(str(value).encode())


def erase_abandoned(parent: Path) -> None:
    """Erases the empty cgroups that killed wardens have left, if their fork server has ended too."""
    for folder in parent.iterdir():
        if (name := _NAME.fullmatch(folder.name)) and not os.path.exists(f"/proc/{name[1]}"):
            with suppress(OSError):
                folder.rmdir()


def _is_in_memory(folder: str) -> bool:
    facts = ctypes.create_string_buffer(_STATFS_BYTES)
    libc.syscall("statfs", folder, facts)
    return int.from_bytes(facts.raw[:8], sys.byteorder) == _TMPFS
