"""Where cells may connect: `sandbox.network`."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Protocol

import anyio
from anyio.abc import ByteStream

from kernel_gateway.config.destinations import Destination
from kernel_gateway.errors import GatewayError
from kernel_gateway.network.guard import Address, ReservedAddressError, Resolver, checked_addresses, system_resolver

_CONNECT_SECONDS, _ADDRESS_SECONDS = 20, 5


class NotListedError(GatewayError):
    """A cell may not connect to a destination. The message says what the operator would have to list."""


class Connector(Protocol):
    """Makes the connections that cells may have."""

    async def connect(self, host: str, port: int) -> tuple[str, ByteStream]:
        """Returns the address that it reached, and the stream. Raises NotListedError, or OSError with a `strerror`."""


class Allowlist:
    """The `Connector` that checks a cell's destinations against the rules in `sandbox.network`."""

    def __init__(self, rules: Iterable[str], resolver: Resolver = system_resolver) -> None:
        self._rules = tuple(map(Destination.parse_rule, rules))
        self._resolver = resolver

    async def connect(self, host: str, port: int) -> tuple[str, ByteStream]:
        with anyio.move_on_after(_CONNECT_SECONDS):
            *others, last = await self.addresses(host, port)
            for address in others:
                with suppress(OSError), anyio.move_on_after(_ADDRESS_SECONDS):
                    return str(address), await anyio.connect_tcp(address, port)
            try:
                return str(last), await anyio.connect_tcp(last, port)
            except OSError as error:  # anyio's own says only that all attempts failed
                code = getattr(error.__cause__, "errno", None) or errno.EHOSTUNREACH
                raise OSError(code, os.strerror(code)) from None
        raise OSError(errno.ETIMEDOUT, "timed out")

    async def addresses(self, host: str, port: int) -> list[Address]:
        """Returns the addresses at which a cell may reach a host.

        Raises NotListedError, or OSError if it is unknown.
        """
        # Before the name is looked up, since a look-up is itself a message to whoever owns the name.
        if not any(rule.covers(host, port) for rule in self._rules):
            raise NotListedError(f"{Destination(host, port)} is not in sandbox.network.")

        def is_listed(address: Address) -> bool:
            return any(rule.host == str(address) and rule.covers(rule.host, port) for rule in self._rules)

        try:
            return await checked_addresses(host, port, allow=is_listed, resolver=self._resolver)
        except ReservedAddressError as error:
            raise NotListedError(f"{error}, and sandbox.network does not list that address.") from None
