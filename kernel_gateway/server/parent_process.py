"""Lets a gateway on stdio finish saving, although its client kills it a moment after asking it to stop.

The process that the client started is only the gateway's parent. It passes on a request to stop, and ends as the
gateway does. If the parent process is killed, so is the gateway, unless that has begun to stop.
"""

import os
import signal
import stat
import threading
from contextlib import suppress
from typing import NoReturn

from kernel_gateway.signals import stop_signals
from kernel_gateway.wire.stopping import STOP_SECONDS

_stopping = threading.Lock()  # taken once, for good


def is_on_pipes() -> bool:
    """Tells whether a client program, and not a terminal, has both standard input and output."""
    modes = (os.fstat(descriptor).st_mode for descriptor in (0, 1))
    return os.name == "posix" and all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes)


def fork_gateway() -> None:
    """Forks, and returns only in the child. Call it before any thread has started."""
    reader, writer = os.pipe()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals())
    if gateway := os.fork():
        os.close(reader)
        for number in stop_signals():
            signal.signal(number, lambda *_: _ask_to_stop(writer))
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _end_as(gateway)
    os.close(writer)
    os.setsid()  # some clients kill the whole process group
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    threading.Thread(target=_watch, args=(reader,), name="front", daemon=True).start()


def note_stopping() -> bool:
    """Lets the gateway outlive its parent process, by `STOP_SECONDS` at most. Returns False if it already could."""
    if not _stopping.acquire(blocking=False):
        return False
    deadline = threading.Timer(STOP_SECONDS, _die)
    deadline.daemon = True
    deadline.start()
    return True


def _watch(parent: int) -> None:
    while os.read(parent, 1):
        if note_stopping():
            os.kill(os.getpid(), signal.SIGTERM)
    if not _stopping.locked():
        _die()


def _die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def _ask_to_stop(gateway: int) -> None:
    with suppress(OSError):
        os.write(gateway, b"s")


def _end_as(gateway: int) -> NoReturn:
    os.closerange(0, 2)
    code = os.waitstatus_to_exitcode(os.waitpid(gateway, 0)[1])
    os._exit(code if code >= 0 else 128 - code)
