"""Pipes between the gateway's processes. Windows can neither wait for one nor read one without blocking."""

import os
import select
import socket
import stat
import sys
import time
from contextlib import suppress

if sys.platform == "win32":
    import _winapi
    import msvcrt

else:
    import array
    import fcntl
    import termios

_READ_BYTES, _LEAST_CAPACITY = 2**20, 2**12
_POLL_SECONDS, _HANGUP_POLL_SECONDS = 0.02, 0.1


def open_pipe() -> tuple[int, int]:
    """Returns the two ends of a new pipe. On Windows it is made larger than the usual 4 kB, since it is polled."""
    if sys.platform == "win32":
        reader, writer = _winapi.CreatePipe(None, _READ_BYTES)
        return msvcrt.open_osfhandle(reader, os.O_NOINHERIT), msvcrt.open_osfhandle(writer, os.O_NOINHERIT)
    return os.pipe()


def can_await(*descriptors: int) -> bool:
    """Tells whether these are all pipes or sockets that an event loop can wait for."""
    modes = (os.fstat(descriptor).st_mode for descriptor in descriptors)
    return sys.platform != "win32" and all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes)


def stop_blocking(descriptor: int) -> None:
    """Prepares a pipe for `read_waiting`, or for an event loop."""
    if sys.platform != "win32":
        os.set_blocking(descriptor, False)


def bytes_waiting(descriptor: int) -> int:
    """Returns how much can be read from a pipe now. Windows raises OSError once it is empty and has no writer."""
    if sys.platform == "win32":
        return int(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0])
    fcntl.ioctl(descriptor, termios.FIONREAD, waiting := array.array("i", [0]))
    return waiting[0]


def capacity(descriptor: int) -> int:
    """Returns how much a pipe holds before its writer has to wait. Only Linux tells, so elsewhere it is the least."""
    if sys.platform == "linux":
        return fcntl.fcntl(descriptor, fcntl.F_GETPIPE_SZ)
    return _LEAST_CAPACITY


def read_waiting(descriptor: int) -> bytes:
    """Returns what is in a pipe now."""
    if sys.platform == "win32":
        return os.read(descriptor, waiting) if (waiting := bytes_waiting(descriptor)) else b""
    try:
        return os.read(descriptor, _READ_BYTES)
    except BlockingIOError:
        return b""


def peek(sock: socket.socket, size: int) -> bytes:
    """Returns up to that much of what a socket has now, and leaves it there. Nobody else may be reading."""
    if sys.platform == "win32":
        return sock.recv(size, socket.MSG_PEEK) if select.select([sock], [], [], 0)[0] else b""
    try:
        return sock.recv(size, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except BlockingIOError:
        return b""


def wait_for_data(descriptor: int) -> None:
    """Blocks until a pipe may have something to read."""
    if sys.platform == "win32":
        if not bytes_waiting(descriptor):
            time.sleep(_POLL_SECONDS)
    else:
        select.select([descriptor], [], [])


def wait_for_hangup(descriptor: int) -> None:
    """Blocks until a pipe's writer has gone, and reads nothing from it."""
    if sys.platform == "win32":
        with suppress(OSError):
            while True:
                bytes_waiting(descriptor)
                time.sleep(_HANGUP_POLL_SECONDS)
    elif sys.platform == "darwin":  # some builds of Python have no poll
        queue = select.kqueue()
        queue.control([select.kevent(descriptor, select.KQ_FILTER_READ, select.KQ_EV_ADD | select.KQ_EV_CLEAR)], 0)
        while not any(event.flags & select.KQ_EV_EOF for event in queue.control(None, 1)):
            pass
    else:
        hangup = select.poll()
        hangup.register(descriptor, select.POLLHUP)
        hangup.poll()
