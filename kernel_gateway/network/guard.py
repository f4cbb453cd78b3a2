"""The address guard. A name is resolved once, and the caller connects to the very addresses that were checked."""

import socket
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import anyio

from kernel_gateway.errors import GatewayError

Address = IPv4Address | IPv6Address
Resolver = Callable[[str, int], Awaitable[Sequence[str]]]

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Some supported Pythons call these global. The last is Azure's host agent.
_RESERVED = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "3fff::/20", "168.63.129.16/32")))


class ReservedAddressError(GatewayError):
    """A host has an address that is not public. The message has no full stop, so that a caller can add its own fix."""

    def __init__(self, host: str, address: Address) -> None:
        subject = f"{host} is" if host == str(address) else f"{host} resolves to {address},"
        super().__init__(f"{subject} a {_kind(address)} address")
        self.host = host
        self.address = address


async def system_resolver(host: str, port: int) -> list[str]:
    try:
        found = await anyio.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except ValueError:  # IDNA cannot encode it
        raise socket.gaierror(socket.EAI_NONAME, "Not a valid host name") from None
    return [str(entry[4][0]) for entry in found]


async def checked_addresses(
    host: str, port: int, *, allow: Callable[[Address], bool] = lambda _: False, resolver: Resolver = system_resolver
) -> list[Address]:
    """Returns the addresses to connect to, in order. `host` is a name or an address without brackets.

    Raises ReservedAddressError if any address is neither public nor allowed, and OSError if there is none.
    """
    try:
        addresses = [ip_address(host)]
    except ValueError:
        addresses = list(dict.fromkeys(map(ip_address, await resolver(host, port))))
    if not addresses:
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    for address in addresses:
        if not is_public(address) and not allow(address):
            raise ReservedAddressError(host, address)
    return addresses


def is_public(address: Address) -> bool:
    address = _destination(address)
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in block for block in _RESERVED)


def _destination(address: Address) -> Address:
    """Returns the IPv4 address inside an IPv6 address that is delivered there, or else the address itself."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _kind(address: Address) -> str:
    address = _destination(address)
    if address.is_loopback:
        return "loopback"
    return "link-local" if address.is_link_local else "private or reserved"
