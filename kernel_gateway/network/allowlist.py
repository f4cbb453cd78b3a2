"""Where cells may connect: `sandbox.network`."""

from collections.abc import Iterable

from kernel_gateway.config.destinations import Destination
from kernel_gateway.errors import GatewayError
from kernel_gateway.network.guard import Address, ReservedAddressError, Resolver, checked_addresses, system_resolver


class NotListedError(GatewayError):
    """A cell may not connect to a destination. The message says what the operator would have to list."""


class Allowlist:
    """Checks a cell's destinations against the rules in `sandbox.network`."""

    def __init__(self, rules: Iterable[str], resolver: Resolver = system_resolver) -> None:
        self._rules = tuple(map(Destination.parse_rule, rules))
        self._resolver = resolver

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
