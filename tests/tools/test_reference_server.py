"""The protocol's own reference server, from npm, on each of its transports."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.agent import served

PACKAGE = "@modelcontextprotocol/server-everything@2026.8.31"
# Left alone, it would listen on every interface. This hands it the test's loopback socket instead.
ON_OUR_SOCKET = """
const { prototype } = require("node:net").Server, listen = prototype.listen;
prototype.listen = function (_, ready) { return listen.call(this, { fd: Number(process.env.FD) }, ready); };
"""

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(600)]


@contextmanager
def listening(program, transport, preload):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command, fd = ["node", "--require", preload, program, transport], listener.fileno()
        env = {"PATH": os.environ["PATH"], "FD": str(fd)}
        with subprocess.Popen(command, pass_fds=[fd], env=env, stdout=subprocess.DEVNULL) as process:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                process.kill()


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    folder = tmp_path_factory.mktemp("everything")
    subprocess.run(
        ["npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", PACKAGE], check=True
    )
    program = str(folder / "node_modules/.bin/mcp-server-everything")
    (preload := folder / "preload.cjs").write_text(ON_OUR_SOCKET)
    with ExitStack() as stack:
        http, sse = (stack.enter_context(listening(program, name, preload)) for name in ("streamableHttp", "sse"))
        servers = {"stdio": {"command": program}, "http": {"url": f"{http}/mcp"}, "sse": {"url": f"{sse}/sse"}}
        async with served(folder, {"servers": servers}, flags=["--allow-private-urls"]) as agent:
            yield agent


@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
async def test_its_tools_and_resources_work(agent, transport):
    await agent.ok(f"it = tools.{transport}")
    assert await agent.ok("it.echo(message='hé')") == "'Echo: hé'"
    assert "is 5" in await agent.ok("it.get_sum(a=2, b=3)")
    assert await agent.ok("sorted(it.get_structured_content(location='Chicago'))") == str(
        ["conditions", "humidity", "temperature"]
    )
    assert await agent.ok("it.get_tiny_image()[1]['mimeType']") == "'image/png'"
    assert "completed" in await agent.ok("it.trigger_long_running_operation(duration=0.1, steps=2)")
    read = f"resources.read({transport!r}, resources.list({transport!r})[0]['uri'])"
    assert "Everything" in await agent.ok(f"str({read})[:200]")
    assert "is down" not in agent.log
