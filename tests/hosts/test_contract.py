"""What every KernelHost must do."""

import json
from contextlib import closing

import anyio
import msgspec
import psutil
import pytest

from kernel_gateway.hosts.forkserver import ForkServer
from kernel_gateway.hosts.local import LocalHost
from kernel_gateway.hosts.plain import PlainHost
from kernel_gateway.hosts.seam import Died, Display, Done, Raised, Stream
from kernel_gateway.wire.calls import ToolCall, ToolReply
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.launch import KernelSpec, LauncherSpec, Quota, Usage
from tests.support.agent import is_running, until

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module", params=["local", "ipc", "tcp"])
async def host(anyio_backend, request):
    if request.param != "local":
        yield PlainHost(request.param)
        return
    with closing(ForkServer(LauncherSpec((), ("namespaces", "landlock"), None, ()))) as forks:
        yield LocalHost(forks, await forks.ready())


@pytest.fixture
def kernel(host, tmp_path):
    return host.open(KernelSpec(str(tmp_path), Quota(1024, 32, 64)))


async def receive(link):
    while isinstance(event := await link.receive(), Usage):
        pass
    return event


async def until_end(link):
    events = []
    with anyio.fail_after(30):
        while not isinstance(event := await receive(link), Done | Died):
            events.append(event)
    return [*events, event]


async def test_outputs_come_up_in_order_and_state_lasts(kernel, tmp_path):
    async with kernel as link:
        await link.execute(
            "import os, sys; print(given); print('b', file=sys.stderr); 3", CellInputs(1, {"given": "a"})
        )
        assert await until_end(link) == [
            Stream("stdout", "a\n"),
            Stream("stderr", "b\n"),
            Display({"text/plain": "3"}, is_result=True),
            Done(ok=True),
        ]
        await link.execute("open('file', 'w').close(); raise OSError(given)", CellInputs(2))
        raised, done = await until_end(link)
        assert (type(raised), raised.name, raised.value, done) == (Raised, "OSError", "a", Done(ok=False))
    assert (tmp_path / "file").exists()


async def test_tool_calls_come_up_and_replies_go_down(kernel):
    async with kernel as link:
        await link.execute("tools.a.b(c=1)", CellInputs(7))
        call = await receive(link)
        assert isinstance(call, ToolCall)
        assert (call.cell, call.server, call.tool, json.loads(bytes(call.arguments))) == (7, "a", "b", {"c": 1})
        await link.reply(ToolReply(call.id, msgspec.Raw(b"[2]")))
        assert await until_end(link) == [Display({"text/plain": "[2]"}, is_result=True), Done(ok=True)]


async def test_an_interrupt_stops_a_cell(kernel):
    async with kernel as link:
        await link.execute("print('started')\nwhile True: pass", CellInputs(1))
        await receive(link)
        await link.interrupt()
        raised, done = await until_end(link)
        assert (raised.name, done) == ("KeyboardInterrupt", Done(ok=False))


async def test_death_is_reported(kernel):
    async with kernel as link:
        await link.execute("import os; os._exit(3)", CellInputs(1))
        assert await until_end(link) == [Died("exited with code 3")]


async def test_leaving_ends_every_process(kernel):
    async with kernel as link:
        await link.execute("import subprocess; subprocess.Popen(['sleep', '59']);", CellInputs(1))
        await until_end(link)
        descendants = filter(is_running, psutil.Process().children(recursive=True))
        (child,) = (process for process in descendants if process.cmdline() == ["sleep", "59"])
        processes = child, child.parent()
    await until(lambda: not any(map(is_running, processes)))


async def test_memory_in_use_comes_up(kernel):
    async with kernel as link:
        await link.execute("held = b'x' * 200 * 2**20", CellInputs(1))
        with anyio.fail_after(30):
            while not (isinstance(event := await link.receive(), Usage) and event.memory > 200 * 2**20):
                pass
        assert event.memory < 400 * 2**20
