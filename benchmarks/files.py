"""How fast a file enters and leaves a workspace by each way, and how much the gateway's memory grows meanwhile.

python benchmarks/files.py [MEGABYTES]
"""

import hashlib
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import anyio
from mcp_types import ElicitResult

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.agent import served
from tests.support.service import serving, tokens

PIECE = 2**20
SETTINGS = {"limits": {"timeout": 600, "wait_seconds": 600}}


def digest(path):
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha1").digest()


def megabytes(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


@contextmanager
def measured(way, pid, floor):
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # the peak starts again
    before, started = megabytes(pid, "VmRSS"), time.perf_counter()
    yield
    took = time.perf_counter() - started
    print(f"{way:14} {took:6.2f} s, {took / floor:4.1f}x a copy; grew {megabytes(pid, 'VmHWM') - before:3.0f} MB")


def copy_seconds(source):
    started = time.perf_counter()
    with open(shutil.copyfile(source, copy := source.with_name("copy"))) as file:
        os.fsync(file.fileno())
    took = time.perf_counter() - started
    copy.unlink()
    return took


def check(path, source):
    assert digest(path) == digest(source)
    path.unlink()


async def approve(*_):
    return ElicitResult(action="accept", content={"approve": True})


async def on_stdio(folder, source, floor):
    async with served(folder, SETTINGS, elicitation_callback=approve) as gateway:
        agent, pid = await gateway.started(), gateway.process.pid
        await agent.ok("import os; open('small.txt', 'w').close()")
        with measured("request_file", pid, floor):
            await agent.ok(f"path = request_file({str(source)!r})")
        with measured("deliver", pid, floor):
            await agent.ok("deliver(path)")
        check(folder / "outbox" / source.name, source)
        await agent.ok("os.remove(path)")
        with measured("put", pid, floor):
            await agent.command("put", agent.session, source)
        with measured("get", pid, floor):
            await agent.command("get", agent.session, source.name, "-o", folder / "got")
        check(folder / "got", source)
        for times in (1, 100):
            took = []
            for _ in range(9):
                started = time.perf_counter()
                await agent.ok(f"for _ in range({times}): deliver('small.txt')")
                took.append(time.perf_counter() - started)
            print(f"A cell that delivers an empty file {times} times: {statistics.median(took) * 1000:.0f} ms")


async def over_http(folder, source, floor):
    async def pieces():
        with source.open("rb") as file:
            while piece := file.read(PIECE):
                yield piece

    settings = SETTINGS | {"http": {"tokens": tokens("alice")}}
    async with serving(folder, settings) as service, service.agent("alice") as gateway, service.http("alice") as http:
        agent, pid = await gateway.started(), service.process.pid
        await agent.ok("1")
        with measured("HTTP upload", pid, floor):
            headers = {"Kernel-Gateway-Session": agent.session}
            (await http.put(f"/files/{source.name}", content=pieces(), headers=headers)).raise_for_status()
        with measured("HTTP link", pid, floor), open(folder / "got", "wb") as file:
            async with http.stream("GET", await agent.ok(f"print(end=deliver({source.name!r}))")) as response:
                async for piece in response.aiter_raw():
                    file.write(piece)
        check(folder / "got", source)


async def main(size):
    with tempfile.TemporaryDirectory() as disk:
        with open(source := Path(disk, "large.bin"), "wb") as file:
            for _ in range(size):
                file.write(os.urandom(10**6))
            os.fsync(file.fileno())
        floor = statistics.median(copy_seconds(source) for _ in range(3))
        print(f"Copying {size:,} MB and syncing it: {floor:.2f} s")
        for way in (on_stdio, over_http):
            with tempfile.TemporaryDirectory() as folder:
                await way(Path(folder), source, floor)


if __name__ == "__main__":
    anyio.run(main, int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
