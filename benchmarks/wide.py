"""Each feature through each interface, at a small size and a large one.

    .venv/bin/python benchmarks/wide.py [--ray] [GROUP ...]

Growth is the large time over the small. It should stay under Sizes, the large size over the small. CPU is the gateway's
own at the large size, or a command's. Stall is the worst that another session's 1+1 took meanwhile. Each figure is one
run. Settings are the defaults, except that no ranking model is loaded, a cell may take ten minutes and HTTP has no
rate limit.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import anyio
import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.agent import Agent, served
from tests.support.cluster import Cluster, cluster, obstacle
from tests.support.person import command, notebook
from tests.support.service import serving, tokens

HERE = Path(__file__).parent
UPSTREAM = {"up": {"command": sys.executable, "args": [str(HERE / "upstream.py")]}}
ROW = "{:48}{:9}{:>10}{:>10}{:>10}{:>8}{:>7}{:>8}{:>10}"
VERBS = "get list create update delete search send close move archive".split()
NOUNS = "issue invoice message file event contact order ticket page branch".split()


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

    def note(self, name, seconds, cpu=None, stall=None, door=None):
        self.figures[name, door or self.door].append((self.size, seconds, cpu, stall))

    @asynccontextmanager
    async def timing(self, name, door=None):
        def cpu():
            return sum(self.process.cpu_times()[:2] if self.process else os.times()[2:4])

        async def look_on():
            while self.other and not is_done:
                asked = time.perf_counter()
                await self.other.ok("1+1")
                stalls.append(time.perf_counter() - asked)
                await anyio.sleep(0.02)

        stalls, is_done, started, used = [], False, time.perf_counter(), cpu()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(look_on)
            yield
            seconds, used, is_done = time.perf_counter() - started, cpu() - used, True
        self.note(name, seconds, used, max(stalls, default=None), door)

    async def time(self, name, work, door=None):
        async with self.timing(name, door):
            answer = await work
        assert not getattr(answer, "is_error", False), answer
        return answer

    async def command(self, name, *arguments):
        status, output, errors = await self.time(name, command(self.folder, *arguments), "command")
        assert status == 0, errors
        return output

    @asynccontextmanager
    async def gateway(self, start=None, **settings):
        """`start` names the row for the time from the start of the process to its first result."""
        settings = {"servers": UPSTREAM, "limits": {"timeout": 600}, **settings}
        async with AsyncExitStack() as stack:
            started = time.perf_counter()
            if self.door == "HTTP":
                service = await stack.enter_async_context(
                    serving(
                        self.folder,
                        settings | {"http": {"tokens": tokens("a"), "limits": {"requests_per_second": 10**6}}},
                    )
                )
                agent, self.process = (
                    await stack.enter_async_context(service.agent("a")),
                    psutil.Process(service.process.pid),
                )
            elif self.door == "Ray":
                settings["cluster"] = self.ray.settings
                agent = await stack.enter_async_context(served(self.folder, settings, prefix=self.ray.prefix))
                self.process = agent.process.children()[0]  # below nsenter
            else:
                agent = await stack.enter_async_context(served(self.folder, settings))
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


async def rows(bench, kind="Rows", language="python", **settings):
    n, is_whole = bench.size, kind == "Rows" and bench.door == "stdio"
    fetch = f"rows = tools.up.rows(n={n})" if language == "python" else f"const rows = await tools.up.rows({{n: {n}}})"
    async with bench.gateway(**settings) as agent:
        await agent.ok("1", language=language)
        await bench.time(f"{kind}: fetch", agent.ok(fetch, language=language))
        assert "[EMAIL_" in await bench.time(f"{kind}: print one", agent.ok("rows[7]", language=language))
        if bench.door == "HTTP":
            await agent.manage("close")
            return
        if language == "python":
            await bench.time(f"{kind}: checkpoint, from going quiet", agent.saved(3))
        if is_whole:
            await bench.time("Rows: status", agent.manage("status"))
            async with bench.attached("Rows: %attach") as person:
                await bench.time("Rows: print a few", person.run("rows[-3:]"), "attach")
                await bench.time("Rows: complete", person.complete("rows[0]['"), "attach")
        fork = await bench.time(f"{kind}: fork", agent.manage("fork"))
        await replace(agent, session=fork.meta["session"]).manage("close")
        await agent.ok("rows[8]", language=language)
        ending = time.perf_counter()
    bench.note(f"{kind}: hibernate, as the gateway ends", time.perf_counter() - ending)
    async with bench.gateway(**settings) as later:
        woken = replace(later, session=agent.session)
        assert "[EMAIL_" in await bench.time(f"{kind}: wake and print one", woken.ok("rows[9]", language=language))
        await woken.manage("close")
    if is_whole:
        await bench.command("Rows: notebook", "notebook", agent.session)


async def unread(bench):
    """A result of under 64 MB is learned from only when something could be quoting it."""
    fetch = f"rows = tools.up.rows(n={bench.size}); "
    async with bench.gateway() as agent:
        await agent.ok(fetch)
        await agent.manage("close")  # the upstream has now made its rows
        for name, code in (
            ("count", "len(rows)"),
            ("print one", "rows[7]"),
            ("send one", "tools.up.rows(n=1, to=rows[7])"),
            ("send 1,000", "tools.up.rows(n=1, to=rows[:1000])"),
        ):
            async with agent.new_session() as fresh:
                await bench.time(f"Unread rows: fetch and {name}", fresh.ok(fetch + code))
        async with agent.new_session() as fresh:
            await fresh.ok(fetch)
            await bench.time("Unread rows: status", fresh.manage("status"))
        async with notebook(bench.folder) as person, agent.new_session() as fresh:
            await person.run(f"%attach {fresh.session}")
            await bench.time("Unread rows: fetch and print one", person.run(f"{fetch}print(rows[7])"), "attach")


async def sealed(bench):
    await rows(bench, "Sealed rows", pii={"mode": "sealed"})


async def typescript(bench):
    await rows(bench, "TypeScript rows", "typescript")


async def tools(bench):
    chance = random.Random(0)

    def tool(number):
        verb, noun = VERBS[number % 10], NOUNS[number // 10 % 10]
        words = " ".join(
            f"{chance.choice(VERBS + NOUNS)}{chance.choice('bdfgklm')}{chance.choice('aeiou')}" for _ in range(30)
        )
        fields = {f"{name}_id": {"type": "string", "description": words[:60]} for name in chance.sample(NOUNS, 5)}
        schema = {"type": "object", "properties": fields}
        return {"name": f"{verb}_{noun}_{number}", "description": f"{verb} a {noun}. {words}", "inputSchema": schema}

    (catalog := bench.folder / "catalog.json").write_text(json.dumps({"x": list(map(tool, range(bench.size)))}))
    servers = {"x": {"command": sys.executable, "args": [str(HERE / "catalog_server.py"), str(catalog), "x"]}}
    async with bench.gateway("Tools: start", servers=servers) as agent:
        await bench.time("Tools: listing", agent.client.list_tools())
        await bench.time("Tools: first search", agent.call("search_tools", query="send a message"))
        await bench.time("Tools: search", agent.call("search_tools", query="remove an invoce"))
        await bench.time("Tools: describe", agent.call("describe_tools", names=["x.get_issue_0"]))
        await bench.time("Tools: print(tools.x)", agent.ok("print(tools.x)"))
        assert "get_issue_0" in await bench.time("Tools: a misspelt name", agent.fails("tools.x.get_isue_0()"))
        async with bench.timing("Tools: describe a misspelt name"):
            assert "get_issue_0" in (await agent.call("describe_tools", names=["x.get_isue_0"])).text
    if bench.door == "stdio":
        await bench.command("Tools: tools QUERY", "tools", "send a message")


async def cells(bench):
    async with bench.gateway() as agent:
        for number in range(bench.size):
            await agent.ok(f"x = {number}; x" + "; len(tools.up.rows(n=1))" * (number % 10 == 0))
        await bench.time("Cells: one more", agent.ok("x"))
        await bench.time("Cells: fork", agent.manage("fork"))
        if bench.door == "stdio":
            async with bench.attached("Cells: %attach") as person:
                await bench.time("Cells: one more", person.run("x"), "attach")
            await bench.command("Cells: notebook, live", "notebook", agent.session)
    async with bench.gateway() as later:
        await bench.time("Cells: wake", replace(later, session=agent.session).ok("x"))
    if bench.door != "stdio":
        return
    for name, *arguments in (("notebook",), ("replay",), ("audit", "--session"), ("run", "-c", "x", "--session")):
        await bench.command(f"Cells: {name}", name, *arguments, agent.session)


async def sessions(bench):
    from kernel_gateway.journal.records import SessionHeader
    from kernel_gateway.journal.store import SessionStore

    store = SessionStore(bench.folder / "state", 7)
    for _ in range(bench.size):
        handle, made = store.create()
        made.write_header(SessionHeader(handle, "local", time.time()))
        with made.read() as journal:
            journal.begin_entry(1, "up.rows", "{}")
    await anyio.sleep(2)  # a journal that has only just been written is read the slow way
    async with bench.gateway("Sessions: start") as agent:
        await bench.time("Sessions: new", agent.manage("new"))
        if bench.door != "stdio":
            return
        async with bench.attached("Sessions: %attach") as person:
            await bench.time("Sessions: complete a handle", person.complete("%attach s_"), "attach")
    await bench.command("Sessions: sessions", "sessions")
    await bench.command("Sessions: audit", "audit")
    await bench.command("Sessions: run", "run", "-c", "1")
    await bench.command("Sessions: --help", "--help")


async def calls(bench):
    async with bench.gateway() as agent:
        await agent.ok("tools.up.rows(n=1)")
        await bench.time("Calls: a loop", agent.ok(f"for _ in range({bench.size}): tools.up.rows(n=1)"))
        await bench.time("Calls: .map", agent.ok(f"len(tools.up.rows.map([{{'n': 1}}] * {bench.size}))"))
        if bench.door != "stdio":
            return
        async with agent.new_session() as fresh:
            code = f"for row in tools.up.rows(n={bench.size - 1}): tools.up.rows(n=1, id=row['id'], state='dunned')"
            await bench.time("Calls: fetch, then one for each row", fresh.ok(code))
    for name, *arguments in (("audit", "--session"), ("notebook",), ("replay",)):
        await bench.command(f"Calls: {name}", name, *arguments, agent.session)


async def context(bench):
    given = {"rows": [{"id": n, "plan": "team", "note": "x" * 60} for n in range(bench.size)]}
    async with bench.gateway() as agent:
        await bench.time("Context: rows of 100 bytes", agent.ok("len(rows)", context=given))


async def output(bench):
    code = f"for n in range({bench.size}): print(n, f'person{{n}}@example.com')"
    async with bench.gateway() as agent:
        answer = await bench.time("Output: lines with an address", agent.run(code))
        await bench.time("Output: read_output", agent.call("read_output", cell=answer.meta["cell"], offset=10_000))
        if bench.door == "stdio":
            async with bench.attached("Output: %attach") as person:
                await bench.time("Output: lines with an address", person.run(code), "attach")


async def files(bench):
    async with bench.gateway() as agent:
        await bench.time("Files: write", agent.ok(f"for n in range({bench.size}): open(f'{{n}}.txt', 'w').write('x')"))
        await bench.time("Files: a cell", agent.ok("1+1"))
        await bench.time("Files: status", agent.manage("status"))
        fork = replace(agent, session=(await bench.time("Files: fork", agent.manage("fork"))).meta["session"])
        await bench.time("Files: the fork's first cell", fork.ok("open('0.txt').read()"))
        await bench.time("Files: close", agent.manage("close"))


ALL = ("stdio", "HTTP", "Ray")
GROUPS = {
    rows: (ALL, 10_000, 1_000_000),
    unread: (["stdio"], 5000, 500_000),
    sealed: (["stdio"], 10_000, 1_000_000),
    typescript: (["stdio", "Ray"], 10_000, 1_000_000),
    tools: (ALL, 100, 5000),
    cells: (ALL, 100, 10_000),
    sessions: (ALL, 10, 1000),
    calls: (ALL, 100, 10_000),
    context: (ALL, 1500, 150_000),
    output: (ALL, 1000, 100_000),
    files: (ALL, 200, 20_000),
}


async def main(names, wanted, ray):
    print(ROW.format("", "Through", "Size", "Small ms", "Large ms", "Growth", "Sizes", "CPU ms", "Stall ms"))
    for group, (doors, *sizes) in GROUPS.items():
        figures = defaultdict(list)
        for door in filter(wanted.__contains__, doors if group.__name__ in names else ()):
            for size in sizes:
                with tempfile.TemporaryDirectory() as folder:
                    await group(Bench(Path(folder), door, size, figures, ray))
        for (name, door), ((few, small, _, _), (many, large, cpu, stall)) in figures.items():
            small_ms, large_ms, *rest = ("" if it is None else f"{it * 1000:.0f}" for it in (small, large, cpu, stall))
            growth = f"{large / small:.1f}"
            print(ROW.format(name, door, f"{many:,}", small_ms, large_ms, growth, many // few, *rest), flush=True)


if __name__ == "__main__":
    known = [group.__name__ for group in GROUPS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(known)} (default: all)")
    parser.add_argument("--ray", action="store_true", help="with kernels on a two-node cluster, as in nodes.py")
    options = parser.parse_args()
    if unknown := set(options.groups).difference(known):
        parser.error(f"there is no group {unknown.pop()}")
    if options.ray and (why := obstacle()):
        parser.error(f"--ray {why}")
    with ExitStack() as stack:
        if ray := options.ray and stack.enter_context(cluster()):
            for node in (ray.add_node(), ray.add_node()):
                node.started()
        anyio.run(main, options.groups or known, ["Ray"] if ray else ["stdio", "HTTP"], ray)
