"""A server at a URL, over Streamable HTTP or the older SSE transport."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from kernel_gateway.tools.upstreams.http.client import UpstreamHttpClient
from kernel_gateway.tools.upstreams.http.endpoint import Endpoint
from kernel_gateway.tools.upstreams.in_flight import InFlight
from kernel_gateway.tools.upstreams.malformed import IncomingMessages, OutgoingMessages
from kernel_gateway.tools.upstreams.relisting import RelistSchedule
from kernel_gateway.tools.upstreams.state import TransportState

_CLOSED = "it closed the connection"

# These log tracebacks that quote a server's messages. Each failure is logged here instead, with the server's name.
for _module in ("mcp.client.sse", "mcp.client.streamable_http"):
    logging.getLogger(_module).setLevel(logging.CRITICAL)


@asynccontextmanager
async def streamable(
    endpoint: Endpoint, state: TransportState, in_flight: InFlight, relisting: RelistSchedule
) -> AsyncIterator[tuple[IncomingMessages, OutgoingMessages]]:
    """Opens the streams to a server over Streamable HTTP."""
    async with (
        UpstreamHttpClient(endpoint, state, relisting) as http,
        streamable_http_client(
            endpoint.url, http_client=http, max_sse_event_size=state.max_bytes, keep_open_on_network_error=True
        ) as (reader, writer),
    ):
        yield (
            IncomingMessages(endpoint.label, reader, state, in_flight, relisting, _CLOSED),
            OutgoingMessages(writer, in_flight),
        )


@asynccontextmanager
async def sse(
    endpoint: Endpoint, state: TransportState, in_flight: InFlight, relisting: RelistSchedule
) -> AsyncIterator[tuple[IncomingMessages, OutgoingMessages]]:
    """Opens the streams to a server over the older SSE transport."""

    def http(headers: object = None, timeout: object = None, auth: object = None) -> UpstreamHttpClient:
        return UpstreamHttpClient(endpoint, state, relisting, is_old_transport=True)

    async with sse_client(endpoint.url, httpx_client_factory=http, max_sse_event_size=state.max_bytes) as (
        reader,
        writer,
    ):
        yield (
            IncomingMessages(endpoint.label, reader, state, in_flight, relisting, _CLOSED),
            OutgoingMessages(writer, in_flight),
        )
