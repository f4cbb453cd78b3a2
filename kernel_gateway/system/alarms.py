"""Stops the main thread's code after a time."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def alarm(seconds: float, error: type[BaseException]) -> Iterator[None]:
    """Raises `error` in the block after that long. An alarm that was already set is put off until the block ends."""
    is_armed = True

    def stop(*_: object) -> None:
        if is_armed:
            raise error

    if sys.platform == "win32":  # it has no timer signal, so a thread raises one that nothing else sends to a kernel
        handler = signal.signal(signal.SIGBREAK, stop)
        timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGBREAK])
        try:
            try:
                timer.start()
                yield
            finally:
                is_armed = False
        finally:
            timer.cancel()
            timer.join()
            signal.signal(signal.SIGBREAK, handler or signal.SIG_DFL)
    else:
        earlier = signal.setitimer(signal.ITIMER_REAL, 0)
        handler = signal.signal(signal.SIGALRM, stop)
        try:
            try:
                signal.setitimer(signal.ITIMER_REAL, seconds)
                yield
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        finally:
            signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, *earlier)
