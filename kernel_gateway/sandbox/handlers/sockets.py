"""Handlers that allow connections only to unix sockets in the session's folders, and to the network proxy.

The warden makes the socket itself and swaps it for the caller's, so the address that it checked is the one used.
What a cell takes for a TCP socket is a unix one too, so it never holds anything that could reach a network.
"""

import errno
import os
import re
import socket
import struct
import sys
from collections import OrderedDict
from contextlib import chdir
from functools import partial

from kernel_gateway.sandbox import processes
from kernel_gateway.sandbox.handlers.paths import Area, pinned, split
from kernel_gateway.sandbox.libc import AT_FDCWD
from kernel_gateway.sandbox.paused_syscall import Handler, NotYetError, PausedSyscall
from kernel_gateway.wire.network import PROXY_HOST, PROXY_PORT

_UNIX_FAMILY = struct.pack("H", socket.AF_UNIX)
_PROXY_ADDRESS = struct.pack("H", socket.AF_INET) + PROXY_PORT.to_bytes(2) + socket.inet_aton(PROXY_HOST)
_SOCKADDR_IN_BYTES = 16
_MAX_ADDRESS_BYTES = 110
_MAX_REMEMBERED = 2**15
_ADDRESS_CALLS = ("getsockname", "getpeername")
_FLAGS = re.compile(rb"flags:\s+([0-7]+)")


class Sockets:
    """Makes, binds and connects sockets on behalf of the confined processes."""

    def __init__(
        self, area: Area, proxy: socket.socket | None, *, has_own_network: bool, can_bind_itself: bool
    ) -> None:
        """Allows the socket files in `area`. `proxy` leads to the gateway's network proxy, if any host is allowed.

        A cell `can_bind_itself` if no address that it could bind is out of bounds.
        """
        self._area = area
        self._proxy = proxy
        self._has_own_network = has_own_network
        self._can_bind_itself = can_bind_itself
        # What to answer, by the call and the socket's identity, where Linux knows the socket by another address.
        self._addresses: OrderedDict[tuple[str, int, int], bytes] = OrderedDict()
        if proxy is not None:
            proxy.setblocking(False)

    def handlers(self) -> dict[str, Handler]:
        names: dict[str, Handler] = {call: partial(self._tell_address, call) for call in _ADDRESS_CALLS}
        return {"socket": self._make, "bind": self._bind, "connect": self._connect, **names}

    def _make(self, request: PausedSyscall) -> int:
        if self._proxy is None or request.integer(0) != socket.AF_INET:
            raise OSError(errno.EACCES, "no network")
        kind = request.integer(1)
        if kind & ~(socket.SOCK_NONBLOCK | socket.SOCK_CLOEXEC) != socket.SOCK_STREAM:
            raise OSError(errno.EACCES, "only TCP")
        with socket.socket(socket.AF_UNIX, kind) as sock:
            return request.give(sock.fileno(), kind)

    def _bind(self, request: PausedSyscall) -> int | None:
        if self._can_bind_itself:
            return None
        name = self._name(_address(request))
        with socket.socket(socket.AF_UNIX) as sock:
            if not name or name.startswith("\0"):
                sock.bind(name)
            else:
                folder, last = split(name)
                with pinned(self._area, request.locate(AT_FDCWD, folder)) as place, chdir(place):
                    sock.bind(last)
                self._remember("getsockname", sock, _unix_address(name))
            return _swap(request, sock, _flags(request))

    def _connect(self, request: PausedSyscall) -> int:
        address, flags = _address(request), _flags(request)
        if self._proxy is not None and address.startswith(_PROXY_ADDRESS):
            near, far = socket.socketpair()
            with near, far:
                try:
                    socket.send_fds(self._proxy, [b"c"], [far.fileno()])
                except BlockingIOError:
                    raise NotYetError from None
                for call in _ADDRESS_CALLS:
                    self._remember(call, near, _PROXY_ADDRESS.ljust(_SOCKADDR_IN_BYTES, b"\0"))
                return _swap(request, near, flags)
        name = self._name(address)
        with socket.socket(socket.AF_UNIX) as sock:
            sock.setblocking(False)
            try:
                if name.startswith("\0"):
                    sock.connect(name)
                else:
                    with pinned(self._area, request.locate(AT_FDCWD, name)) as path:
                        sock.connect(path)
                    if not self._can_bind_itself:
                        self._remember("getpeername", sock, _unix_address(name))
            except BlockingIOError:  # the listener's backlog is full
                if flags & os.O_NONBLOCK:
                    raise
                raise NotYetError from None
            return _swap(request, sock, flags)

    def _remember(self, call: str, sock: socket.socket, address: bytes) -> None:
        self._addresses[(call, *_identity(sock.fileno()))] = address
        if len(self._addresses) > _MAX_REMEMBERED:
            self._addresses.popitem(last=False)

    def _tell_address(self, call: str, request: PausedSyscall) -> int | None:
        """Answers `getsockname` or `getpeername` with the address that the cell asked for.

        Clients that asked for TCP fail on any other kind of address, and servers hand their own on to clients.
        """
        if not self._addresses:
            return None
        if (address := self._addresses.get((call, *_identity(request.locate(request.integer(0)))))) is None:
            return None
        room = int.from_bytes(request.read(2, 4), sys.byteorder)
        request.write(1, address[:room])
        request.write(2, len(address).to_bytes(4, sys.byteorder))
        return 0

    def _name(self, address: bytes) -> str:
        name = address[len(_UNIX_FAMILY) :]
        path = name.partition(b"\0")[0]
        # A name that starts with a null is abstract, and is shared with the whole network namespace.
        if not address.startswith(_UNIX_FAMILY) or not (path or self._has_own_network):
            raise OSError(errno.EACCES, "not a socket file")
        return os.fsdecode(path or name)


def _unix_address(path: str) -> bytes:
    return _UNIX_FAMILY + os.fsencode(path) + b"\0"


def _identity(file: int | str) -> tuple[int, int]:
    try:
        found = os.stat(file)
    except FileNotFoundError:
        raise OSError(errno.EBADF, "no such descriptor") from None
    return found.st_dev, found.st_ino


def _address(request: PausedSyscall) -> bytes:
    return request.read(1, min(request.args[2], _MAX_ADDRESS_BYTES))


def _flags(request: PausedSyscall) -> int:
    if not (found := _FLAGS.search(processes.read(request.thread, f"fdinfo/{request.integer(0)}"))):
        raise OSError(errno.EBADF, "no such descriptor")
    return int(found[1], 8)


def _swap(request: PausedSyscall, sock: socket.socket, flags: int) -> int:
    sock.setblocking(not flags & os.O_NONBLOCK)
    request.give(sock.fileno(), flags, at=request.integer(0))
    return 0
