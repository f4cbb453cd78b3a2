"""HTTP that connects only to addresses that the guard has checked. TLS still verifies the name."""

import ssl
from collections.abc import Iterable
from functools import cache
from typing import Any

import httpcore2
import httpx2

from kernel_gateway.network.guard import Resolver, checked_addresses, system_resolver

_SECONDS_PER_ADDRESS = 5  # while others remain, such as IPv4 after an IPv6 route that leads nowhere
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=32)


class PinnedTransport(httpx2.AsyncHTTPTransport):
    """An HTTP transport that connects only to checked addresses.

    ReservedAddressError, like ConnectError, means that nothing was sent.
    """

    def __init__(self, *, allow_private: bool, resolver: Resolver = system_resolver) -> None:
        super().__init__(verify=_tls(), limits=_LIMITS)
        # httpx2 has no public way to pass a backend on.
        self._pool._network_backend = _Backend(allow_private, resolver)


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class _Backend(httpcore2.AsyncNetworkBackend):
    def __init__(self, allow_private: bool, resolver: Resolver) -> None:
        self._allow_private = allow_private
        self._resolver = resolver
        self._sockets: Any = httpcore2.AnyIOBackend()

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> Any:
        try:
            *others, last = await checked_addresses(
                host, port, allow=lambda _: self._allow_private, resolver=self._resolver
            )
        except OSError as error:
            raise httpcore2.ConnectError(error) from error
        for address in others:
            try:
                return await self._sockets.connect_tcp(str(address), port, _SECONDS_PER_ADDRESS)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
                continue
        return await self._sockets.connect_tcp(str(last), port, timeout)
