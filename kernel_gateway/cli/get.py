"""`kernel-gateway get`: copies a file out of a session's workspace, or a folder as a zip."""

import sys
from argparse import Namespace

from kernel_gateway.control import local_files
from kernel_gateway.control.client import Control
from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.wire.files import WantedFile


async def main(options: Namespace) -> int:
    async with (
        Control(GatewayOptions.of(options)) as control,
        control.get(options.handle, WantedFile(options.path)) as (downloaded, pieces),
    ):
        if options.output == "-":
            async for piece in pieces:
                sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()
        else:
            saved = await local_files.save(pieces, options.output or ".", downloaded.name)
            print(f"Saved {saved}.", file=sys.stderr)
    for path in downloaded.left_out:
        print(f"Left out, being a link or not a readable file: {path!r}", file=sys.stderr)
    return 0
