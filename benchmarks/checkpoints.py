"""What saving costs a session that holds much data and gets a small cell now and then, and what it costs a small one.

python benchmarks/checkpoints.py [frames] [dicts] [small] [--seconds 60] [--gap 2.5] [--rounds 30]
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from kernel_gateway.sessions.kernels.pacing import QUIET_SECONDS
from tests.support.agent import served
from tests.support.service import serving

GATEWAY = "import sys; from kernel_gateway.cli import main; sys.exit(main())"
NO_SAVES = """
from kernel_gateway.sessions.keeper import Keeper
from kernel_gateway.sessions.kernels.saves import Saves
async def nothing(*_, **__): pass
Keeper.run = Saves.before_cell = nothing
"""
# The seconds before each cell. Those of the last kind have used up their prompt saves, so theirs follows a pause.
GAPS = {"a run of cells": [0] * 21, "a lone cell": [0], "6 cells 0.05 s apart": [0.05] * 6}
AFTERWARDS_SECONDS = QUIET_SECONDS + 0.6  # a warden checks the quota within 0.5 s of anything that its kernel does
DATA = {
    "frames": """
        import numpy as np, pandas as pd
        data = [pd.DataFrame(np.random.rand(4_194_304, 8), copy=False) for _ in range(4)]
    """,
    "dicts": """
        data = [
            {"id": n, "name": f"customer {n}", "email": f"c{n}@shop.test", "amount": n / 7, "status": "paid"}
            for n in range(1_330_000)
        ]
    """,
}


def tree(process):
    return [process, *process.children(recursive=True)]


def cpu_seconds(processes):
    total = 0.0
    for process in processes:
        with suppress(OSError):
            total += time.clock_gettime(~process.pid << 3 | 2)  # the id that clock_getcpuclockid computes
    return total


async def timed(agent, code):
    started = time.perf_counter()
    await agent.ok(code)
    return time.perf_counter() - started


async def large(kind, folder, seconds, gap):
    async with served(folder) as gateway:
        agent = await gateway.started()
        await agent.ok("count = 0")
        usual = []
        for _ in range(5):
            await anyio.sleep(1)
            usual.append(await timed(agent, "count += 0; print(1)"))
        started, first = time.perf_counter(), (await agent.run(DATA[kind])).meta["cell"]
        made = time.perf_counter()
        await agent.saved(first)
        print(f"{kind}: made in {made - started:.1f} s, and first saved {time.perf_counter() - made:.1f} s later")
        processes = tree(gateway.process)
        print(f"  held                 {max(it.memory_info().rss for it in processes) / 2**20:.0f} MB in the kernel")
        written, cpu, started = processes[0].io_counters().write_bytes, cpu_seconds(processes), time.perf_counter()
        times = []
        for number in range(1, round(seconds / gap) + 1):
            times.append(await timed(agent, "count += 1; print(1)"))
            await anyio.sleep(started + number * gap - time.perf_counter())
        share = (cpu_seconds(processes) - cpu) / (time.perf_counter() - started)
        print(f"  written since        {(processes[0].io_counters().write_bytes - written) / 2**20:.2f} MB")
        print(f"  CPU                  {share:.1%} of a core")
        print(f"  longest delay        {1000 * (max(times) - statistics.median(usual)):.1f} ms, of {len(times)} cells")
        last, checkpoint = first + len(times), agent.checkpoint()
        started = time.perf_counter()
        await agent.run("import os; os._exit(1)")
        print(f"  restored in          {time.perf_counter() - started:.1f} s")
        await agent.ok("assert len(data)")
        lost = len(times) - int(await agent.ok("count"))
        print(f"  cells lost in a crash: {lost} for small variables, {last - checkpoint.cell} for large ones")
        await agent.manage("close")


class SmallSession:
    """A small session on a gateway of its own, and the CPU time of each of that gateway's processes."""

    @classmethod
    @asynccontextmanager
    async def start(cls, folder, program):
        folder.mkdir()
        command = [sys.executable, "-c", program]
        async with serving(folder, flags=["--no-auth"], program=command) as running, running.agent() as client:
            agent = await client.started()
            await agent.ok(
                "import json; rows = [{'n': n} for n in range(20)]; count = 0\ndef total(): return len(rows)"
            )
            await anyio.sleep(3)
            session = cls(agent, tree(psutil.Process(running.process.pid)))
            await session.run([0] * 200)
            yield session

    def __init__(self, agent, processes):
        self.agent, self.cells = agent, 1
        self._processes = processes

    async def spent(self, work):
        before = cpu_seconds(self._processes)
        await work
        return 1000 * (cpu_seconds(self._processes) - before)

    async def run(self, gaps):
        """Runs a cell after each gap, and returns what each cost."""
        costs = []
        for gap in gaps:
            await anyio.sleep(gap)
            costs.append(await self.spent(self.agent.ok("count += 1")))
        self.cells += len(gaps)
        return costs


async def small(folder, rounds):
    """Takes a save's cost to be all the CPU time that follows the cells, less that of a gateway that never saves."""
    async with (
        SmallSession.start(folder / "saved", GATEWAY) as saved,
        SmallSession.start(folder / "unsaved", NO_SAVES + GATEWAY) as unsaved,
    ):
        cells, extra = defaultdict(list), defaultdict(list)

        async def measure(session, name, delay, afterwards):
            await anyio.sleep(delay)
            cells[session, name].append(await session.run(GAPS[name]))
            afterwards[session] = await session.spent(anyio.sleep(AFTERWARDS_SECONDS))
            assert session.agent.checkpoint().cell == (session.cells if session is saved else 0)

        await anyio.sleep(1)
        for number, name in itertools.product(range(rounds), GAPS):
            afterwards = {}
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(measure, saved, name, 0.25 * (number % 2), afterwards)
                tasks.start_soon(measure, unsaved, name, 0.25 * (1 - number % 2), afterwards)
            extra[name].append(afterwards[saved] - afterwards[unsaved])
            await anyio.sleep(number % 7 / 50)  # uneven, to keep out of step with the warden
    warm, bare = (
        statistics.median(cost for costs in cells[session, "a run of cells"] for cost in costs[11:])
        for session in (saved, unsaved)
    )
    cold = statistics.median(cost for (cost,) in cells[saved, "a lone cell"])
    print("small session, in CPU time of the gateway, the warden and the kernel:")
    print(f"  a warm cell on HTTP, straight after another  {warm:.2f} ms ({bare:.2f} ms where nothing is saved)")
    print(f"  the same, after a pause                      {cold:.2f} ms")
    for name, costs in extra.items():
        median, mean = statistics.median(costs), statistics.mean(costs)
        print(f"  a save after {name:<31} {median:.2f} ms (mean {mean:.2f}), or {median / warm:.2f} warm cells")
    both = cold + statistics.median(extra["a lone cell"])
    print(f"  a cell after a pause, with its save          {both:.2f} ms, or {both / warm:.2f} warm cells")


async def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=[*DATA, "small"])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--gap", type=float, default=2.5, help="seconds from one cell to the next")
    parser.add_argument("--rounds", type=int, default=30, help="for each figure of the small session")
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            if part == "small":
                await small(Path(folder), options.rounds)
            else:
                await large(part, Path(folder), options.seconds, options.gap)


if __name__ == "__main__":
    anyio.run(main)
