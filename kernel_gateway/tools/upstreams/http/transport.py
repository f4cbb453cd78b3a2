"""A server at a URL, over Streamable HTTP or the older SSE transport."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from kernel_gateway.tools.upstreams.http.client import Http
from kernel_gateway.tools.upstreams.http.endpoint import Site
from kernel_gateway.tools.upstreams.in_flight import InFlight
from kernel_gateway.tools.upstreams.relisting import RelistSchedule
from kernel_gateway.tools.upstreams.repair import Incoming, Outgoing
from kernel_gateway.tools.upstreams.state import Link

_CLOSED = "it closed the connection"

# These log tracebacks that quote a server's messages. Each failure is logged here instead, with the server's name.
for _module in ("mcp.client.sse", "mcp.client.streamable_http"):
    logging.getLogger(_module).setLevel(logging.CRITICAL)


@asynccontextmanager
async def streamable(
    site: Site, link: Link, in_flight: InFlight, relisting: RelistSchedule
) -> AsyncIterator[tuple[Incoming, Outgoing]]:
    """Opens the streams to a server over Streamable HTTP."""
    async with (
        Http(site, link, relisting) as http,
        streamable_http_client(
            site.url, http_client=http, max_sse_event_size=link.max_bytes, keep_open_on_network_error=True
        ) as (reader, writer),
    ):
        yield Incoming(site.name, reader, link, in_flight, relisting, _CLOSED), Outgoing(writer, in_flight)


@asynccontextmanager
async def sse(
    site: Site, link: Link, in_flight: InFlight, relisting: RelistSchedule
) -> AsyncIterator[tuple[Incoming, Outgoing]]:
    """Opens the streams to a server over the older SSE transport."""

    def http(headers: object = None, timeout: object = None, auth: object = None) -> Http:
        return Http(site, link, relisting, is_old_transport=True)

    async with sse_client(site.url, httpx_client_factory=http, max_sse_event_size=link.max_bytes) as (reader, writer):
        yield Incoming(site.name, reader, link, in_flight, relisting, _CLOSED), Outgoing(writer, in_flight)
