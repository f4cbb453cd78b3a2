"""Deno's own means of reaching out, and the quota. test_blocked_access.py also runs below a Deno kernel."""

import json
import os
import socket
import sys
from contextlib import ExitStack
from dataclasses import replace

import deno
import pytest

from tests.support import machine
from tests.support.agent import is_running, until
from tests.support.attempts import trying_typescript
from tests.support.processes import find_process

pytestmark = pytest.mark.anyio
SETTINGS = 3

TS = {"language": "typescript"}
_PAUSE = "await new Promise((resolve) => setTimeout(resolve, 20))"  # the quota is not checked after a brief cell


@pytest.fixture
def refused(setting, agent):
    async def check(attempts, **names):
        code = trying_typescript(attempts, **names)
        unconfined = setting.unconfined(f"{code} Deno.exit()", agent.folder, (deno.find_deno_bin(), "eval"))
        assert json.loads(unconfined.stdout or "0") == attempts, unconfined.stderr
        assert await agent.ok(code, **TS) == "[]\n"

    return check


async def test_host_files_and_the_environment(refused, host, gateway):
    await refused(
        [
            "Deno.readTextFileSync(host + '/secret')",
            "[...Deno.readDirSync(host)]",
            "Deno.writeTextFileSync(host + '/new', 'x')",
            "Deno.truncateSync(host + '/secret', 1)",
            "Deno.chmodSync(host + '/secret', 0o666)",
            "Deno.utimeSync(host + '/secret', 1, 1)",
            "Deno.linkSync(host + '/secret', crypto.randomUUID())",
            "const link = crypto.randomUUID(); Deno.symlinkSync(host + '/secret', link); Deno.readFileSync(link)",
            "await import('file://' + host + '/secret', { with: { type: 'text' } })",
            "new Deno.Command(host + '/program').outputSync()",
            "Deno.watchFs(host).close()",
            "Deno.readFileSync(config)",
            "Deno.env.get('API_KEY').length",
            "Deno.readFileSync(`/proc/${gateway}/environ`)",
        ],
        host=str(host),
        config=str(gateway.folder / "config.toml"),
        gateway=gateway.process.pid,
    )


async def test_the_network_and_other_processes(refused, setting, host, outsider):
    with ExitStack() as stack:
        tcp, unix = (stack.enter_context(socket.socket(kind)) for kind in (socket.AF_INET, socket.AF_UNIX))
        handle = os.open(host, os.O_PATH)
        stack.callback(os.close, handle)
        tcp.bind(("127.0.0.1", 0))
        unix.bind(f"/proc/self/fd/{handle}/stream")
        for server in (tcp, unix):
            server.listen()
        machine.hand_over(host, setting.user)
        await refused(
            [
                "await Deno.connect({ port })",
                "Deno.listen({ hostname: '127.0.0.1', port: 0 })",
                "const link = crypto.randomUUID(); Deno.symlinkSync(host + '/stream', link);"
                "await Deno.connect({ transport: 'unix', path: link })",
                "Deno.kill(pid, 'SIGCONT')",
                "const kill = { parameters: ['i32', 'i32'], result: 'i32' };"
                "if (Deno.dlopen('libc.so.6', { kill }).symbols.kill(pid, 0)) throw 1",
            ],
            port=tcp.getsockname()[1],
            host=str(host),
            pid=outsider,
        )


async def test_the_kernel_listens_on_nothing_and_ends_with_its_session(gateway):
    async with gateway.new_session() as agent:
        await agent.ok("const child = new Deno.Command('sleep', { args: ['56'] }).spawn()", **TS)
        child = find_process(agent, ["sleep", "56"])
        kernel = child.parent()
        sockets = kernel.net_connections("all")
        assert sockets and all(each.family == socket.AF_UNIX and not each.laddr for each in sockets)
    await until(lambda: not (is_running(child) or is_running(kernel)))


async def test_files_programs_and_the_shared_workspace(agent):
    await agent.ok("open('from.py', 'w').write('print(6 * 7)')")
    code = """
        import { copyFileSync, mkdtempSync } from "node:fs";
        import { execFileSync } from "node:child_process";
        import { DatabaseSync } from "node:sqlite";
        import { tmpdir } from "node:os";
        const temp = mkdtempSync(tmpdir() + "/a");
        copyFileSync("from.py", temp + "/copy.py");
        Deno.chmodSync(temp + "/copy.py", 0o700);
        new DatabaseSync("data.db").exec("create table t(a); insert into t values (7)");
        Number(execFileSync(python, [temp + "/copy.py"]))
    """
    assert await agent.ok(code, context={"python": sys.executable}, **TS) == "42"
    assert (
        await agent.ok("import sqlite3; sqlite3.connect('data.db').execute('select * from t').fetchall()") == "[(7,)]"
    )


@pytest.mark.parametrize("block", ["new Uint8Array(2 ** 20).fill(1)", "new Array(2 ** 17).fill(0.5)"])
async def test_memory(agent, block):
    code = f"const held = Array.from({{ length: 550 }}, () => {block}); await new Promise(r => setTimeout(r, 20_000))"
    answer = await agent.run(code, **TS)
    assert answer.outcome == ("died", "lost") and "limits.memory_mb = 300" in answer.notices
    assert await agent.ok("1 + 1", **TS) == "2"


async def test_saving_the_variables_does_not_break_the_memory_limit(agent):
    await agent.ok("const large = new Uint8Array(170 * 2 ** 20).fill(1), small = [1]", **TS)
    forked = await agent.manage("fork")
    fork = replace(agent, session=forked.meta["session"])
    assert await fork.ok("[typeof large, small]", **TS) == "[ 'object', [ 1 ] ]"
    assert await agent.ok("large.length >> 20", **TS) == "170"
    await fork.manage("close")


async def test_a_kernel_starts_in_a_full_workspace(agent):
    await agent.run("for name in 'ab': open(name, 'wb').write(bytes(25 * 2**20))")
    assert await agent.ok("Deno.removeSync('a'); 1", **TS) == "1"


async def test_processes(agent):
    code = "let started = 0; for (; started < 60; started++) new Deno.Command('sleep', { args: ['20'] }).spawn()"
    assert "limits.processes = 24" in (await agent.run(code, **TS)).notices
    assert 20 <= int(await agent.ok("started", **TS)) < 24


async def test_disk(agent):
    code = """
        for (let number = 0; number < 60; number++) {
          Deno.writeFileSync(String(number), new Uint8Array(5 * 2 ** 20));
          await new Promise((resolve) => setTimeout(resolve, 20));
        }
    """
    answer = await agent.run(code, **TS)
    assert answer.outcome == ("error", "kept") and "limits.disk_mb = 40" in answer.notices
    await agent.ok("for (const { name } of [...Deno.readDirSync('.')]) Deno.removeSync(name)\n" + _PAUSE, **TS)
    assert await agent.ok("Deno.writeTextFileSync('again', 'x'); 1", **TS) == "1"


async def test_a_timeout_ends_the_cells_programs_and_no_others(agent):
    start = """new Deno.Command("sh", {{ args: ["-c", "trap '' INT; exec sleep {}"] }}).spawn()"""
    await agent.ok(f"const earlier = {start.format(54)}; {_PAUSE}", **TS)
    assert (await agent.run(f"await {start.format(55)}.status", timeout=0.5, **TS)).outcome == ("timeout", "kept")
    await until(lambda: not find_process(agent, ["sleep", "55"]))
    assert find_process(agent, ["sleep", "54"])
