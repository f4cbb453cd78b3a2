"""What each hand-written speed-up is worth: the gateway with that one taken out, beside the whole gateway.

    .venv/bin/python benchmarks/speedups.py

The product has no such switches. Each subject is the real command, patched as it starts. The first row takes nothing
out, and so shows the noise.
"""

import json
import statistics
import sys
import tempfile
import time
import timeit
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path
from unittest.mock import patch

import anyio
from kernels import timed
from peers import connect, subjects

from kernel_gateway.tools import raw_json

PAIRS = 3  # two processes that run the same code can differ by some per cent for as long as they live
# Each with its number of rounds.
WORK = {
    "1+1": ("", 100),
    "40 calls": ("for _ in range(40): tools.up.rows(n=1, page=random.randrange(10_000))", 25),
    "10,000 rows": ("tools.up.rows(n=10_000)", 12),
}
# A patch for the gateway, and one for its kernel.
CUTS = {
    "Nothing": ("", ""),
    "Direct calls to stdio servers": (
        """
from kernel_gateway.tools.upstreams.tool_list import ToolList
ToolList._direct = property(lambda _: None, lambda *_: None)
""",
        "",
    ),
    "Large results kept as text": ("import kernel_gateway.tools.raw_json as it; it._LARGE_BYTES = 2**40", ""),
    "Learning from results lazily": (
        """
from kernel_gateway.privacy.learn.backlog import Backlog
Backlog.add = lambda self, data, add=Backlog.add: add(self, data) or self.learn_all()
""",
        "",
    ),
    "asyncio's streams to kernels": (
        "import anyio.abc, kernel_gateway.hosts.local.host as it; it.AsyncioStream = anyio.abc.UNIXSocketStream",
        "",
    ),
    "One task for a kernel's calls": (
        """
from kernel_gateway.sessions.kernels.driver import KernelDriver
KernelDriver._keep_serving = lambda self, link, first: self._serve(link, first.pop())
""",
        "",
    ),
    "A caller reads its own reply": (
        "",
        "from kernel_gateway.kernel.channel import Channel; Channel.request = lambda self, *it: self.send(*it)()",
    ),
    "Remembering short clean texts": (
        """
import kernel_gateway.privacy.vault as it
it.Vault._untouched = property(lambda _: {}, lambda *_: None)
""",
        "",
    ),
    "Passing over counts": ("import kernel_gateway.privacy.vault as it; it._ARE_COUNTS = lambda _: None", ""),
}
SERVE = "\nfrom kernel_gateway.cli import main; main(['--config', 'gateway.toml'])"


async def ratios(folder: Path, cut: tuple[str, str]) -> list[float]:
    """Returns, for each kind of work, how many times as long it takes with the cut."""
    _, gateway = subjects(folder, [])
    samples = defaultdict[tuple[str, bool], list[float]](list)
    for _ in range(PAIRS):
        async with AsyncExitStack() as stack:
            clients = {}
            for is_cut, (in_gateway, in_kernel) in {False: ("", ""), True: cut}.items():
                clients[is_cut] = await connect(stack, folder, [sys.executable, "-c", in_gateway + SERVE])
                await gateway.run(clients[is_cut], f"{in_kernel}\nimport random; tools.up.rows(n=1)", "2", 2)
            for work, (code, rounds) in WORK.items():
                for number in range(2 * rounds):
                    is_cut = number % 4 in (1, 2)  # each goes first in turn
                    with timed(samples[work, is_cut]):
                        await gateway.run(clients[is_cut], code, "2", 2)
    return [statistics.median(samples[work, True]) / statistics.median(samples[work, False]) for work in WORK]


def reading_ratio() -> float:
    """Returns how many times the CPU a million rows take in the gateway when they are not kept as text."""
    text, seconds = json.dumps([{"id": n, "email": f"person{n}@example.com"} for n in range(10**6)]), []
    for threshold in (raw_json._LARGE_BYTES, 2**40):
        with patch.object(raw_json, "_LARGE_BYTES", threshold):
            work = timeit.repeat(lambda: raw_json.encode(raw_json.parse(text)), "gc.enable()", time.process_time, 3, 1)
        seconds.append(min(work))
    return seconds[1] / seconds[0]


async def main(folder: Path) -> None:
    print(f"{'Time without':32}", *(f"{work:>12}" for work in WORK))
    for name, cut in CUTS.items():
        print(f"{name:32}", *(f"{ratio:11.2f}x" for ratio in await ratios(folder, cut)), flush=True)
    print(f"Reading a million rows, if they are not kept as text: {reading_ratio():.1f}x the CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        anyio.run(main, Path(scratch))
