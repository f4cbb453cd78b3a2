"""`kernel-gateway tools`: shows each upstream server's health, or searches their tools."""

import logging
from argparse import Namespace

from kernel_gateway.cli.options import about_moved_servers, settings_from
from kernel_gateway.config.accounts import check_caller
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools.broker import Broker
from kernel_gateway.tools.context import LOCAL_CALLER
from kernel_gateway.tools.describe.queries import SearchTools
from kernel_gateway.tools.upstreams.stdio import stderr

_MODEL_SECONDS = 10  # so that the results are those that a running gateway gives


async def main(options: Namespace) -> int:
    """Prints the servers or the tools that match. It runs no cell, so it needs no sandbox."""
    given = {"query": " ".join(options.query), "server": options.server, "limit": options.limit}
    request = SearchTools.of("tools", given | {"detail": options.detail})
    settings, _ = settings_from(options)
    if (caller := options.caller or LOCAL_CALLER) != LOCAL_CALLER:
        check_caller(settings.http, caller)
    logging.getLogger(stderr.__name__).disabled = True  # it would bury the answer, which says why a server is down
    async with Broker(settings, Credentials(), "any").running() as broker:
        view = broker.view(caller)
        found = await view.discovery.search(request, broker.skills(caller), None, _MODEL_SECONDS)
        lines = [found.text]
        if not request.query.strip() and request.server is None:
            lines += (f"{name}: not started, since the policy denies all its tools" for name in view.catalog.denied)
            lines += (f"{name}: disabled" for name, server in settings.servers.items() if server.disabled)
            lines += about_moved_servers(settings)
        # Descriptions are a server's own text, which must not drive the terminal.
        print("".join(each if each.isprintable() or each == "\n" else " " for each in broker.redact("\n".join(lines))))
    return 0
