"""Lets SIGINT stop a cell's code, but never in the middle of a message."""

import ctypes
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Interrupts:
    """Turns SIGINT into KeyboardInterrupt while it is `armed`. As a context manager, it holds an interrupt back."""

    def __init__(self) -> None:
        self.happened = False
        self._armed = False
        self._held = 0
        self._pending = False

    @contextmanager
    def armed(self) -> Iterator[None]:
        # Installed each time, since an earlier cell may have replaced the handler.
        signal.signal(signal.SIGINT, self._handle)
        self.happened = self._pending = False
        self._armed = True
        try:
            yield
        finally:
            self._armed = False

    def __enter__(self) -> None:
        """Holds an interrupt back until the block ends."""
        if threading.current_thread() is threading.main_thread():
            self._held += 1

    def __exit__(self, *_: object) -> None:
        if threading.current_thread() is threading.main_thread():
            self._held -= 1
            if self._pending and not self._held:
                self._pending = False
                raise KeyboardInterrupt

    def _handle(self, *_: object) -> None:
        if self._armed:
            self.happened = True
            if not self._held:
                raise KeyboardInterrupt
            self._pending = True


def stop_threads(threads: Iterable[threading.Thread]) -> None:
    """Makes each thread raise SystemExit as soon as it next runs Python code."""
    frames = sys._current_frames()
    for ident in {thread.ident for thread in threads} & frames.keys():
        # An executor's idle worker would only die of its next job, which would then never finish.
        if ident is not None and frames[ident].f_globals.get("__name__") != "concurrent.futures.thread":
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(SystemExit))
