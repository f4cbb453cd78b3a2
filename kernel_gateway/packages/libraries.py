"""Downloading the libraries that the gateway's own code needs on a node.

This runs on the gateway's machine, so the user's index, login and certificates are used and never reach the node.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import anyio
import uv

from kernel_gateway.config.tables import PackageSettings
from kernel_gateway.errors import HostError
from kernel_gateway.packages import indexes
from kernel_gateway.packages.errors import PackageError, TooLarge
from kernel_gateway.packages.subprocesses import InstallRun
from kernel_gateway.wire.interpreter import this_interpreter


async def download_libraries(
    settings: PackageSettings, requirements: Sequence[str], python: str, machine: str, folder: Path
) -> Path:
    """Unpacks wheels for that Python version and processor on Linux into a folder in `folder`, and returns it.

    Each is of the version that the gateway itself has, if that fits. Raises HostError.
    """
    wanted, pins, site = folder / "requirements.in", folder / "requirements.txt", folder / "site"
    wanted.write_text("\n".join(requirements), encoding="utf-8")
    pins.write_text(await anyio.to_thread.run_sync(_installed), encoding="utf-8")  # uv prefers what its output has
    job = InstallRun(folder, settings.max_mb * 2**20)
    try:
        environment = indexes.uv_environment(settings.index_url)
        options = ["--no-config", "--no-progress", "--no-python-downloads", "--no-sources", "--only-binary=:all:"]
        options += ["--cache-dir=uv", "--python", sys.executable, f"--python-version={python}"]
        options += [f"--python-platform={machine}-manylinux_2_28"]
        options += ["--no-index"] if "UV_NO_INDEX" in environment else []
        with anyio.fail_after(settings.timeout):
            await job.run([uv.find_uv_bin(), "pip", "compile", *options, "--quiet", wanted, "-o", pins], environment)
            options += ["--no-deps", "--link-mode=hardlink", f"--target={site}", f"--requirements={pins}"]
            await job.run([uv.find_uv_bin(), "pip", "install", *options], environment)
    except TimeoutError:
        raise HostError(f"Downloading libraries took over {settings.timeout:g} s (packages.timeout).") from None
    except TooLarge:
        raise HostError(f"The libraries take over {settings.max_mb} MB (packages.max_mb).") from None
    except PackageError as error:
        raise HostError(f"Libraries could not be downloaded: {error}") from None
    return site


def _installed() -> str:
    return "\n".join(f"{name}=={each.version}" for name, each in this_interpreter().distributions.items())
