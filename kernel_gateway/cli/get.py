"""`kernel-gateway get`: copies a file out of a session's workspace, or a folder as a zip."""

import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import AsyncIterator
from pathlib import Path

from kernel_gateway.control.client import Control
from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.errors import FileError
from kernel_gateway.sessions.files.destinations import claim
from kernel_gateway.sessions.files.names import safe_name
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
            saved = await _save(pieces, options.output or ".", safe_name(downloaded.name))
            print(f"Saved {saved}.", file=sys.stderr)
    for path in downloaded.left_out:
        print(f"Left out, being a link or not a readable file: {path!r}", file=sys.stderr)
    return 0


async def _save(pieces: AsyncIterator[bytes], output: str, name: str) -> Path:
    """Writes a file whole or not at all. In a folder it replaces nothing, since a cell chose its name."""
    target = Path(os.path.realpath(output))
    is_folder = target.is_dir() or output.endswith(("/", os.sep))
    try:
        if target.exists() and not (is_folder or target.is_file()):  # such as a pipe
            with target.open("wb") as stream:
                async for piece in pieces:
                    stream.write(piece)
            return target
        with tempfile.TemporaryDirectory(prefix=".get-", dir=target if is_folder else target.parent) as folder:
            (draft := Path(folder, "draft")).touch(0o600)
            with draft.open("wb") as file:
                async for piece in pieces:
                    file.write(piece)
            return draft.replace(claim(target, name) if is_folder else target)
    except OSError as error:
        raise FileError(f"Cannot write to {output}: {error.strerror}.") from None
