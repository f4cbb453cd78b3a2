"""Start-up and tool calls through the gateway, with default settings, beside their floors.

    .venv/bin/python benchmarks/calls.py

The floor of start-up is a bare SDK server. The floor of a call is the same client calling the upstream itself.
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
from kernels import Samples, print_table, timed
from mcp import Client, StdioServerParameters

UPSTREAM = str(Path(__file__).with_name("upstream.py"))
BARE_SERVER = """
from mcp.server import MCPServer
server = MCPServer("bare")
@server.tool()
def execute_code(code: str) -> str:
    return "2"
server.run()
"""
START_ROUNDS = 7
# Calls, rows in each, and rounds.
WORK = {
    "A cell of 40 tool calls (ms)": (40, 1, 50),
    "A cell of 4,000 tool calls (ms)": (4000, 1, 3),
    "Fetching 10,000 rows (ms)": (1, 10_000, 30),
    "Fetching 1,000,000 rows (ms)": (1, 1_000_000, 3),
}


def python(*arguments: str) -> Client:
    return Client(StdioServerParameters(command=sys.executable, args=list(arguments)), validate_tool_results=False)


async def execute(client: Client, code: str) -> str:
    result = await client.call_tool("execute_code", {"code": code})
    assert not result.is_error, result
    return result.content[0].text


async def time_start(samples: list[float], *arguments: str) -> None:
    async with AsyncExitStack() as stack:
        with timed(samples):
            assert await execute(await stack.enter_async_context(python(*arguments)), "1+1") == "2"


async def main(config: Path) -> None:
    floor: Samples = defaultdict(list)
    gateway: Samples = defaultdict(list)
    serve = ("-m", "kernel_gateway", "serve", "--config", str(config))
    for _ in range(START_ROUNDS):
        await time_start(floor["Process start to first result (ms)"], "-c", BARE_SERVER)
        await time_start(gateway["Process start to first result (ms)"], *serve)
        for samples, arguments in ((floor, ("-c", "")), (gateway, ("-m", "kernel_gateway", "--help"))):
            with timed(samples["--help, beside an empty Python program (ms)"]):
                subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
    async with python(UPSTREAM) as direct, python(*serve) as through:
        for name, (calls, rows, rounds) in WORK.items():
            for _ in range(1 + rounds):
                with timed(floor[name]):
                    for _ in range(calls):
                        assert len(json.loads((await direct.call_tool("rows", {"n": rows})).content[0].text)) == rows
                with timed(gateway[name]):
                    await execute(through, f"for _ in range({calls}): assert len(tools.up.rows(n={rows})) == {rows}")
            del floor[name][0], gateway[name][0]  # the upstream made its rows in that round
    print_table("Floor", floor, gateway)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config.toml")
        path.write_text(f"state_dir = 'state'\nservers.up = {{command = '{sys.executable}', args = ['{UPSTREAM}']}}")
        anyio.run(main, path)
