"""Sockets that only this user can reach, and that nobody else can pose as.

Where there are unix sockets, the system says who is at the other end. Python has none on Windows, and Jupyter's event
loop there cannot use a named pipe. So the socket is a loopback port, and each end first proves that it knows a key,
without giving it away. The key must be kept where only this user can read it.
"""

import hmac
import os
import secrets
import socket
import struct
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import SocketAttribute, SocketStream

_LOOPBACK = "127.0.0.1"
_TEMP_PREFIX = "kernel-gateway-control-"
_MAX_TEMP_BYTES = 50  # a socket's whole path may have 103
_NONCE_BYTES = _PROOF_BYTES = 32
_LOST = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError)
_MAC_SOL_LOCAL, _MAC_LOCAL_PEERCRED, _MAC_XUCRED_BYTES = 0, 1, 76

HAS_UNIX_SOCKETS = sys.platform != "win32"
# Whether a refusal proves that nobody listens. macOS refuses when too many connections wait, as for a suspended
# process, and Windows takes seconds to refuse.
REFUSAL_MEANS_GONE = sys.platform == "linux"
DROPS_UNREAD = sys.platform == "linux"  # whether `drop_if_unread` works


class StrangerError(ConnectionError):
    """The other end of a connection is not known to be this user's."""


def temp_for_sockets() -> str:
    """Returns the temp folder, or /tmp if a unix socket's path in a folder below that one could be too long."""
    temp = tempfile.gettempdir()
    return "/tmp" if HAS_UNIX_SOCKETS and len(os.fsencode(temp)) > _MAX_TEMP_BYTES else temp


def listen(path: Path) -> tuple[socket.socket, str]:
    """Returns a listening socket and its address. A unix socket is at `path` if it can be, or else in a temp folder."""
    if sys.platform == "win32":
        return listen_on_loopback()
    sock = socket.socket(socket.AF_UNIX)
    try:
        try:
            sock.bind(address := str(path))
        except OSError:  # the path is too long, or the file system has no sockets
            folder = tempfile.mkdtemp("", _TEMP_PREFIX, temp_for_sockets())
            sock.bind(address := os.path.join(folder, "socket"))
        os.chmod(address, 0o600)
        sock.listen(socket.SOMAXCONN)
    except OSError:
        sock.close()
        raise
    return sock, address


def listen_on_loopback() -> tuple[socket.socket, str]:
    sock = socket.socket()
    try:
        if sys.platform == "win32":
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)  # or another program could share the port
        sock.bind((_LOOPBACK, 0))
        sock.listen(socket.SOMAXCONN)
    except OSError:
        sock.close()
        raise
    return sock, f"{_LOOPBACK}:{sock.getsockname()[1]}"


def drop_if_unread(listener: socket.socket, seconds: float) -> None:
    """Has the system drop each connection whose other end reads nothing for that long, if it can."""
    if sys.platform == "linux":
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(seconds * 1000))


def remove(address: str) -> None:
    """Removes what a socket has left on the disk."""
    if _port(address) is None:
        with suppress(OSError):
            (path := Path(address)).unlink()
            if path.parent.name.startswith(_TEMP_PREFIX):
                path.parent.rmdir()


async def connect(address: str, key: str) -> SocketStream:
    """Connects to a socket. Raises StrangerError, having sent nothing secret, if another program has its address."""
    stream: SocketStream
    if (port := _port(address)) is None:
        stream = await anyio.connect_unix(address)
    else:
        try:
            stream = await anyio.connect_tcp(_LOOPBACK, port)
        except OSError as error:  # anyio wraps the reason
            raise (error.__cause__ if isinstance(error.__cause__, OSError) else error) from None
    try:
        if not (_has_own_user(stream) if port is None else await _prove_as_client(stream, key)):
            raise StrangerError
    except BaseException:
        await anyio.aclose_forcefully(stream)
        raise
    return stream


async def admits(stream: SocketStream, key: str) -> bool:
    """Tells whether a connection that was accepted is this user's. Give it a time limit."""
    if stream.extra(SocketAttribute.family) != socket.AF_INET:
        return _has_own_user(stream)
    with suppress(*_LOST):
        nonces = await _receive(stream, _NONCE_BYTES) + secrets.token_bytes(_NONCE_BYTES)
        port = stream.extra(SocketAttribute.local_port)
        await stream.send(nonces[_NONCE_BYTES:] + _proof(key, "listener", port, nonces))
        return hmac.compare_digest(await _receive(stream, _PROOF_BYTES), _proof(key, "client", port, nonces))
    return False


async def _prove_as_client(stream: SocketStream, key: str) -> bool:
    with suppress(*_LOST):
        port = stream.extra(SocketAttribute.remote_port)
        await stream.send(nonce := secrets.token_bytes(_NONCE_BYTES))
        nonces = nonce + await _receive(stream, _NONCE_BYTES)
        if hmac.compare_digest(await _receive(stream, _PROOF_BYTES), _proof(key, "listener", port, nonces)):
            await stream.send(_proof(key, "client", port, nonces))
            return True
    return False


def _proof(key: str, role: str, port: int, nonces: bytes) -> bytes:
    """Returns a proof that is good for one end of one connection. With the port in it, it cannot be passed on."""
    return hmac.digest(key.encode(), f"{role} {port} ".encode() + nonces, "sha256")


async def _receive(stream: SocketStream, size: int) -> bytes:
    """Reads exactly that much, and nothing of what follows."""
    data = b""
    while len(data) < size:
        data += await stream.receive(size - len(data))
    return data


def _has_own_user(stream: SocketStream) -> bool:
    sock = stream.extra(SocketAttribute.raw_socket)
    if sys.platform == "linux":
        credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    elif sys.platform == "darwin":
        try:
            credentials = sock.getsockopt(_MAC_SOL_LOCAL, _MAC_LOCAL_PEERCRED, _MAC_XUCRED_BYTES)
        except OSError:  # it has gone already
            return False
    else:
        return sys.platform != "win32"  # the folder's mode sees to it
    return bool(struct.unpack_from("II", credentials)[1] == os.geteuid())  # in both, the user's id comes second


def _port(address: str) -> int | None:
    host, _, port = address.partition(":")
    return int(port) if host == _LOOPBACK else None
