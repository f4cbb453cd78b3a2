"""Lets a gateway on stdio finish saving, although its client kills it a moment after asking it to stop.

The process that the client started is only the gateway's parent. It passes on a request to stop, and ends as the
gateway does. If the parent process is killed, so is the gateway, unless that has begun to stop. Windows has none.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from kernel_gateway.system.signals import stop_signals

_STARTS_AFRESH = sys.platform == "darwin"  # its libraries, such as those for TLS and proxies, may crash after a fork
_PIPE_VARIABLE = "KERNEL_GATEWAY_PARENT_PIPE"

_stopping = threading.Lock()  # taken once, for good
_has_begun_to_stop = threading.Event()


def note_stopping() -> bool:
    """Lets the gateway outlive its parent process for a while. Returns False if it already could."""
    if not _stopping.acquire(blocking=False):
        return False
    _has_begun_to_stop.set()
    return True


if sys.platform == "win32":

    def fork_gateway(stop_seconds: float) -> None:
        """Does nothing, since a client on Windows ends a server with all of its processes."""

else:

    def fork_gateway(stop_seconds: float) -> None:
        """Forks, and returns only in the child, which gets that long to stop. Call it before any thread has started."""
        given = os.environ.pop(_PIPE_VARIABLE, None)
        parent = _fork() if given is None else int(given)
        if _STARTS_AFRESH and given is None:
            os.set_inheritable(parent, True)
            os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_PIPE_VARIABLE: str(parent)})
        os.set_inheritable(parent, False)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, stop_signals())
        threading.Thread(target=_watch, args=(parent,), name="front", daemon=True).start()
        threading.Thread(target=_limit_stopping, args=(stop_seconds,), name="deadline", daemon=True).start()

    def _fork() -> int:
        """Returns, in the child and with the stop signals blocked, the pipe from its parent."""
        reader, writer = os.pipe()
        signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals())
        if gateway := os.fork():
            os.close(reader)
            for number in stop_signals():
                signal.signal(number, lambda *_: _ask_to_stop(writer))
            signal.pthread_sigmask(signal.SIG_UNBLOCK, stop_signals())
            _end_as(gateway)
        os.close(writer)
        os.setsid()  # some clients kill the whole process group
        return reader

    def _watch(parent: int) -> None:
        while os.read(parent, 1):
            if note_stopping():
                os.kill(os.getpid(), signal.SIGTERM)
        if not _stopping.locked():
            _die()

    def _limit_stopping(seconds: float) -> None:
        _has_begun_to_stop.wait()
        time.sleep(seconds)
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
