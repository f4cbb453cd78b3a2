"""`kernel-gateway put`: copies files into a session's workspace."""

import sys
from argparse import Namespace

from kernel_gateway.control import local_files
from kernel_gateway.control.client import Control
from kernel_gateway.control.options import GatewayOptions


async def main(options: Namespace) -> int:
    async with Control(GatewayOptions.of(options)) as control:
        async for path, name in local_files.put(control, options.handle, options.files):
            print(f"Copied {path} into the workspace as {name}.", file=sys.stderr)
    return 0
