"""Runs work in a forked child, whose crash, hang or want of memory costs the kernel nothing."""

import contextvars
import os
import signal
import stat
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Pipe
from typing import Any, NoReturn

from kernel_gateway.kernel.interrupts import Interrupts
from kernel_gateway.system.files import descriptors

if sys.platform == "linux":
    import fcntl

CAN_FORK = sys.platform == "linux"  # elsewhere, system libraries crash in a forked child for reasons of their own

_TICK_SECONDS = 0.05
_STUCK_SECONDS = 4  # without using the processor, as when it waits for a thread that only the kernel has

Send = Callable[[Any], None]


class ChildEndedError(Exception):
    """The child died, or is stuck. `was_killed` says that it got SIGKILL, as it does at the memory limit."""

    def __init__(self, *, was_killed: bool = False) -> None:
        self.was_killed = was_killed


class ForkedChild:
    """One forked child at a time, and the messages that it sends to the kernel."""

    def __init__(self, interrupts: Interrupts) -> None:
        self._interrupts = interrupts
        self._pid = 0
        self._messages: Any = None

    def start(self, work: Callable[[Send], None]) -> None:
        """Forks a child that calls `work`, with a function to send messages by. Raises OSError."""
        context = contextvars.copy_context()

        def fork() -> None:
            self._pid = os.fork()
            if not self._pid:
                _work_and_exit(lambda: context.run(work, sending.send), keep=sending.fileno())

        with self._interrupts:
            self._messages, sending = Pipe()
            with sending:
                _call_in_polars_pool(fork)
                if not self._pid:
                    fork()

    def receive(self, seconds: float) -> Any:
        """Returns the child's next message. Raises ChildEndedError, or TimeoutError if none comes in that time."""
        started = active_at = time.monotonic()
        used = None
        with suppress(EOFError, ConnectionError, ChildProcessError):
            while not self._messages.poll(_TICK_SECONDS):
                if self._exit(wait=False) and not self._messages.poll():  # a process of its own holds the pipe open
                    raise EOFError
                if (now := time.monotonic()) > started + seconds:
                    raise TimeoutError
                if used != (used := _processor_time(self._pid)):
                    active_at = now
                elif now > active_at + _STUCK_SECONDS:
                    raise ChildEndedError
            with suppress(OSError):  # it died in the middle of a message
                return self._messages.recv()
        status = None
        with suppress(ChildProcessError):  # a cell has had Python ignore SIGCHLD
            status = self._exit(wait=True)
        raise ChildEndedError(was_killed=status is not None and status.si_status == signal.SIGKILL)

    def end(self) -> None:
        """Kills the child, if there is one, and the processes that it started."""
        if self._messages is None:
            return
        with self._interrupts:
            self._messages.close()
            pid, self._pid, self._messages = self._pid, 0, None
            if pid and sys.platform == "linux":
                for target in (pid, -pid):
                    with suppress(OSError):
                        os.kill(target, signal.SIGKILL)
                with suppress(OSError):
                    os.waitpid(pid, 0)

    def _exit(self, *, wait: bool) -> Any:
        """Returns how the child ended, or None if it has not. Its id stays taken until `end`."""
        assert sys.platform == "linux"
        return os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOWAIT | (0 if wait else os.WNOHANG))


def _processor_time(pid: int) -> int | None:
    assert sys.platform == "linux"
    with suppress(OSError):
        return time.clock_gettime_ns(~pid << 3 | 2)  # the id that clock_getcpuclockid computes
    return None


def _call_in_polars_pool(call: Callable[[], None]) -> None:
    """Makes a call on one of polars' own threads, if polars is in use and that works.

    polars hands work to its pool even to save a frame. In a child, that is done only if the pool's thread forked it.
    """

    def visit(column: Any) -> Any:
        call()
        return column

    if polars := sys.modules.get("polars"):
        with suppress(Exception):
            visited = polars.col("a").map_batches(visit, return_dtype=polars.Int64)
            polars.LazyFrame({"a": [0], "b": [0]}).select(visited, "b").collect(engine="in-memory")


def _work_and_exit(work: Callable[[], None], keep: int) -> NoReturn:
    assert sys.platform == "linux"
    try:
        os.setpgid(0, 0)
        _detach_descriptors(but=keep)
        if sys.modules.get("polars"):
            work()
        else:  # OpenMP keeps a pool for each thread. The main thread's is gone, and using it would wait for ever.
            (thread := threading.Thread(target=work)).start()
            thread.join()
    finally:
        os._exit(0)


def _detach_descriptors(but: int) -> None:
    """Keeps the child from writing to the kernel's files and sockets, and from moving their positions.

    A file that is open for reading can still be read, as an image that loads lazily needs.
    """
    assert sys.platform == "linux"
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in set(descriptors()) - {but, nothing}:
        with suppress(OSError):  # it is not open
            is_file = stat.S_ISREG(os.fstat(number).st_mode)
            if is_file and fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY:
                _reopen_for_reading(number)
            else:
                os.dup2(nothing, number)


def _reopen_for_reading(number: int) -> None:
    try:
        again = os.open(f"/proc/self/fd/{number}", os.O_RDONLY)
        os.lseek(again, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
    except OSError:  # reading must then fail, and not find the file empty
        again = os.open(os.devnull, os.O_WRONLY)
    os.dup2(again, number)
    os.close(again)
