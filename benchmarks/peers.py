"""The gateway with default settings, beside four peers and the floors.

    .venv/bin/python benchmarks/peers.py

Installs the peers into scratch venvs. Each round starts every subject once and gives it the same work through the same
client, in an order that rotates. The floor of start-up and of a warm cell is a bare SDK server; the floor of a call is
the client calling the upstream itself.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from kernels import WARM, WARM_WITH_DATA, Samples, timed, total_memory
from mcp import Client, StdioServerParameters, stdio_client
from uv import find_uv_bin

START = "Process start to first result (ms)"
CALLS = "A cell of 40 tool calls (ms)"
FETCH = "Fetching 10,000 rows (ms)"
MEMORY = "Memory (PSS) with one session (MB)"

UPSTREAM = {"command": sys.executable, "args": [str(Path(__file__).with_name("upstream.py"))]}
REQUIREMENTS = {
    "ipybox": ["ipybox==0.9.2", "mcp<2"],
    "toolplane": ["toolplane==0.5.2"],
    "CodeMode": ["fastmcp[code-mode]==4.2.*"],
    "harness": ["pydantic-ai-harness[code-mode]==1.1.*", "pydantic-ai-slim[mcp]"],
}
NO_TELEMETRY = {
    "FASTMCP_TELEMETRY_MODE": "off",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_SHOW_SERVER_BANNER": "false",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}
BARE_SERVER = """
from mcp.server import MCPServer
server = MCPServer("bare")
@server.tool()
def execute_code(code: str) -> str:
    return "2"
server.run()
"""
CODE_MODE = f"""
import asyncio
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.experimental.transforms.code_mode import CodeMode
from fastmcp.server import create_proxy
async def main():
    async with Client(StdioTransport(**{UPSTREAM})) as client:  # held open, or it reconnects for each call
        server = create_proxy(client)
        server.add_transform(CodeMode())
        await server.run_async()
asyncio.run(main())
"""
# It is a library for an agent's loop. Here its toolset is behind a bare SDK server, with no loop and no model.
HARNESS = f"""
import asyncio
from fastmcp.client.transports import StdioTransport
from mcp.server import MCPServer
from pydantic_ai import RunContext, RunUsage, ToolCallPart
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.test import TestModel
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai_harness.code_mode import CodeModeToolset
async def main():
    context, server = RunContext(deps=None, model=TestModel(), usage=RunUsage()), MCPServer("harness")
    toolset = CodeModeToolset(MCPToolset(StdioTransport(**{UPSTREAM})), resource_limits="unlimited")
    async with await toolset.for_run(context) as toolset:
        manager = await ToolManager(toolset).for_run_step(context)
        @server.tool()
        async def execute_code(code: str) -> str:
            return str((await manager.handle_call(ToolCallPart("run_code", dict(code=code)))).return_value)
        await server.run_stdio_async()
asyncio.run(main())
"""


@dataclass
class Subject:
    """`rows` is an expression for the parsed result of the upstream's tool, with `{}` for its argument."""

    name: str
    command: list[str]
    rows: str = ""
    tool: str = "execute_code"
    answer: str = "{}"
    prelude: str = ""
    keeps_state: bool = True
    blank_replies: int = 0
    samples: Samples = field(default_factory=lambda: defaultdict(list))

    async def run(self, client: Client, code: str, expression: str, expected: int) -> None:
        result = await client.call_tool(self.tool, {"code": f"{code}\n{self.answer.format(expression)}"})
        text = result.content[0].text
        assert not result.is_error and re.match(rf'$|({{"value":)?{expected}\b', text), (self.name, result)
        self.blank_replies += not text


def subjects(folder: Path, names: list[str]) -> list[Subject]:
    server = f"command = {json.dumps(UPSTREAM['command'])}\nargs = {json.dumps(UPSTREAM['args'])}\n"
    (folder / "gateway.toml").write_text(f"state_dir = 'state'\nsearch.ranking = 'lexical'\n[servers.up]\n{server}")
    (folder / "toolplane.toml").write_text(f"[mcp.servers.up]\n{server}")
    peers = [
        Subject(
            "ipybox",
            [f"{folder}/ipybox/bin/ipybox", "--workspace", str(folder / "workspace"), "--log-level", "ERROR"],
            "json.loads(up.run(up.Params(n={})))",
            tool="execute_ipython_cell",
            prelude="import json; from mcptools.up import rows as up",
        ),
        Subject(
            "toolplane",
            [f"{folder}/toolplane/bin/toolplane", "serve", "mcp", "--config", "toolplane.toml"],
            "json.loads(await up_rows(n={}))",
            prelude="import json",
            answer="return {}",
        ),
        Subject(
            "CodeMode",
            [f"{folder}/CodeMode/bin/python", "-c", CODE_MODE],
            "json.loads(await call_tool('rows', dict(n={})))",
            tool="execute",
            answer="return {}",
            prelude="import json",
            keeps_state=False,
        ),
        Subject("harness", [f"{folder}/harness/bin/python", "-c", HARNESS], "await rows(n={})"),
    ]
    return [
        Subject("Floor", [sys.executable, "-c", BARE_SERVER], keeps_state=False),
        Subject("Gateway", [sys.executable, "-m", "kernel_gateway", "--config", "gateway.toml"], "tools.up.rows(n={})"),
        *(peer for peer in peers if peer.name in names),
    ]


def install(folder: Path, name: str) -> None:
    if not (venv := folder / name).exists():
        print(f"Installing {name} ...", file=sys.stderr)
        subprocess.run([find_uv_bin(), "venv", "-q", "-p", sys.executable, venv], check=True)
        pip = [find_uv_bin(), "pip", "install", "-q", "--compile-bytecode", "-p", venv]
        subprocess.run([*pip, *REQUIREMENTS[name]], check=True)


async def connect(stack: AsyncExitStack, folder: Path, command: list[str]) -> Client:
    environment = {**NO_TELEMETRY, "HOME": str(folder), "PATH": f"{Path(command[0]).parent}:{os.defpath}"}
    parameters = StdioServerParameters(command=command[0], args=command[1:], env=environment, cwd=folder)
    log = stack.enter_context((folder / "log").open("a"))
    return await stack.enter_async_context(Client(stdio_client(parameters, log), validate_tool_results=False))


async def one_round(subject: Subject, folder: Path, cells: int) -> None:
    samples = subject.samples
    async with AsyncExitStack() as stack:
        with timed(samples[START]):
            client = await connect(stack, folder, subject.command)
            await subject.run(client, "", "1+1", 2)
        if subject.name == "ipybox":
            await client.call_tool("register_mcp_server", {"server_name": "up", "server_params": UPSTREAM})
        samples[MEMORY].append(await total_memory())
        if not subject.rows:
            upstream = await connect(stack, folder, [UPSTREAM["command"], *UPSTREAM["args"]])

        async def warm(name: str) -> None:
            for _ in range(cells):
                with timed(samples[name]):
                    await subject.run(client, "", "1+1", 2)

        async def fetch(calls: int, rows: int) -> None:
            if subject.rows:
                loop = f"total = 0\nfor _ in range({calls}):\n    found = {subject.rows.format(rows)}\n"
                await subject.run(client, f"{subject.prelude}\n{loop}    total += len(found)", "total", calls * rows)
                return
            for _ in range(calls):
                assert len(json.loads((await upstream.call_tool("rows", {"n": rows})).content[0].text)) == rows

        await warm(WARM)
        for name, calls, rows in ((CALLS, 40, 1), (FETCH, 1, 10_000)):
            await fetch(calls, rows)  # the upstream makes its rows
            for _ in range(cells // 5):
                with timed(samples[name]):
                    await fetch(calls, rows)
        if subject.keeps_state:
            await warm(WARM_WITH_DATA)


async def main(options: argparse.Namespace, folder: Path) -> None:
    for name in options.peers:
        install(folder, name)
    everyone = subjects(folder, options.peers)
    for number in range(options.rounds):
        first = number % len(everyone)
        for subject in everyone[first:] + everyone[:first]:
            await one_round(subject, folder, options.cells)
    print(f"{'Medians':40}" + "".join(f"{subject.name:>11}" for subject in everyone) + "  Gateway / floor")
    for name in (START, WARM, WARM_WITH_DATA, CALLS, FETCH, MEMORY):
        medians = [statistics.median(taken) if (taken := subject.samples[name]) else None for subject in everyone]
        row = "".join(f"{median:11.2f}" if median else f"{'-':>11}" for median in medians)
        print(f"{name:40}{row}" + (f"{medians[1] / medians[0]:16.2f}x" if medians[0] and medians[1] else ""))
    print(f"{'Replies that lost their output':40}" + "".join(f"{subject.blank_replies:11}" for subject in everyone))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cells", type=int, default=100)
    parser.add_argument("--peers", nargs="*", choices=list(REQUIREMENTS), default=list(REQUIREMENTS))
    parser.add_argument("--folder", type=Path, help="keep the peers' venvs here, to use them again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        anyio.run(main, options, (options.folder or Path(scratch)).resolve())
