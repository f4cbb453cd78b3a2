"""One pipe behind stdout and stderr, so that Python, C code and child processes are heard in their true order."""

import codecs
import ctypes
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kernel_gateway.system import pipes
from kernel_gateway.wire.cells import STDERR_END, STDERR_START

_MARKS = re.compile(b"(%s|%s)" % (STDERR_START, STDERR_END))
_LINE_BUFFERED = 1

_libc = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


class _Stderr(io.RawIOBase):
    """A stderr that marks its text in the shared pipe.

    What is written to descriptor 2 directly has no mark, and passes for stdout.
    """

    name = "<stderr>"

    def __init__(self, descriptor: int, stdout: io.TextIOWrapper) -> None:
        self._descriptor = descriptor
        self._stdout = stdout

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        with suppress(ValueError):
            self._stdout.flush()
        rest = memoryview(STDERR_START + bytes(data) + STDERR_END)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]
        return len(data)


class OutputPipe:
    """Points stdout and stderr at one pipe, and reads their text back from it."""

    def __init__(self, reader: int, writer: int) -> None:
        self._reader, self._writer = reader, writer
        self._name = "stdout"
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        os.dup2(writer, 1)
        os.dup2(writer, 2)
        pipes.stop_blocking(reader)
        if sys.platform != "win32":
            os.register_at_fork(before=self.flush)
        if sys.platform == "linux":
            _libc.setvbuf(ctypes.c_void_p.in_dll(_libc, "stdout"), None, _LINE_BUFFERED, ctypes.c_size_t(0))
        self._open_streams()

    def restore(self, *, after_failure: bool) -> None:
        """Undoes a cell's closing of the streams, or a redirection that it died in, which would silence later cells."""
        os.dup2(self._writer, 1)
        os.dup2(self._writer, 2)
        if not (_is_open(sys.__stdout__) and _is_open(sys.__stderr__)):
            self._open_streams()
        elif after_failure or not (_is_open(sys.stdout) and _is_open(sys.stderr)):
            sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__

    def forget(self) -> None:
        """Drops half a character, or an unclosed mark, that an earlier cell left."""
        self._decoder.reset()
        self._name = "stdout"

    def flush(self) -> None:
        streams: tuple[Any, ...] = sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__
        for stream in streams:
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()
        _libc.fflush(None)

    def wait(self) -> None:
        pipes.wait_for_data(self._reader)

    def take(self) -> Iterator[tuple[str, str]]:
        """Yields all that is in the pipe now, as stream names with their text."""
        # Neighbouring writes to stderr join into one message.
        for part in _MARKS.split(pipes.read_waiting(self._reader).replace(STDERR_END + STDERR_START, b"")):
            if part in (STDERR_START, STDERR_END):
                self._name = "stderr" if part == STDERR_START else "stdout"
            elif part and (text := self._decoder.decode(part)):
                yield self._name, text

    def _open_streams(self) -> None:
        stdout = _text_stream(io.FileIO(1, "w", closefd=False))
        stderr = _text_stream(_Stderr(self._writer, stdout))
        vars(sys).update(stdout=stdout, __stdout__=stdout, stderr=stderr, __stderr__=stderr)


def _is_open(stream: Any) -> bool:
    try:
        return stream is not None and not getattr(stream, "closed", False)
    except ValueError:  # detached
        return False


def _text_stream(raw: io.RawIOBase) -> io.TextIOWrapper:
    buffered: Any = io.BufferedWriter(raw)
    return io.TextIOWrapper(buffered, "utf-8", "backslashreplace", newline="\n", line_buffering=True)
