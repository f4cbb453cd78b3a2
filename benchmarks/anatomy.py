"""Where a small tool call's time goes: the gateway with one more part taken out in each row.

    .venv/bin/python benchmarks/anatomy.py

The product has no such switches. Each subject is the real command, patched as it starts.
"""

import statistics
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
from kernels import timed
from peers import UPSTREAM, connect, subjects

CALLS, ROUNDS = 40, 60
CUTS = {
    "All of it": "",
    "Without the journal's two commits": """
from kernel_gateway.journal.database import Database
Database.commit = lambda self: self._pending.clear()
""",
    "And without masking": """
from kernel_gateway.privacy.vault import Vault
Vault.admit = Vault.mask = lambda self, given, **_: given
""",
    "And without the upstream and its pipes": """
from kernel_gateway.tools.upstreams.stdio.direct import DirectCalls, TextBlock, TextResult
async def call(*_): return TextResult([TextBlock('[{"id": 1}]')])
DirectCalls.call = call
""",
}
SERVE = "from kernel_gateway.cli import main; main(['--config', 'gateway.toml'])"


async def main(folder: Path) -> None:
    _, gateway = subjects(folder, [])
    samples: dict[str, list[float]] = {name: [] for name in [*CUTS, "The floor: calling the upstream directly"]}
    async with AsyncExitStack() as stack:
        clients, cuts = {}, ""
        for name, cut in CUTS.items():
            clients[name] = await connect(stack, folder, [sys.executable, "-c", (cuts := cuts + cut) + SERVE])
        direct = await connect(stack, folder, [UPSTREAM["command"], *UPSTREAM["args"]])
        for _ in range(ROUNDS):
            for name, taken in samples.items():
                with timed(taken, CALLS):
                    if name in clients:
                        await gateway.run(clients[name], f"for _ in range({CALLS}): tools.up.rows(n=1)", "2", 2)
                    else:
                        for _ in range(CALLS):
                            await direct.call_tool("rows", {"n": 1})
    for name, taken in samples.items():
        print(f"{name:48}{statistics.median(taken) * 1000:5.0f} µs a call")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        anyio.run(main, Path(scratch))
