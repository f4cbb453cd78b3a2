"""The installed command, driven by the SDK's client as an agent would drive it."""

import json
import re
import sqlite3
import subprocess
import sys
import tempfile
import textwrap
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace
from pathlib import Path

import anyio
import nbformat
import psutil
from mcp import Client, StdioServerParameters, stdio_client

from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.store import SessionStore

COMMAND = str(Path(sys.executable).with_name("kernel-gateway"))
PATIENT = {"timeout": 150, "wait_seconds": 600}  # limits for Wine, where a kernel can take a minute to start


class Answer:
    def __init__(self, result):
        self.result = result
        self.is_error = result.is_error
        self.text = result.content[0].text
        self.images = [block for block in result.content if block.type == "image"]
        self.notices = "".join(block.text for block in result.content[1:] if block.type == "text")
        self.meta = (result.meta or {}).get("kernel_gateway", {})
        self.outcome = self.meta.get("status"), self.meta.get("state")

    def __repr__(self):
        return f"Answer({self.text[-1500:]!r}, {self.notices!r}, {self.meta})"


@dataclass(frozen=True)
class Agent:
    client: Client
    folder: Path
    session: str | None = None

    async def call(self, tool, **arguments):
        return Answer(await self.client.call_tool(tool, {"session": self.session, **arguments}))

    async def run(self, code, **arguments):
        return await self.call("execute_code", code=textwrap.dedent(code), **arguments)

    async def ok(self, code, **arguments):
        answer = await self.run(code, **arguments)
        assert not answer.is_error, answer
        return answer.text

    async def fails(self, code, **arguments):
        answer = await self.run(code, **arguments)
        assert answer.is_error and answer.outcome == ("error", "kept"), answer
        return answer.text

    async def manage(self, action):
        return await self.call("manage_session", action=action)

    async def workspace(self):
        return Path(re.search(r"Workspace (.*?):", (await self.manage("status")).text)[1])

    async def read_all(self, cell, **arguments):
        pages, offset = [], 0
        while True:
            page = await self.call("read_output", cell=cell, offset=offset, **arguments)
            assert not page.is_error, page
            pages.append(page.text)
            if not (following := re.search(r"offset=(\d+)", page.notices)):
                return "".join(pages)
            offset = int(following[1])

    @asynccontextmanager
    async def new_session(self):
        """Its tokens are numbered from 1, as in an empty state folder, whichever tests ran before."""
        if (numbers := self.folder / "state/tokens/numbers.db").exists():
            with closing(sqlite3.connect(numbers)) as database, database:
                database.execute("DELETE FROM numbers")
        agent = await self.started()
        yield agent
        await agent.manage("close")

    async def command(self, *arguments, status=0):
        """Another `kernel-gateway` process, with the same config."""
        line = [COMMAND, *map(str, arguments), "--config", str(self.folder / "config.toml")]
        done = await anyio.to_thread.run_sync(lambda: subprocess.run(line, capture_output=True, encoding="utf-8"))
        assert done.returncode == status and "Traceback" not in done.stderr, done
        return done

    async def notebook(self):
        made = nbformat.reads((await self.command("notebook", self.session)).stdout, as_version=4)
        nbformat.validate(made)
        return made

    @property
    def stored(self):
        """The session's folder."""
        return SessionStore(self.folder / "state", 1).folder(self.session).path

    def checkpoint(self, language="python"):
        with closing(Journal(self.stored)) as journal:
            return journal.checkpoint(language)

    async def saved(self, cell, language="python"):
        """Waits for the checkpoint of all variables that follows that cell."""
        await until(lambda: self.checkpoint(language).cell >= cell, 90)

    async def started(self):
        """A session that stays open."""
        return replace(self, session=(await self.manage("new")).meta["session"])

    @property
    def log(self):
        return (self.folder / "log").read_text("utf-8")

    @property
    def process(self):
        """The gateway, which is the front's child."""
        return self.front.children()[0]

    @property
    def front(self):
        """The process that the client started. If that is a prefix that forks, `process` is the real front."""
        config = str(self.folder / "config.toml")
        return next(child for child in psutil.Process().children() if is_running(child) and config in child.cmdline())


def write_config(folder, settings):
    path = folder / "config.toml"
    settings = {"state_dir": "state", "search": {"ranking": "lexical"}, **settings}  # no model is downloaded unasked
    settings["files"] = {"outbox": "outbox", **settings.get("files", {})}
    path.write_text("\n".join(f"{key} = {_toml(value)}" for key, value in settings.items()))
    return path


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)


def with_temp(env=None):
    """Adds the test's temp folder to an environment. The SDK's client does not pass TMPDIR on by itself."""
    return {"TMPDIR": tempfile.gettempdir(), **(env or {})}


@asynccontextmanager
async def served(folder, settings=None, *, flags=(), prefix=(), env=None, mode="auto", command=COMMAND, **options):
    program, *arguments = [*prefix, command, "serve", "--config", str(write_config(folder, settings or {})), *flags]
    parameters = StdioServerParameters(command=program, args=arguments, env=with_temp(env), cwd=folder)
    with open(folder / "log", "w") as log:
        async with Client(stdio_client(parameters, errlog=log), mode=mode, **options) as client:
            yield Agent(client, folder)
    assert "Traceback" not in (folder / "log").read_text("utf-8")


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def until(condition, seconds=20):
    with anyio.fail_after(seconds):
        while not condition():
            await anyio.sleep(0.01)
