"""A program that finishes a new environment in WSL: it proves the sandbox there, notes that, and erases older ones."""

import sys
from contextlib import closing
from pathlib import Path

import anyio
import psutil

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.local.forkserver import ForkServer
from kernel_gateway.wire.erase import erase
from kernel_gateway.wire.launch import LauncherSpec


async def _main() -> str | None:
    try:
        with closing(ForkServer(LauncherSpec())) as forks:
            await forks.ready()
    except HostError as error:
        return str(error)
    (place := Path(sys.prefix)).joinpath("proved").touch()
    programs = (process.info["cmdline"] for process in psutil.process_iter(["cmdline"]))
    in_use = {Path(command[0]).parent.parent for command in programs if command}
    for earlier in set(place.parent.iterdir()) - in_use - {place}:
        erase(earlier)
    return None


if __name__ == "__main__":
    sys.exit(anyio.run(_main))
