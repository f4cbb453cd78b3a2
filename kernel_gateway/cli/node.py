"""`kernel-gateway node`: runs kernels for a gateway that speaks to it on its standard input and output."""

import sys
from argparse import Namespace

from kernel_gateway.errors import HostError


async def main(options: Namespace) -> int:
    if sys.platform != "linux":
        raise HostError(f"A node has to run on Linux, and this is {sys.platform}.")
    from kernel_gateway.hosts.nodes.serving.stdio import serve

    await serve()
    return 0
