"""Handlers that let signals and scheduling changes reach only the session's own processes.

Landlock covers signals from ABI 6.
"""

import errno
import os
from contextlib import suppress

from kernel_gateway.sandbox import processes, syscalls
from kernel_gateway.sandbox.paused_syscall import Handler, PausedSyscall


def handlers() -> dict[str, Handler]:
    return dict.fromkeys(syscalls.ON_PROCESS, _check_target)


def _check_target(request: PausedSyscall) -> None:
    # The kernel leads its own session, so a process group that holds one of its processes holds no stranger.
    target = request.integer(0)
    if target == 0:
        return
    for pid, threads in processes.descendants().items():
        with suppress(ProcessLookupError):
            if target in threads or (target < -1 and os.getpgid(pid) == -target):
                return
    raise OSError(errno.ESRCH, "no such process in this session")
