"""`kernel-gateway node`: runs kernels for a gateway that speaks to it on its standard input and output."""

import sys
from argparse import Namespace

from kernel_gateway.errors import HostError
from kernel_gateway.system.processes import CAN_CONFINE


async def main(options: Namespace) -> int:
    if not CAN_CONFINE:
        raise HostError(f"A node has to run on Linux, and this is {sys.platform}.")
    from kernel_gateway.hosts.nodes.serving.stdio import serve

    await serve()
    return 0
