"""The ways to try, in order, to reach one server."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from kernel_gateway.config.servers import Server
from kernel_gateway.tools.transports.link import Link
from kernel_gateway.tools.transports.stderr import Stderr
from kernel_gateway.tools.transports.stdio import stdio

if TYPE_CHECKING:
    from kernel_gateway.tools.transports.site import Site

_NOT_THIS_TRANSPORT = (400, 404, 405)


@dataclass(frozen=True)
class Route:
    """`mode` is the SDK's. `try_next` says of a link that never came up whether another route might."""

    open: Callable[[Link], AbstractAsyncContextManager[Any]]
    mode: str
    try_next: Callable[[Link], bool]


def local_routes(name: str, server: Server, stderr: Stderr) -> list[Route]:
    """Some older servers exit when the first request is not `initialize`."""
    start = partial(stdio, name, server, stderr=stderr)
    return [Route(start, mode, lambda link: link.has_exited) for mode in ("auto", "legacy")]


def remote_routes(site: "Site", server: Server) -> list[Route]:
    from kernel_gateway.tools.transports.remote import sse, streamable

    new, old = (
        Route(partial(transport, site), mode, lambda link: link.http_status in _NOT_THIS_TRANSPORT)
        for transport, mode in ((streamable, "auto"), (sse, "legacy"))
    )
    return [old, new] if server.type == "sse" or (server.type is None and site.looks_like_sse) else [new, old]
