"""Starts the ranking model ahead of the first search, for a gateway that will be up long enough to be searched."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from kernel_gateway.tools.broker import Broker
from kernel_gateway.tools.upstreams.upstream import Upstream

_DELAY_SECONDS = 2  # the handshake, the servers and the first kernel get the processor first


@asynccontextmanager
async def warming(broker: Broker) -> AsyncIterator[None]:
    async with anyio.create_task_group() as tasks:
        for upstream in broker.upstreams.values():
            tasks.start_soon(_warm, broker, upstream)
        yield
        tasks.cancel_scope.cancel()


async def _warm(broker: Broker, upstream: Upstream) -> None:
    await upstream.settled()
    await anyio.sleep(_DELAY_SECONDS)
    if server_tools := broker.catalog.current(upstream):
        broker.discovery.searcher.expect(
            binding.entry(server_tools.server) for binding in server_tools.bindings.values()
        )
