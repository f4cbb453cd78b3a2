"""The gateway with its kernels on a node, beside the same gateway with kernels of its own.

    .venv/bin/python benchmarks/nodes.py [command] [ssh] [podman] [ray]

The nodes are on this machine, so a real network or virtual machine adds its delay. Ray's two are in a network
namespace that has only loopback. All but `command` need what the tests need.
"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anyio
from kernels import Samples, print_table, timed

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import nodes
from tests.support.agent import Agent, served
from tests.support.cluster import cluster, obstacle

UPSTREAM = {"command": sys.executable, "args": [str(Path(__file__).absolute().with_name("upstream.py"))]}
ROUNDS = 5
# The code, how often it runs in a round, and what its time is divided by.
CELLS = {
    "Warm 1+1 (ms)": ("1+1", 100, 1),
    "A cell of 40 tool calls (ms)": ("for _ in range(40): tools.up.rows(n=1)", 10, 1),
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


@contextmanager
def node(way: str) -> Iterator[tuple[dict[str, Any], Sequence[str]]]:
    """Yields the settings that put kernels on such a node, and the words that go before a gateway's command."""
    if way != "ray":
        with nodes.setting(way) as sandbox:
            yield {"sandbox": sandbox}, ()
        return
    if why := obstacle():
        sys.exit(f"This benchmark {why}.")
    with cluster() as ray:
        for each in (ray.add_node(), ray.add_node()):
            each.started()
        yield {"cluster": ray.settings}, ray.prefix


async def main(way: str, here: Path, there: Path) -> None:
    settings = {"servers": {"up": UPSTREAM}}
    local: Samples = defaultdict(list)
    remote: Samples = defaultdict(list)
    with node(way) as (placing, prefix):
        async with (
            served(here, settings, prefix=prefix) as alone,
            served(there, settings | placing, prefix=prefix) as with_node,
        ):
            for _ in range(ROUNDS):
                await measure(alone, local)
                await measure(with_node, remote)
    print(f"In the column Gateway, kernels are reached through {way}.")
    print_table("Local", local, remote)


if __name__ == "__main__":
    for way in sys.argv[1:] or (*nodes.WAYS, "ray"):
        with tempfile.TemporaryDirectory() as here, tempfile.TemporaryDirectory() as there:
            anyio.run(main, way, Path(here), Path(there))
