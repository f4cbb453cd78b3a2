"""Shows the memory limit as the size of the machine, for libraries such as DuckDB that take a share of that."""

import ctypes
import os
import struct
from contextlib import suppress

from kernel_gateway.sandbox import libc
from kernel_gateway.sandbox.paused_syscall import Handler, PausedSyscall

_SYSINFO = struct.Struct("l3L6LH2LI0L")  # up time, loads, six sizes of memory, processes, two more sizes, their unit
# A library counts only its own buffers, but the limit also counts the interpreter and the library's threads.
_RESERVED_BYTES, _MOST_RESERVED_SHARE = 192 * 2**20, 0.4


class Capacity:
    """Answers `sysinfo`, and keeps up to date the file that stands in for /proc/meminfo."""

    def __init__(self, meminfo: str, limit: int) -> None:
        self._limit = limit
        self._total = self._free = limit - int(min(_RESERVED_BYTES, _MOST_RESERVED_SHARE * limit))
        self._meminfo = os.open(meminfo, os.O_WRONLY | os.O_CREAT, 0o444)
        self.note_use(0)

    def handlers(self) -> dict[str, Handler]:
        return {"sysinfo": self._sysinfo}

    def note_use(self, used: int) -> None:
        self._free = max(0, min(self._total, self._limit - used))
        sizes = {"MemTotal": self._total, "MemFree": self._free, "MemAvailable": self._free}
        sizes |= dict.fromkeys(("Buffers", "Cached", "Active", "Inactive", "SwapTotal", "SwapFree", "Shmem"), 0)
        text = "".join(f"{name}: {size // 1024:16} kB\n" for name, size in sizes.items())
        with suppress(OSError):  # the disk is full
            os.pwrite(self._meminfo, text.encode(), 0)

    def _sysinfo(self, request: PausedSyscall) -> int:
        real = ctypes.create_string_buffer(2 * _SYSINFO.size)
        libc.syscall("sysinfo", real)
        uptime_and_loads = _SYSINFO.unpack_from(real)[:4]
        request.write(0, _SYSINFO.pack(*uptime_and_loads, self._total, self._free, 0, 0, 0, 0, 1, 0, 0, 1))
        return 0
