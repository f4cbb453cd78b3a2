"""Installing pandas through the gateway, beside uv filling a folder from its own warm cache.

    .venv/bin/python benchmarks/packages.py

It needs the package index. The gateway runs from a new virtual environment, which has no pandas to reuse.
"""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import anyio
import uv
from kernels import Samples, print_table, timed
from mcp import Client, StdioServerParameters

ROOT = Path(__file__).parents[1]
ROUNDS = 7
FIRST = "Installing pandas, with an empty cache (ms)"
CACHED = "Installing pandas in a later session (ms)"
IMPORT = "The first `import pandas` after that (ms)"


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, capture_output=True)


async def install(client: Client, samples: Samples, row: str) -> None:
    session = (await client.call_tool("manage_session", {"action": "new"})).meta["kernel_gateway"]["session"]
    await client.call_tool("execute_code", {"session": session, "code": "1"})
    with timed(samples[row]):
        result = await client.call_tool("execute_code", {"session": session, "code": "1", "packages": ["pandas"]})
    assert "Installed pandas==" in result.content[-1].text, result
    with timed(samples[IMPORT]):
        result = await client.call_tool("execute_code", {"session": session, "code": "import pandas"})
    assert not result.is_error, result
    await client.call_tool("manage_session", {"session": session, "action": "close"})


def install_with_uv(python: Path, folder: Path, samples: Samples, row: str) -> None:
    """With bytecode, as in the gateway. The import includes starting Python."""
    target = tempfile.mkdtemp(dir=folder)
    options = "--python", python, "--cache-dir", folder / "uv", "--target", target, "--compile-bytecode"
    with timed(samples[row]):
        run(uv.find_uv_bin(), "pip", "install", *options, "pandas")
    with timed(samples[IMPORT]):
        run(python, "-c", "import sys; sys.path.insert(0, sys.argv[1]); import pandas", target)


async def main(folder: Path) -> None:
    python = folder / "venv/bin/python"
    run(uv.find_uv_bin(), "venv", "--python", sys.executable, folder / "venv")
    run(uv.find_uv_bin(), "pip", "install", "--python", python, "--compile-bytecode", ROOT)
    (config := folder / "config.toml").write_text('state_dir = "state"')
    serve = ["-m", "kernel_gateway", "serve", "--config", str(config)]
    baseline: Samples = defaultdict(list)
    gateway: Samples = defaultdict(list)
    async with Client(
        StdioServerParameters(command=str(python), args=serve, env=dict(os.environ), cwd=folder)
    ) as client:
        for row in [FIRST] + [CACHED] * ROUNDS:
            install_with_uv(python, folder, baseline, row)
            await install(client, gateway, row)
    print_table("uv", {row: baseline[row] for row in (FIRST, CACHED, IMPORT)}, gateway)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        anyio.run(main, Path(temporary))
