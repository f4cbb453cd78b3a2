"""An Upstream in the test's own process, for what a cell cannot see or replace, such as the resolver."""

from contextlib import asynccontextmanager

import anyio

from kernel_gateway.config.servers import Server
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools.upstreams.local_client import LocalClient
from kernel_gateway.tools.upstreams.supervised import SupervisedUpstream


@asynccontextmanager
async def running(settings, state_dir, credentials=None):
    upstream = SupervisedUpstream(
        "it", "it", Server.model_validate(settings), state_dir, credentials or Credentials(), LocalClient("none")
    )
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(upstream.run)
        await upstream.settled()
        yield upstream
        tasks.cancel_scope.cancel()


async def act(upstream, **arguments):
    return (await upstream.call(await upstream.connection(), "act", arguments, None)).content[0].text
