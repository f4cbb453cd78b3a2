"""What each hand-written speed-up is worth: the gateway with that one taken out, beside the whole gateway.

    .venv/bin/python benchmarks/speedups.py

The product has no such switches. Each subject is the real command, patched as it starts. The first row takes nothing
out, and so shows the noise.
"""

import random
import statistics
import sys
import tempfile
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
from kernels import timed
from peers import connect, subjects

PROCESSES, ROUNDS = 4, 40  # two processes that run the same code can differ by some per cent for as long as they live
WORK = {"40 calls": "for _ in range(40): tools.up.rows(n=1)", "1+1": "", "10,000 rows": "tools.up.rows(n=10_000)"}
WHOLE = "The whole gateway"
# A patch for the gateway, and one for its kernel.
CUTS = {
    WHOLE: ("", ""),
    "Nothing": ("", ""),
    "Direct calls to stdio servers": (
        """
import dataclasses, kernel_gateway.tools.upstreams.tool_list as it
it.ReadyServer = lambda *parts, make=it.ReadyServer: dataclasses.replace(make(*parts), direct=None)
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


async def main(folder: Path) -> None:
    _, gateway = subjects(folder, [])
    samples = defaultdict[tuple[str, str], list[float]](list)
    for _ in range(PROCESSES):
        async with AsyncExitStack() as stack:
            clients = {}
            for name, (in_gateway, in_kernel) in CUTS.items():
                clients[name] = await connect(stack, folder, [sys.executable, "-c", in_gateway + SERVE])
                await gateway.run(clients[name], f"{in_kernel}\ntools.up.rows(n=1)", "2", 2)
            for work, code in WORK.items():
                for _ in range(ROUNDS if "rows(n=10" not in code else ROUNDS // 8):
                    for name in random.sample(list(CUTS), len(CUTS)):
                        with timed(samples[name, work]):
                            await gateway.run(clients[name], code, "2", 2)
    whole = {work: statistics.median(samples[WHOLE, work]) for work in WORK}
    print(f"{'':32}", *(f"{work:>12}" for work in WORK))
    print(f"{WHOLE:32}", *(f"{whole[work]:9.2f} ms" for work in WORK))
    for name in list(CUTS)[1:]:
        print(f"{name:32}", *(f"{statistics.median(samples[name, work]) / whole[work]:11.2f}x" for work in WORK))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        anyio.run(main, Path(scratch))
