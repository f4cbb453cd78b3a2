"""The process limit. RLIMIT_NPROC ignores root and counts a whole user, so the warden admits each fork itself."""

import errno
import signal
import struct
import time
from collections.abc import Callable
from contextlib import suppress

from kernel_gateway.sandbox import libc, processes
from kernel_gateway.sandbox.paused_syscall import Handler, PausedSyscall

_CLONE = libc.number("clone")
_CLONE_THREAD = 0x10000
_SA_RESTART = 0x10000000
_SIGACTION_START = struct.Struct("PL")

_THREADS_PER_PROCESS = 4
_MIN_THREADS = 256
_SPARE_THREADS = 2
_FORK_SECONDS = 0.02


def most_tasks(limit: int) -> int:
    """Returns the most threads that a `ForkGate` with that limit on processes admits, in all its processes."""
    return max(_MIN_THREADS, limit * _THREADS_PER_PROCESS) + _SPARE_THREADS


class ForkGate:
    """Admits each new process or thread, or refuses it if the tree is at its limit."""

    def __init__(self, limit: int, on_refusal: Callable[[], None]) -> None:
        self._max_processes = limit
        self._max_threads = most_tasks(limit) - _SPARE_THREADS
        self._on_refusal = on_refusal
        # Upper bounds: exits go unnoticed until a bound is reached and the tree is counted again.
        self._processes = self._threads = 1
        self._last_admitted = 0.0
        self._has_spare = False

    def allow_spare(self, is_allowed: bool) -> None:
        """Starts or stops admitting one process past the limit, with two threads, for a save to work in."""
        self._has_spare = is_allowed

    def handlers(self) -> dict[str, Handler]:
        return {"clone": self._admit, "fork": self._admit, "vfork": self._admit, "rt_sigaction": _restart_on_sigchld}

    def _admit(self, request: PausedSyscall) -> None:
        is_process = request.number != _CLONE or not request.args[0] & _CLONE_THREAD
        if self._is_full(is_process):
            # A fork that was just admitted may not show in /proc yet.
            time.sleep(max(0.0, self._last_admitted + _FORK_SECONDS - time.monotonic()))
            tree = processes.descendants()
            self._processes, self._threads = len(tree), sum(map(len, tree.values()))
        if self._is_full(is_process):
            self._on_refusal()
            raise OSError(errno.EAGAIN, "process limit")
        self._processes += is_process
        self._threads += 1
        self._last_admitted = time.monotonic()

    def _is_full(self, is_process: bool) -> bool:
        processes, threads = self._processes - self._has_spare, self._threads - _SPARE_THREADS * self._has_spare
        return threads >= self._max_threads or (is_process and processes >= self._max_processes)


def _restart_on_sigchld(request: PausedSyscall) -> None:
    """Adds SA_RESTART to a SIGCHLD handler that is being installed.

    A signal makes a call that waits for the warden fail with EINTR. No program expects that of fork, and a shell
    would meet it whenever one command of a pipeline ended while it started the next.
    """
    if request.args[1]:
        with suppress(OSError, struct.error):
            handler, flags = _SIGACTION_START.unpack(request.read(1, _SIGACTION_START.size))
            if handler not in (signal.SIG_DFL, signal.SIG_IGN):
                request.write(1, _SIGACTION_START.pack(handler, flags | _SA_RESTART))
