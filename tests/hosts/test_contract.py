"""What every KernelHost must do. test_cluster.py runs this file again, inside its cluster."""

import json
import os
import secrets
from contextlib import closing

import anyio
import msgspec
import psutil
import pytest

from kernel_gateway.config.tables import ClusterSettings
from kernel_gateway.hosts.cluster.host import ray_host
from kernel_gateway.hosts.interface import Died, Display, Done, Raised, Stream
from kernel_gateway.hosts.local.forkserver import ForkServer
from kernel_gateway.hosts.local.host import LocalHost
from kernel_gateway.hosts.unconfined.python import UnconfinedHost
from kernel_gateway.wire import blobs
from kernel_gateway.wire.calls import GatewayReply, KernelRequest
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chore, Chunk
from kernel_gateway.wire.launch import KernelSpec, LauncherSpec, Quota, Usage
from tests.support import nodes
from tests.support.agent import is_running, until
from tests.support.cluster import ADDRESS, INSIDE_VARIABLE
from tests.support.loopback import require_isolation

pytestmark = pytest.mark.anyio


@pytest.fixture(
    scope="module", params=["ray"] if INSIDE_VARIABLE in os.environ else ["local", "ipc", "tcp", *nodes.WAYS]
)
async def host(anyio_backend, request):
    if request.param == "ray":
        require_isolation()
        async with ray_host(
            ClusterSettings(ray_address=ADDRESS, node_dir=os.environ[INSIDE_VARIABLE]), LauncherSpec()
        ) as host:
            assert [node.is_refused for node in await host.nodes()] == [False, False]
            yield host
    elif request.param in nodes.WAYS:
        async with nodes.host(request.param) as host:
            yield host
    elif request.param == "local":
        with closing(ForkServer(LauncherSpec())) as forks:
            yield LocalHost(forks, await forks.ready())
    else:
        yield UnconfinedHost(request.param)


@pytest.fixture
def spec(tmp_path):
    return KernelSpec(str(tmp_path), Quota(1024, 32, 64))


@pytest.fixture
def kernel(host, spec):
    return host.open(spec)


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


async def test_outputs_come_up_in_order_and_state_lasts(kernel):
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
        await link.execute("raise OSError(given)", CellInputs(2))
        raised, done = await until_end(link)
        assert (type(raised), raised.name, raised.value, done) == (Raised, "OSError", "a", Done(ok=False))


async def test_tool_calls_come_up_and_replies_go_down(kernel):
    async with kernel as link:
        await link.execute("tools.a.b(c=1)", CellInputs(7))
        call = await receive(link)
        assert isinstance(call, KernelRequest)
        assert (call.cell, call.server, call.tool, json.loads(bytes(call.arguments))) == (7, "a", "b", {"c": 1})
        await link.reply(GatewayReply(call.id, msgspec.Raw(b"[2]")))
        assert await until_end(link) == [Display({"text/plain": "[2]"}, is_result=True), Done(ok=True)]


async def test_values_cross_unchanged(kernel):
    values = {"large": 2**70 + 1, "small": 1e-320, "whole": 1.0, "text": "\0é😀", "nested": [{"": None}, True]}
    async with kernel as link:
        await link.execute("print(tools.a.b(**given) == given, given)", CellInputs(1, {"given": values}))
        call = await receive(link)
        await link.reply(GatewayReply(call.id, call.arguments))
        *printed, done = await until_end(link)
        assert ("".join(stream.text for stream in printed), done) == (f"True {values}\n", Done(ok=True))


async def test_replies_may_come_in_any_order(kernel):
    async with kernel as link:
        await link.execute("sum(n * r['n'] for n, r in enumerate(tools.a.b.map([{'n': 1}, {'n': 2}])))", CellInputs(1))
        for call in reversed([await receive(link), await receive(link)]):
            await link.reply(GatewayReply(call.id, call.arguments))
        assert await until_end(link) == [Display({"text/plain": "2"}, is_result=True), Done(ok=True)]


async def test_kernels_of_one_workspace_share_its_files(host, spec):
    async with host.open(spec) as first, host.open(spec) as second:
        await first.execute("open('file', 'w').write('shared');", CellInputs(1))
        await until_end(first)
        await second.execute("open('file').read()", CellInputs(1))
        assert await until_end(second) == [Display({"text/plain": "'shared'"}, is_result=True), Done(ok=True)]


async def test_a_kernel_waits_for_a_slow_reader_and_nothing_is_dropped(host, spec):
    flood = "for n in range(600):\n    print(f'{n:099999}')\n    open('printed', 'a').write('.')"
    async with host.open(spec) as link, host.open(spec) as watcher:
        await link.execute(flood, CellInputs(1))
        events = [await receive(link)]
        await watcher.execute("import time; time.sleep(1); open('printed', 'a').tell()", CellInputs(1))
        assert int((await until_end(watcher))[0].data["text/plain"]) < 300
        *events, done = events + await until_end(link)
    assert done == Done(ok=True)
    assert [int(line[-9:]) for line in "".join(event.text for event in events).splitlines()] == list(range(600))


async def test_a_cancelled_receive_loses_nothing(kernel):
    async with kernel as link:
        await link.execute("import time\nfor n in range(50): print(n); time.sleep(0.002)", CellInputs(1))
        events = []
        while Done(ok=True) not in events:
            with anyio.move_on_after(0.0005):
                events.append(await receive(link))
    assert "".join(event.text for event in events[:-1]).split() == [str(n) for n in range(50)]


async def test_variables_go_from_one_kernel_to_another_as_blobs(host, spec):
    async def chunks_of(link, chore):
        await link.execute("", CellInputs(0, chore=chore))
        endings = 0
        while endings < 2:
            event = await receive(link)
            endings += event == Done(ok=True) or (isinstance(event, Chunk) and event.is_last)
            if isinstance(event, Chunk) and not event.is_last:
                yield bytes(event.data[:1]), bytes(event.data[1:])

    async with host.open(spec) as first, host.open(spec) as second:
        await first.execute("import os, zlib; data = os.urandom(9_000_000); zlib.crc32(data)", CellInputs(1))
        expected = await until_end(first)
        sent = [chunk async for chunk in chunks_of(first, Chore("save", 1024))]
        stored = {body[: blobs.DIGEST_BYTES]: body[blobs.DIGEST_BYTES :] for kind, body in sent if kind == blobs.BLOB}
        async for _, wanted in chunks_of(second, Chore("load", 1024, root=dict(sent)[blobs.ROOT])):
            for chunk in (*(Chunk(stored[digest]) for digest in blobs.digests(wanted)), Chunk(b"", is_last=True)):
                await second.feed(chunk)
        await second.execute("zlib.crc32(data)", CellInputs(1))
        assert await until_end(second) == expected
        again = [kind async for kind, _ in chunks_of(second, Chore("save", 1024, known=b"".join(stored)))]
        assert again == [blobs.USED, blobs.ROOT]


async def test_a_killed_kernel_is_reported_and_then_ignores_calls(kernel):
    async with kernel as link:
        await link.execute("print('started')\nwhile True: pass", CellInputs(1))
        await receive(link)
        await link.kill()
        assert isinstance((await until_end(link))[-1], Died)
        await link.interrupt()
        await link.feed(Chunk(b"late"))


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
        command = ["sleep", f"59.{secrets.randbelow(10**9)}"]
        await link.execute(f"import subprocess; subprocess.Popen({command});", CellInputs(1))
        await until_end(link)
        (child,) = (process for process in psutil.process_iter(["cmdline"]) if process.info["cmdline"] == command)
        processes = child, child.parent()
    await until(lambda: not any(map(is_running, processes)))


async def test_memory_in_use_comes_up(kernel):
    async with kernel as link:
        await link.execute("held = b'x' * 200 * 2**20", CellInputs(1))
        with anyio.fail_after(30):
            while not (isinstance(event := await link.receive(), Usage) and event.memory > 200 * 2**20):
                pass
        assert event.memory < 400 * 2**20


async def test_an_interrupt_that_comes_too_late_spares_the_next_cell(kernel):
    async with kernel as link:
        for number in range(1, 60):
            await link.execute("import time; time.sleep(0.005)", CellInputs(number))
            assert await until_end(link) == [Done(True)]
            await link.interrupt()
