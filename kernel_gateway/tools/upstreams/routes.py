"""The ways to try, in order, to reach one server."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from kernel_gateway.config.servers import Server
from kernel_gateway.tools.upstreams.in_flight import InFlight
from kernel_gateway.tools.upstreams.state import Link
from kernel_gateway.tools.upstreams.stdio.direct import Shortcut
from kernel_gateway.tools.upstreams.stdio.stderr import Stderr
from kernel_gateway.tools.upstreams.stdio.transport import stdio
from kernel_gateway.tools.upstreams.tool_list import RelistSchedule

if TYPE_CHECKING:
    from kernel_gateway.tools.upstreams.http.endpoint import Site

_NOT_THIS_TRANSPORT = (400, 404, 405)

_Streams = AbstractAsyncContextManager[Any]


@dataclass(frozen=True)
class Route:
    """One way to reach a server: a transport, and the SDK's `mode` of handshake.

    `try_next` says of a transport that never came up whether another route might.
    """

    build: Callable[[Link, InFlight, RelistSchedule], tuple[_Streams, Shortcut | None]]
    mode: str
    try_next: Callable[[Link], bool]


def local_routes(name: str, server: Server, stderr: Stderr) -> list[Route]:
    """Returns the routes to a local server: the new handshake, then the old.

    Some older servers exit when the first request is not `initialize`.
    """
    start = partial(stdio, name, server, stderr)
    return [Route(start, mode, lambda link: link.has_exited) for mode in ("auto", "legacy")]


def remote_routes(site: "Site", server: Server) -> list[Route]:
    """Returns the routes to a server at a URL: Streamable HTTP and the older SSE, the likelier one first."""
    from kernel_gateway.tools.upstreams.http.transport import sse, streamable

    def route(transport: Callable[..., _Streams], mode: str) -> Route:
        return Route(
            lambda *parts: (transport(site, *parts), None), mode, lambda link: link.http_status in _NOT_THIS_TRANSPORT
        )

    new, old = route(streamable, "auto"), route(sse, "legacy")
    return [old, new] if server.type == "sse" or (server.type is None and site.looks_like_sse) else [new, old]
