"""The gateway's end of the pipe behind a kernel's stdout and stderr."""

import array
import codecs
import fcntl
import os
import termios
from contextlib import suppress

from kernel_gateway.wire.cells import STDERR_END, STDERR_START


class OutputReader:
    def __init__(self, descriptor: int) -> None:
        """`descriptor` does not block."""
        self.descriptor = descriptor
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def take(self, *, only_if_stuck: bool = False) -> str:
        """All that is in the pipe now."""
        waiting = array.array("i", [0])
        fcntl.ioctl(self.descriptor, termios.FIONREAD, waiting)
        if only_if_stuck and waiting[0] < fcntl.fcntl(self.descriptor, fcntl.F_GETPIPE_SZ) // 2:
            return ""
        with suppress(BlockingIOError):
            data = os.read(self.descriptor, waiting[0])
            return self._decoder.decode(data.translate(None, STDERR_START + STDERR_END))
        return ""
