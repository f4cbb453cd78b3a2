"""Stops the saving or loading of a variable that takes more memory or time than it may."""

import mmap
import time

_MB = 2**20
_SMALL_BYTES = 2 * _MB
SMALL_SECONDS = 0.02
_ALWAYS_AFFORDABLE = 8 * _MB
_SAVING_SHARE, _LOADING_SHARE = 0.95, 0.99


class NotSmallError(BaseException):
    """The variable has to wait for a save of all variables. Not an Exception, which a `__reduce__` might catch."""


class SavingBudget:
    """What saving has cost since `begin`."""

    def __init__(self, memory_mb: int, *, only_small: bool) -> None:
        self._limit = memory_mb * _MB
        self._only_small = only_small
        self.begin()

    def begin(self) -> None:
        """Starts counting for another variable."""
        self._started = time.thread_time()
        self._bytes = self._measured_at = 0
        self._first_memory: int | None = None

    @property
    def seconds(self) -> float:
        return time.thread_time() - self._started

    def expect(self, size: int) -> None:
        """Gives up early on a variable that is going to take that many bytes."""
        if self._only_small and (self._bytes + size > _SMALL_BYTES or self.seconds > SMALL_SECONDS):
            raise NotSmallError

    def spend(self, size: int) -> None:
        """Raises NotSmallError or MemoryError."""
        self.expect(size)
        self._bytes += size
        if self._bytes - self._measured_at >= _MB:
            self._measured_at, memory = self._bytes, used_memory()
            self._first_memory = min(self._first_memory or memory, memory)
            if memory > max(_SAVING_SHARE * self._limit, self._first_memory + _ALWAYS_AFFORDABLE):
                raise MemoryError


def require_room(size: int, memory_mb: int) -> None:
    """Raises MemoryError if loading that many more bytes would leave the kernel over its limit."""
    if used_memory() + size > _LOADING_SHARE * memory_mb * _MB:
        raise MemoryError


def used_memory() -> int:
    """This process's bytes as the quota counts them, or 0 on a system that has no quota."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            _, resident, of_files, *_ = file.read(200).split()
    except OSError:
        return 0
    return (int(resident) - int(of_files)) * mmap.PAGESIZE
