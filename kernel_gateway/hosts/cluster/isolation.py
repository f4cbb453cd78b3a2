"""Keeping kernels away from Ray: from its token, its sockets and its ports."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address

import anyio
import ray

from kernel_gateway.config.destinations import Destination
from kernel_gateway.network.allowlist import Allowlist, NotListedError
from kernel_gateway.network.guard import Address

_SECRET_VARIABLES = ("RAY_AUTH_TOKEN_PATH", "RAY_TLS_SERVER_KEY")
_SECRET_FOLDERS = ("~/.ray", "/var/run/secrets")
_FRESH_SECONDS = 2


def private_paths() -> Iterator[str]:
    """Yields the paths that hold Ray's secrets and sockets.

    The sandbox is not proved if a cell could read one of these, and no mount may hold one.
    """
    yield from map(os.path.expanduser, _SECRET_FOLDERS)
    yield from (os.path.abspath(path) for name in _SECRET_VARIABLES if (path := os.environ.get(name)))
    yield ray.get_runtime_context().get_temp_dir()


class ClusterAllowlist(Allowlist):
    """An `Allowlist` that also keeps cells away from the cluster's own machines and ports.

    Ray listens on ports of its own choosing, so a node can be reached only by a rule that has address and port.
    """

    def __init__(self, rules: tuple[str, ...]) -> None:
        super().__init__(rules)
        self._exact = set(map(Destination.parse_rule, rules))
        self._nodes: set[Address] = set()
        self._ports: set[int | None] = set()
        self._listed = -float("inf")

    async def addresses(self, host: str, port: int) -> list[Address]:
        addresses = await super().addresses(host, port)
        if time.monotonic() > self._listed + _FRESH_SECONDS:
            await anyio.to_thread.run_sync(self._list_nodes)
        for address in addresses:
            plain = getattr(address, "ipv4_mapped", None) or address
            is_node = plain in self._nodes or plain.is_loopback or plain.is_unspecified
            if is_node and port in self._ports:
                raise NotListedError(f"{Destination(host, port)} is one of the cluster's own ports.")
            if is_node and Destination(str(address), port) not in self._exact:
                raise NotListedError(
                    f"{host} is a machine of the cluster, so sandbox.network has to list its address with the port."
                )
        return addresses

    def _list_nodes(self) -> None:
        nodes = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        head = Destination.parse(ray.get_runtime_context().gcs_address)
        addresses: set[Address] = set()
        for name in (head.host, *(node["NodeManagerAddress"] for node in nodes)):
            with suppress(OSError):
                addresses |= {ip_address(found[4][0]) for found in socket.getaddrinfo(name, None)}
        self._ports = {head.port, *(port for node in nodes for key, port in node.items() if key.endswith("Port"))}
        self._nodes, self._listed = addresses, time.monotonic()
