"""Each feature through each interface, at a small size and a large one.

    .venv/bin/python benchmarks/wide.py [--ray] [GROUP ...]

Growth is the large time over the small. It should stay under Sizes, the large size over the small. CPU is the gateway's
own at the large size, or JupyterLab's for the panel, or else a command's. Peak is how far that process's memory rose.
Stall is the worst that another session's 1+1 took meanwhile. Each figure is one run. Settings are the defaults, except
that no ranking model is loaded, a cell may take ten minutes and HTTP has no rate limit.
"""

import argparse
import base64
import csv
import json
import os
import random
import re
import sqlite3
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import anyio
import msgspec
from faker import Faker
from mcp_types import ElicitResult
from wide_bench import HERE, HTTP, UPSTREAM, Bench

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from kernel_gateway.journal.records import SessionHeader
from kernel_gateway.journal.store import SessionStore
from tests.support.agent import write_config
from tests.support.cluster import cluster, obstacle
from tests.support.collector import collecting
from tests.support.person import notebook
from tests.support.service import tokens
from tests.view.apps import APPS, View

ROW = "{:48}{:9}{:>10}{:>10}{:>10}{:>8}{:>7}{:>8}{:>10}{:>9}"
VERBS = "get list create update delete search send close move archive".split()
NOUNS = "issue invoice message file event contact order ticket page branch".split()


async def repeat(agent, code, times):
    for _ in range(times):
        await agent.ok(code)


def made_up(count):
    """Returns people from several countries."""
    Faker.seed(0)
    fakers = [Faker(locale, use_weighting=False) for locale in ("en_US", "en_GB", "de_DE", "es_ES", "fr_FR")]
    return [
        {"id": n, "name": it.name(), "email": it.email(), "phone": it.phone_number(), "street": it.street_address()}
        | {"plan": NOUNS[n % 7], "owes": n * 37 % 977}
        for n in range(count)
        for it in [fakers[n % len(fakers)]]
    ]


async def add_people(agent, count):
    with open(await agent.workspace() / "people.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([(everyone := made_up(count))[0], *map(dict.values, everyone)])


def copy_session(agent, count):
    """Stores that many copies of a session's record, each under a handle of its own."""
    store = SessionStore(agent.folder / "state", 7)
    with closing(sqlite3.connect(next(agent.stored.glob("*.db")))) as source, store.folder(agent.session).read() as it:
        header = it.header()
        for _ in range(count):
            handle, made = store.create()
            with closing(sqlite3.connect(made.path / next(agent.stored.glob("*.db")).name)) as target:
                source.backup(target)
            made.write_header(msgspec.structs.replace(header, handle=handle))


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


async def deliveries(bench):
    """Sealed, so that a text file's tokens are restored. A workbook's never are."""
    async with bench.gateway(pii={"mode": "sealed"}) as agent:
        await agent.ok(f"import pandas as pd; frame = pd.DataFrame(tools.up.rows(n={bench.size}))")
        await agent.ok("frame.to_csv('a.csv'); frame.to_json('a.json'); frame.to_html('a.html')")
        await agent.ok("open('a.md', 'w').write(open('a.csv').read().replace(',', ' | '))")
        for name in ("a.csv", "a.json", "a.html", "a.md"):
            await bench.time(f"Deliver: sealed rows as {name[2:]}", agent.ok(f"deliver({name!r})"))
    assert bench.door != "stdio" or "person7@example.com" in (bench.folder / "outbox/a.csv").read_text()


async def folders(bench):
    async def approve(*_):
        return ElicitResult(action="accept", content={"approve": True})

    paths = [bench.folder / f"{n}.csv" for n in range(bench.size)]
    for path in paths:
        path.write_text(f"id,total\n{path.stem},1\n" * 100)
    (large := bench.folder / "large.bin").write_bytes(os.urandom(bench.size * 10**5))
    async with bench.gateway(client={"elicitation_callback": approve}) as agent:
        if bench.door == "stdio":
            await bench.command("Copies: put many files", "put", agent.session, *paths)
            await bench.command("Copies: get their folder", "get", agent.session, ".", "-o", bench.folder / "all.zip")
        else:
            async with bench.service.http("a") as http, bench.timing("Copies: upload many files"):
                http.headers["Kernel-Gateway-Session"] = agent.session
                for path in paths:
                    (await http.put(f"/files/{path.name}", content=path.read_bytes())).raise_for_status()
        await bench.time("Copies: deliver their folder", agent.ok("deliver('.', 'all')"))
        await bench.time("Copies: deliver each", agent.ok(f"for n in range({bench.size}): deliver(f'{{n}}.csv')"))
        code = f"for n in range({bench.size}): deliver(b'%d' % n, 'same.txt')"
        await bench.time("Copies: deliver each under one name", agent.ok(code))
        if bench.door == "stdio":
            await bench.time("Copies: request_file, 100 kB each", agent.ok(f"request_file({str(large)!r})"))
        else:
            async with bench.service.http("a") as http:
                http.headers["Kernel-Gateway-Session"] = agent.session
                await bench.time("Copies: upload, 100 kB each", http.put("/files/b.bin", content=large.read_bytes()))
                made = await bench.time("Copies: make its link", agent.run("link = deliver('b.bin')"))
                await bench.time("Copies: download it", http.get(re.search(r"http://\S+", made.notices)[0]))
        await bench.time("Copies: close", agent.manage("close"))


async def people(bench):
    async with bench.gateway() as agent:
        await add_people(agent, bench.size)
        await agent.ok("import pandas as pd")
        for name, code in (
            ("read a CSV", "frame = pd.read_csv('people.csv')"),
            ("head", "frame.head()"),
            ("totals", "frame.groupby('plan').owes.sum()"),
            ("20 names, no heading", "print(*frame.name[-20:], sep='; ')"),
            ("20 more", "print(*frame.name[-40:-20], sep='; ')"),
            ("a hundredth, no heading", "print(frame[::101].to_csv(header=False))"),
            ("a hundredth, as a table", "print(frame[1::101].to_string())"),
        ):
            await bench.time(f"People: {name}", agent.ok(code))
        if bench.door == "stdio":
            async with bench.attached("People: %attach") as person:
                await bench.time("People: 20 more", person.run("print(*frame.name[42:62], sep='; ')"), "attach")


async def prose(bench):
    everyone, fake = made_up(bench.size + 1), Faker()
    text = "".join(
        f"Hi {to['name'].split()[-2]},\n\n{fake.paragraph(4)} I spoke to {fake.name()} about invoice {by['id']}. "
        f"Please send it to {by['street']}, or call {by['phone']}.\n\nBest regards,\n{by['name']}\n\n"
        for to, by in pairwise(everyone)
    )
    async with bench.gateway() as agent:
        (await agent.workspace() / "mail.txt").write_text(text, "utf-8")
        await bench.time("Prose: print the last mails", agent.ok("print((text := open('mail.txt').read())[-2000:])"))
        answer = await bench.time("Prose: print all", agent.run("print(text)"))
        shown = await bench.time("Prose: read every page", agent.read_all(answer.meta["cell"]))
        await bench.time("Prose: a cell after", agent.ok("print('Nothing more to do')"))
        if bench.door == "stdio":
            await bench.piped("Prose: reveal all", shown, "reveal", "--config", bench.folder / "config.toml")
            await bench.command("Prose: notebook", "notebook", agent.session)


async def figures(bench):
    async with bench.gateway() as agent:
        await add_people(agent, bench.size)
        await agent.ok("import pandas as pd, matplotlib.pyplot as plt; frame = pd.read_csv('people.csv'); plt.plot()")
        for kind, labels in (("plain", "frame.id.astype(str)"), ("personal", "frame.name")):
            draw = f"plt.barh({labels}, frame.owes); "
            await bench.time(f"Figure: show, {kind} labels", agent.ok(draw + "plt.show()"))
            await bench.time(f"Figure: save, {kind} labels", agent.ok(draw + "plt.savefig('a.png'); plt.close()"))


async def variables(bench):
    """There is a variable for every hundred instances or dates."""
    kinds = {
        "variables": f"globals().update({{f'v{{n}}': [n, str(n)] for n in range({bench.size // 100})}})",
        "instances": "import dataclasses\n@dataclasses.dataclass\nclass Row: id: int; tags: list\n"
        f"rows = [Row(n, [str(n)]) for n in range({bench.size})]",
        "dates": "import datetime as d\n"
        f"rows = [{{'at': d.datetime.fromtimestamp(n * 999, d.UTC), 'on': d.date.fromordinal(n + 1)}} "
        f"for n in range({bench.size})]",
    }
    handles = {}
    async with bench.gateway() as agent:
        for kind, code in kinds.items():
            handles[kind] = (fresh := await agent.started()).session
            await fresh.ok(code)
            name = f"Saving {kind}"
            await bench.time(f"{name}: checkpoint", fresh.saved(1))
            await bench.time(f"{name}: a cell", fresh.ok("x = 1"))
            await bench.time(f"{name}: status", fresh.manage("status"))
    async with bench.gateway() as later:
        for kind, handle in handles.items():
            await bench.time(f"Saving {kind}: wake", replace(later, session=handle).ok("x"))


async def polling(bench):
    """The cell prints 50 lines for each poll."""
    code = f"""
        import time
        for n in range({bench.size * 50}):
            print('updated', n, f'person{{n}}@example.com')
            if n % 50 == 0: time.sleep(0.02)
    """
    async with bench.gateway(client=APPS) as agent:
        view = await View.of(agent)
        await bench.time("Polling: none, to compare", agent.ok(code))
        async with bench.timing("Polling: read_output to the end"):
            answer = await agent.run(code.replace("person", "other"), wait=0)
            while answer.meta["status"] in ("running", "queued"):
                answer = await agent.call("read_output", wait=0.02)
        async with bench.timing("Polling: view_cell to the end"):
            answer = await agent.run(code.replace("person", "third"), wait=0)
            while (await view.call("view_cell", answer))["status"] in ("running", "queued"):
                await anyio.sleep(0.25)


async def viewing(bench):
    async with bench.gateway(client=APPS) as agent:
        view = await View.of(agent)
        await agent.ok(f"import pandas as pd; frame = pd.DataFrame(tools.up.rows(n={bench.size * 10}))")
        await agent.ok("pd.set_option('display.max_rows', None)")
        table = await bench.time("View: display a table", agent.run(f"frame[:{bench.size}]"))
        await bench.time("View: view_cell", view.call("view_cell", table))
        found = re.findall(r"\[EMAIL_\d+]", await agent.read_all(table.meta["cell"]))
        await bench.time("View: view_values", view.call("view_values", table, tokens=found))
        await bench.time("View: view_reveal", view.call("view_reveal", table, text=" and ".join(found)))
        data = base64.b64encode(os.urandom(bench.size * 4000)).decode()
        await bench.time("View: view_upload, 4 kB each", view.call("view_upload", table, name="a.bin", data=data))
        sent = await agent.run("deliver('a.bin')")
        (file,) = (await view.call("view_cell", sent))["files"]
        async with bench.timing("View: view_download"):
            for offset in range(0, bench.size * 4000, 600_000):
                await view.call("view_download", sent, id=file["id"], offset=offset)
        loop = await agent.run(f"for _ in range({bench.size}): tools.up.rows(n=1)")
        await bench.time("View: view_calls, of many", view.call("view_calls", loop))


async def history(bench):
    """One session with many cells."""
    async with bench.gateway(client=APPS) as agent:
        view, at = await View.of(agent), f"sessions/{agent.session}"
        for number in range(bench.size):
            last = await agent.run(f"v{number} = tools.up.rows(n=2); print('to{number}@example.com')")
        await bench.time("History: view_cell", view.call("view_cell", last))
        await bench.time("History: view_calls", view.call("view_calls", last))
        await bench.time("History: view_values", view.call("view_values", last, tokens=[last.text.strip()]))
        await bench.time("History: view_reveal", view.call("view_reveal", last, text=last.text))
        async with bench.panel() as ask:
            for route in ("cells", "calls", "calls?query=rows", "variables", "files", "deliveries", "notebook"):
                await ask(f"History: {route}", f"{at}/{route}")
            await ask("History: values", f"{at}/values", "POST", json=[last.text.strip()])
            await ask("History: search", "search?query=print")


async def stored(bench):
    """Many sessions, each of which has a few cells and some tokens."""
    async with bench.gateway() as agent:
        for code in ("rows = tools.up.rows(n=200)", "rows[:50]", "rows[77]"):
            text = await agent.ok(code)
    copy_session(agent, bench.size)
    await anyio.sleep(2)  # as in `sessions`
    async with bench.gateway("Stored: start", client=APPS, sessions={"listable": True}) as agent:
        await bench.time("Stored: list", agent.manage("list"))
        await bench.time("Stored: list again", agent.manage("list"))
        view, cell = await View.of(agent), await agent.run("1")
        await bench.time("Stored: view_reveal", view.call("view_reveal", cell, text=text))
        if bench.door == "stdio":
            async with bench.panel() as ask:
                for route in ("sessions", "search?query=rows"):
                    await ask(f"Stored: {route}", route)
                    await ask(f"Stored: {route} again", route)
    if bench.door == "stdio":
        await bench.piped("Stored: reveal", text, "reveal", "--config", bench.folder / "config.toml")
        return
    near = {"limits": HTTP["limits"] | {"stored_mb": 1000}}  # so that every request waits for the count
    async with bench.gateway("Stored: start, near stored_mb", http=near) as agent:
        await bench.time("Stored: 100 cells, near stored_mb", repeat(agent, "1", 100))


async def setup(bench):
    servers = {f"server{n}": UPSTREAM["up"] | {"env": {"API_KEY": f"key-{n}-0123456789"}} for n in range(bench.size)}
    rules = {"permissions": {"allow": [f"mcp__{name}__{verb}" for name in servers for verb in VERBS]}}
    projects = {tempfile.mkdtemp(dir=bench.folder): {"history": [{"display": "x" * 100}] * 20} for _ in range(30)}
    for name, document in (
        (".claude.json", {"projects": projects, "mcpServers": servers}),
        (".claude/settings.json", rules),
        (".codex/config.toml", None),
    ):
        (path := bench.folder / name).parent.mkdir(exist_ok=True)
        tables = (f'[mcp_servers.{it}]\ncommand = "{sys.executable}"\nargs = ["{it}.py"]\n' for it in servers)
        path.write_text(json.dumps(document, indent=2) if document else "\n".join(tables))
    (project := bench.folder / "project").mkdir()
    env = {"HOME": str(bench.folder), "PATH": os.environ["PATH"]}
    for client in ("claude-code", "codex"):
        await bench.piped(f"Servers: setup --dry-run {client}", " ", "setup", "--dry-run", client, env=env, cwd=project)


async def callers(bench):
    names = [f"caller{n}" for n in range(bench.size)]
    accounts = {name: {"servers": {"up": {"env": {"API_KEY": f"key-of-{name}-0123456789"}}}} for name in names}
    settings = {"servers": {"up": UPSTREAM["up"] | {"per_caller": True}}}
    settings["http"] = HTTP | {"tokens": tokens("a", *names), "callers": accounts}
    async with bench.gateway("Callers: start", **settings) as agent:
        async with bench.timing("Callers: ten connect and call a tool"):
            for name in names[-10:]:
                async with bench.service.agent(name) as theirs:
                    await (await theirs.started()).ok("tools.up.rows(n=1)")
        await bench.time("Callers: 100 cells", repeat(agent, "print('some text ' * 100)", 100))
        settings["http"]["tokens"] = tokens("a", "new", *names)
        write_config(bench.folder, {"limits": {"timeout": 600}, **settings})
        await bench.command("Callers: reload", "reload")


async def tracing(bench):
    with collecting() as collector:
        for state, settings in (("off", {}), ("on", {"tracing": {"endpoint": collector.url}})):
            async with bench.gateway(**settings) as agent:
                await agent.ok("tools.up.rows(n=1)")
                await bench.time(f"Tracing {state}: cells", repeat(agent, "1+1", bench.size))
                code = f"for _ in range({bench.size}): tools.up.rows(n=1)"
                await bench.time(f"Tracing {state}: calls", agent.ok(code))


ALL = ("stdio", "HTTP", "Ray")
LOCAL = ALL[:2]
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
    deliveries: (LOCAL, 5000, 50_000),
    folders: (LOCAL, 50, 500),
    people: (["stdio"], 10_000, 100_000),
    prose: (["stdio"], 200, 2000),
    figures: (["stdio"], 30, 300),
    variables: (["stdio"], 50_000, 500_000),
    polling: (LOCAL, 10, 100),
    viewing: (LOCAL, 200, 2000),
    history: (["stdio"], 100, 1000),
    stored: (LOCAL, 100, 1000),
    setup: (["stdio"], 10, 100),
    callers: (["HTTP"], 100, 1000),
    tracing: (LOCAL, 100, 1000),
}


async def main(names, wanted, ray):
    print(ROW.format("", *"Through,Size,Small ms,Large ms,Growth,Sizes,CPU ms,Stall ms,Peak MB".split(",")))
    for group, (doors, *sizes) in GROUPS.items():
        figures = defaultdict(list)
        for door in filter(wanted.__contains__, doors if group.__name__ in names else ()):
            for size in sizes:
                with tempfile.TemporaryDirectory() as folder:
                    await group(Bench(Path(folder), door, size, figures, ray))
        for (name, door), ((few, small, *_), (many, large, cpu, stall, peak)) in figures.items():
            small_ms, large_ms, *rest = ("" if it is None else f"{it * 1000:.0f}" for it in (small, large, cpu, stall))
            growth, rest = f"{large / small:.1f}", [*rest, "" if peak is None else peak]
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
