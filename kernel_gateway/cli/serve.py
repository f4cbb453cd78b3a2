"""`kernel-gateway serve`: serves MCP on standard input and output, or over HTTP."""

import os
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from kernel_gateway.cli.options import gateway_from, settings_from
from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import ConfigError
from kernel_gateway.gateway import Gateway
from kernel_gateway.system import heap
from kernel_gateway.system.signals import ignore_further_signals
from kernel_gateway.system.terminal import END_OF_INPUT

if TYPE_CHECKING:
    from kernel_gateway.tools.upstreams.local_client import Clients

_Transport = Callable[[Gateway], Awaitable[None]]


async def main(options: Namespace) -> int:
    if options.log_format == "json":
        from kernel_gateway.cli.logs import log_as_json

        log_as_json()
    if options.no_auth and options.http is None:
        raise ConfigError("--no-auth goes with --http.")
    if options.session is not None and (options.http is not None or not options.session.strip()):
        raise ConfigError("--session needs a name, and is for standard input and output. Over HTTP, pass a handle.")
    heap.keep_some_free()
    settings, path = settings_from(options)
    with ExitStack() as stack:
        serve = _stdio if options.http is None else _http(options, settings, stack)
        clients: Clients = "local" if options.http is None else "shared" if settings.http.elicitation else "none"
        keep_spare = options.session is None  # a session that has a name is usually there already
        async with gateway_from(options, settings, path, keep_spare=keep_spare, clients=clients) as gateway:
            from kernel_gateway.control.options import GatewayOptions
            from kernel_gateway.control.server.listener import control_socket
            from kernel_gateway.tools.search.warmup import warming

            if options.session is not None:
                gateway.sessions.name_default(options.session)
            async with control_socket(gateway, GatewayOptions.of(options)), warming(gateway.broker):
                await serve(gateway)
                ignore_further_signals()
    return 0


async def _stdio(gateway: Gateway) -> None:
    from kernel_gateway.server.app import create_server
    from kernel_gateway.server.stdio import serve_stdio

    if os.isatty(0):
        waiting = f"Waiting for an MCP client on standard input; {END_OF_INPUT} ends."
        print(waiting, "Try `kernel-gateway demo`.", file=sys.stderr)
    await serve_stdio(create_server(gateway))


def _http(options: Namespace, settings: Settings, stack: ExitStack) -> _Transport:
    """Prepares to serve HTTP, so that a bad token or a taken port is reported before any server is started."""
    from kernel_gateway.server.http.address import ListenAddress
    from kernel_gateway.server.http.auth import Auth
    from kernel_gateway.server.http.service import serve_http

    heap.use_one()
    address = ListenAddress.of(options.http)
    auth = Auth(settings, address, is_off=options.no_auth)
    listener = stack.enter_context(address.listen())
    return lambda gateway: serve_http(gateway, address, listener, auth, lambda: settings_from(options)[0])
