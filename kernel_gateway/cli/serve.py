"""kernel-gateway serve"""

import gc
import os
import signal
import sys
from argparse import Namespace

from kernel_gateway.cli.options import gateway_from


async def main(options: Namespace) -> int:
    async with gateway_from(options, keep_spare=True) as gateway:
        from kernel_gateway.server.app import create_server
        from kernel_gateway.server.stdio import serve_stdio

        if os.isatty(0):
            print(
                "Waiting for an MCP client on standard input; Ctrl-D ends. Try `kernel-gateway demo`.", file=sys.stderr
            )
        gc.freeze()  # what is loaded by now is never garbage, and would make every full collection slow
        await serve_stdio(create_server(gateway))
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # an impatient client must not cut the last checkpoints short
    return 0
