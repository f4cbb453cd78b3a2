"""The gateway, through MCP with default settings, beside a stock ipykernel driven by jupyter_client alone.

    .venv/bin/python benchmarks/kernels.py

Rounds alternate between the two. Only the ratios carry over to another machine.
"""

import argparse
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import anyio
import psutil
from jupyter_client.manager import KernelManager
from mcp import Client, StdioServerParameters

Run = Callable[[str], Awaitable[str]]
Samples = dict[str, list[float]]

NEW_SESSION = "New session to first result, many in a row (ms)"
WARM = "Warm 1+1 (ms)"
WARM_WITH_DATA = "Warm 1+1, holding 10,000 rows (ms)"
FLOOD = "A cell that prints 100 MB (ms)"
FLOOD_MEMORY = "Growth of peak memory in that cell (MB)"
MEMORY = "Memory (PSS) per extra session (MB)"

_ROWS = "rows = [{'id': n, 'email': f'person{n}@example.com'} for n in range(10_000)]"
_FLOOD = "for _ in range(1_000_000): print('x' * 99)"
_SETTLE_SECONDS = 1


class Stock:
    """Ready at the first `iopub_welcome`, without the 0.2 s that `wait_for_ready` adds."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Run]:
        name = tempfile.mkdtemp(dir=self._folder)
        manager = KernelManager(transport="ipc", ip=f"{name}/k", connection_file=f"{name}/k.json")
        manager.start_kernel(env={**os.environ, "IPYTHONDIR": str(self._folder)}, stderr=subprocess.DEVNULL)
        client = manager.client()
        client.context.reconnect_ivl = 5  # milliseconds; the default of 100 would flatter the gateway
        client.start_channels(stdin=False, hb=False, control=False)
        shell, iopub = client.shell_channel.socket, client.iopub_channel.socket

        async def run(code: str) -> str:
            request, text = client.execute(code), ""
            while True:
                _, message = client.session.recv(iopub, mode=0)
                if message["parent_header"].get("msg_id") == request:
                    text = message["content"].get("data", {}).get("text/plain", text)
                    if message["content"].get("execution_state") == "idle":
                        client.session.recv(shell, mode=0)
                        return text

        try:
            client.session.recv(iopub, mode=0)
            yield run
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


class Gateway:
    def __init__(self, client: Client) -> None:
        self._client = client

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Run]:
        made = await self._client.call_tool("manage_session", {"action": "new"})
        handle = made.meta["kernel_gateway"]["session"]

        async def run(code: str) -> str:
            result = await self._client.call_tool("execute_code", {"code": code, "session": handle})
            assert not result.is_error, result
            return result.content[0].text

        yield run
        await self._client.call_tool("manage_session", {"action": "close", "session": handle})


@contextmanager
def timed(samples: list[float], count: int = 1) -> Iterator[None]:
    started = time.perf_counter()
    yield
    samples.append((time.perf_counter() - started) * 1000 / count)


async def total_memory() -> float:
    """Of every process that this one started: for the gateway, that includes itself and each kernel's warden."""
    await anyio.sleep(_SETTLE_SECONDS)
    return sum(child.memory_full_info().pss for child in psutil.Process().children(recursive=True)) / 1e6


def peak_memory(*, restart: bool) -> float:
    total = 0
    for child in psutil.Process().children(recursive=True):
        if restart:
            Path(f"/proc/{child.pid}/clear_refs").write_text("5")
        total += int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text())[1])
    return total * 1024 / 1e6


async def one_round(subject: Stock | Gateway, samples: Samples, sessions: int, cells: int) -> None:
    async with AsyncExitStack() as stack:
        run = await stack.enter_async_context(subject.session())
        await run("1+1")
        before = await total_memory()
        # Back to back, so that the warm spare hides only the first.
        with timed(samples[NEW_SESSION], sessions):
            for _ in range(sessions):
                assert await (await stack.enter_async_context(subject.session()))("1+1") == "2"
        samples[MEMORY].append((await total_memory() - before) / sessions)
        for name, preparation in ((WARM, "pass"), (WARM_WITH_DATA, _ROWS)):
            await run(preparation)
            for _ in range(cells):
                with timed(samples[name]):
                    assert await run("1+1") == "2"
        before = peak_memory(restart=True)
        with timed(samples[FLOOD]):
            await run(_FLOOD)
        samples[FLOOD_MEMORY].append(peak_memory(restart=False) - before)


async def main(options: argparse.Namespace) -> None:
    stock: Samples = defaultdict(list)
    gateway: Samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "config.toml")).write_text(f"state_dir = 'state'\nsandbox.tier = '{options.tier}'")
        arguments = ["-m", "kernel_gateway", "serve", "--config", str(config)]
        for _ in range(options.rounds):
            await one_round(Stock(Path(folder)), stock, options.sessions, options.cells)
            async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
                await one_round(Gateway(client), gateway, options.sessions, options.cells)
    print_table("Stock", stock, gateway)


def print_table(title: str, baseline: Samples, gateway: Samples) -> None:
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(f"{'Medians':48}{title:>9}{'Gateway':>9}{'Ratio':>8}")
    for name in baseline:
        theirs, ours = statistics.median(baseline[name]), statistics.median(gateway[name])
        print(f"{name:48}{theirs:9.2f}{ours:9.2f}{ours / theirs:7.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sessions", type=int, default=40)
    parser.add_argument("--cells", type=int, default=500)
    parser.add_argument("--tier", choices=["auto", "namespaces", "landlock"], default="auto")
    anyio.run(main, parser.parse_args())
