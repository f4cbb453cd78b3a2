"""Unix sockets inside the session's folders, which multiprocessing's managers use, and no others.

The warden makes the socket itself and swaps it for the caller's, so the address that it checked is the one used.
"""

import errno
import os
import re
import socket
import struct
from collections.abc import Callable
from contextlib import chdir
from functools import partial

from kernel_gateway.sandbox import processes
from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.sandbox.libc import AT_FDCWD
from kernel_gateway.sandbox.proxies.paths import pinned
from kernel_gateway.sandbox.request import Handler, NotYetError, Request

_UNIX_FAMILY = struct.pack("H", socket.AF_UNIX)
_MAX_ADDRESS_BYTES = 110
_FLAGS = re.compile(rb"flags:\s+([0-7]+)")


def handlers(folders: Folders) -> dict[str, Handler]:
    def bind(request: Request, sock: socket.socket, path: str) -> None:
        # Under its own name, which peers ask the socket for. The warden's Landlock rule checks the place.
        with chdir(request.locate(AT_FDCWD)):
            sock.bind(path)

    def connect(request: Request, sock: socket.socket, path: str) -> None:
        with pinned(folders, request.locate(AT_FDCWD, path)) as name:
            sock.connect(name)

    return {"bind": partial(_replace, bind), "connect": partial(_replace, connect)}


def _replace(attach: Callable[[Request, socket.socket, str], None], request: Request) -> int:
    address = request.read(1, min(request.args[2], _MAX_ADDRESS_BYTES))
    path = address[len(_UNIX_FAMILY) :].partition(b"\0")[0]
    if not address.startswith(_UNIX_FAMILY) or not path:  # abstract names are shared with the host
        raise OSError(errno.EACCES, "not a socket file")
    descriptor = request.integer(0)
    if not (found := _FLAGS.search(processes.read(request.thread, f"fdinfo/{descriptor}"))):
        raise OSError(errno.EBADF, "no such descriptor")
    flags = int(found[1], 8)
    with socket.socket(socket.AF_UNIX) as sock:
        sock.setblocking(False)
        try:
            attach(request, sock, os.fsdecode(path))
        except BlockingIOError:  # the listener's backlog is full
            if flags & os.O_NONBLOCK:
                raise
            raise NotYetError from None
        sock.setblocking(not flags & os.O_NONBLOCK)
        request.give(sock.fileno(), flags, at=descriptor)
    return 0
