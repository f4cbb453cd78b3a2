"""What `wide.py` measures with: a gateway behind each interface, and the time, CPU, stall and memory of some work."""

import os
import re
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.lab.server import running_lab
from tests.support.agent import COMMAND, Agent, served
from tests.support.cluster import Cluster
from tests.support.person import command, notebook
from tests.support.service import Service, serving, tokens

HERE = Path(__file__).parent
UPSTREAM = {"up": {"command": sys.executable, "args": [str(HERE / "upstream.py")]}}
HTTP = {"tokens": tokens("a"), "limits": {"requests_per_second": 10**6}}


@dataclass
class Bench:
    """One size of one group, through one door."""

    folder: Path
    door: str
    size: int
    figures: dict
    ray: Cluster | None
    agent: Agent | None = None
    other: Agent | None = None
    process: psutil.Process | None = None
    service: Service | None = None

    def note(self, name, seconds, cpu=None, stall=None, door=None, peak=None):
        self.figures[name, door or self.door].append((self.size, seconds, cpu, stall, peak))

    @asynccontextmanager
    async def timing(self, name, door=None):
        def cpu():
            return sum(self.process.cpu_times()[:2] if self.process else os.times()[2:4])

        def megabytes():
            return int(re.search(r"VmHWM:\s+(\d+)", (proc / "status").read_text())[1]) // 1000

        async def look_on():
            while self.other and not is_done:
                asked = time.perf_counter()
                await self.other.ok("1+1")
                stalls.append(time.perf_counter() - asked)
                await anyio.sleep(0.02)

        if proc := self.process and sys.platform == "linux" and Path(f"/proc/{self.process.pid}"):
            (proc / "clear_refs").write_text("5")  # the peak starts again
            before = megabytes()
        stalls, is_done, started, used = [], False, time.perf_counter(), cpu()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(look_on)
            yield
            seconds, used, is_done = time.perf_counter() - started, cpu() - used, True
        self.note(name, seconds, used, max(stalls, default=None), door, megabytes() - before if proc else None)

    async def time(self, name, work, door=None):
        async with self.timing(name, door):
            answer = await work
        assert not getattr(answer, "is_error", False), answer
        return answer

    async def command(self, name, *arguments):
        status, output, errors = await self.time(name, command(self.folder, *arguments), "command")
        assert status == 0, errors
        return output

    async def piped(self, name, text, *arguments, **options):
        work = anyio.run_process([COMMAND, *map(str, arguments)], input=text.encode(), **options)
        return (await self.time(name, work, "command")).stdout.decode()

    @asynccontextmanager
    async def gateway(self, start=None, client=None, **settings):
        """`start` names the row for the time from the start of the process to its first result.

        `client` has the options of the SDK's client.
        """
        settings, client = {"servers": UPSTREAM, "limits": {"timeout": 600}, **settings}, client or {}
        async with AsyncExitStack() as stack:
            started = time.perf_counter()
            if self.door == "HTTP":
                settings["http"] = HTTP | settings.get("http", {})
                self.service = await stack.enter_async_context(serving(self.folder, settings))
                agent = await stack.enter_async_context(self.service.agent("a", **client))
                self.process = psutil.Process(self.service.process.pid)
            elif self.door == "Ray":
                settings["cluster"] = self.ray.settings
                agent = await stack.enter_async_context(served(self.folder, settings, prefix=self.ray.prefix))
                self.process = agent.process.children()[0]  # below nsenter
            else:
                agent = await stack.enter_async_context(served(self.folder, settings, **client))
                self.process = agent.process
            self.agent = await agent.started()
            await self.agent.ok("1+1")
            if start:
                self.note(start, time.perf_counter() - started, sum(self.process.cpu_times()[:2]))
            self.other = await agent.started()
            await self.other.ok("1+1")
            yield self.agent
            self.other = self.process = None

    @asynccontextmanager
    async def attached(self, name):
        async with notebook(self.folder) as person:
            assert (await self.time(name, person.run(f"%attach {self.agent.session}\n1"), "attach")).result == "1"
            yield person

    @asynccontextmanager
    async def panel(self):
        """Yields a function that times one of the panel's routes."""

        async def ask(name, route, method="GET", **options):
            return (await self.time(name, http.request(method, route, **options), "panel")).raise_for_status()

        async with running_lab(self.folder / "lab", self.folder / "config.toml") as lab, lab.client() as http:
            gateway, self.process = self.process, psutil.Process(lab.process.pid)
            await http.get("approvals")
            yield ask
            self.process = gateway
