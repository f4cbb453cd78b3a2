"""A TLS connection between the gateway and a node's actor, since a call through Ray takes several times as long.

Each end makes a key for this one connection and trusts only the other's certificate, which comes through Ray.
"""

import asyncio
import ctypes
import os
import socket
import ssl
from collections.abc import Callable
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from kernel_gateway.hosts.nodes.serving.node import Node
from kernel_gateway.hosts.nodes.serving.stream_server import StreamServer
from kernel_gateway.hosts.nodes.stream import DamagedStreamError
from kernel_gateway.hosts.nodes.stream_calls import StreamCalls

CONNECT_SECONDS = 3

_LISTEN_SECONDS = 30
_MFD_CLOEXEC = 1
_KEEPALIVE_SECONDS = 60  # firewalls forget idle connections
_VALID = datetime(2000, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)  # the two clocks may differ


class Identity:
    """A new key, and its self-signed certificate."""

    def __init__(self, name: str) -> None:
        key, subject = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string(f"CN={name}")
        builder = x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number(), *_VALID)
        self.certificate = builder.sign(key, None).public_bytes(Encoding.PEM)
        self._key = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())

    def context(self, peer: bytes, *, is_server: bool) -> ssl.SSLContext:
        """Returns a context that accepts only the holder of that certificate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.load_verify_locations(cadata=peer.decode())
        with open(_file_in_memory(), "wb", buffering=0) as file:  # ssl reads keys only from files
            file.write(self._key + self.certificate)
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context


def _file_in_memory() -> int:
    """Returns the descriptor of a file that is on no disk. conda's builds of Python have no `os.memfd_create`."""
    if (descriptor := int(ctypes.CDLL(None, use_errno=True).memfd_create(b"key", _MFD_CLOEXEC))) < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return descriptor


async def listen(node: Node, address: str, gateway: bytes) -> tuple[int, bytes]:
    """Waits in the background for the gateway that has this certificate. Returns the port, and the node's own."""

    class Server(StreamServer):
        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            super().connection_made(transport)
            listener.close()

    loop, identity = asyncio.get_running_loop(), Identity("node")
    listener = await loop.create_server(lambda: Server(node), address, 0, ssl=identity.context(gateway, is_server=True))
    loop.call_later(_LISTEN_SECONDS, listener.close)
    return listener.sockets[0].getsockname()[1], identity.certificate


class Connection(asyncio.Protocol):
    """The gateway's end of the connection."""

    calls: StreamCalls

    def __init__(self, on_loss: Callable[[], None]) -> None:
        self._on_loss = on_loss

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.calls = StreamCalls(transport)  # type: ignore[arg-type]
        connection = transport.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)

    def data_received(self, data: bytes) -> None:
        try:
            self.calls.read(data)
        except DamagedStreamError:
            self._on_loss()

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_loss()
