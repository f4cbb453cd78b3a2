"""`kernel-gateway put`: copies files into a session's workspace."""

import os
import stat
import sys
from argparse import Namespace
from pathlib import Path

from kernel_gateway.control.client import Control
from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.errors import FileError


async def main(options: Namespace) -> int:
    paths: list[Path] = options.files
    for path in paths:  # first, so that a mistake in the last name does not leave half of them copied
        if not path.exists() or path.is_dir():
            why = "it is a folder. Name its files, or zip it" if path.is_dir() else "there is no such file"
            raise FileError(f"Nothing was copied, because of {path}: {why}.")
    async with Control(GatewayOptions.of(options)) as control:
        for path in paths:
            with path.open("rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                size = status.st_size if stat.S_ISREG(status.st_mode) else None
                name = await control.put(options.handle, _as_text(path.name).replace("\\", "_"), file, size)
            print(f"Copied {_as_text(str(path))} into the workspace as {name}.", file=sys.stderr)
    return 0


def _as_text(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")
