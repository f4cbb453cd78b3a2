"""An alarm that wakes the warden when another process has used some CPU time."""

import ctypes
import signal
import struct

from kernel_gateway.sandbox import libc, processes

_EVENT = struct.pack("qii48x", 0, signal.SIGCHLD, 0)  # a `struct sigevent` for a signal that already wakes the warden
_TIMER_ABSTIME = 1


class CpuAlarm:
    """A POSIX timer on a process's CPU clock. Making one raises OSError if the user has too many."""

    def __init__(self, pid: int) -> None:
        libc.syscall("timer_create", processes.cpu_clock(pid), _EVENT, ctypes.byref(timer := ctypes.c_int()))
        self._timer = timer.value

    def set(self, nanoseconds: int) -> None:
        """Has SIGCHLD sent once, when the clock reads that. Raises OSError if the process is gone."""
        when = struct.pack("4l", 0, 0, *divmod(nanoseconds, 10**9))
        libc.syscall("timer_settime", self._timer, _TIMER_ABSTIME, when, 0)
