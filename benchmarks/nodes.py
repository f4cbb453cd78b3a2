"""The gateway with kernels on a two-node Ray cluster, beside the same gateway with kernels of its own.

    .venv/bin/python benchmarks/cluster.py

The cluster runs on this machine, in a network namespace that has only loopback, so a real network adds its delay.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import anyio
from kernels import Samples, print_table, timed

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.agent import Agent, served
from tests.support.cluster import Cluster, cluster, obstacle

UPSTREAM = {"command": sys.executable, "args": [str(Path(__file__).absolute().with_name("upstream.py"))]}
ROUNDS = 5
# The code, how often it runs in a round, and what its time is divided by.
CELLS = {
    "Warm 1+1 (ms)": ("1+1", 100, 1),
    "One tool call, of 200 in a cell (ms)": ("for _ in range(200): tools.up.rows(n=1)", 2, 200),
    "One tool call, of 1,000 by .map (ms)": ("tools.up.rows.map([{'n': 1}] * 1000);", 1, 1000),
    "Fetching 10,000 rows (ms)": ("assert len(tools.up.rows(n=10_000)) == 10_000", 5, 1),
    "A cell that prints 10 MB (ms)": ("for _ in range(100_000): print('x' * 99)", 1, 1),
}


async def measure(gateway: Agent, samples: Samples) -> None:
    async with gateway.new_session() as agent:
        for name, (code, times, parts) in CELLS.items():
            await agent.ok(code)
            for _ in range(times):
                with timed(samples[name]):
                    await agent.ok(code)
                samples[name][-1] /= parts


async def main(ray: Cluster, here: Path, there: Path) -> None:
    settings = {"servers": {"up": UPSTREAM}}
    local: Samples = defaultdict(list)
    remote: Samples = defaultdict(list)
    async with (
        served(here, settings, prefix=ray.prefix) as alone,
        served(there, settings | {"cluster": ray.settings}, prefix=ray.prefix) as clustered,
    ):
        for _ in range(ROUNDS):
            await measure(alone, local)
            await measure(clustered, remote)
    print("In the column Gateway, kernels are on the cluster.")
    print_table("Local", local, remote)


if __name__ == "__main__":
    if why := obstacle():
        sys.exit(f"This benchmark {why}.")
    with tempfile.TemporaryDirectory() as here, tempfile.TemporaryDirectory() as there, cluster() as ray:
        for node in (ray.add_node(), ray.add_node()):
            node.started()
        anyio.run(main, ray, Path(here), Path(there))
