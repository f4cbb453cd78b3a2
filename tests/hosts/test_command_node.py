"""A node that a command runs, and each way in which that can go wrong."""

import os
import pty
import shlex
import signal
import socket
import subprocess
from contextlib import suppress
from dataclasses import replace

import anyio
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp_types import ElicitResult
from pydantic import ValidationError

from kernel_gateway import __version__
from kernel_gateway.config.settings import Settings
from kernel_gateway.gateway import open_gateway
from kernel_gateway.hosts.nodes import command_client, stream
from kernel_gateway.journal.records import CellRequest
from tests.support import nodes
from tests.support.agent import COMMAND, is_running, served, until, write_config
from tests.support.index import NO_USER_SETTINGS, running_index
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

NODE = f"exec {shlex.quote(COMMAND)} node"


def shell(script):
    return {"sandbox": {"node": ["sh", "-c", script]}}


def with_pid(folder, first=":"):
    """Settings for a node that leaves its process id in the folder."""
    return shell(f"echo $$ > {folder}/pid; {first}; {NODE}")


def node_of(folder):
    return psutil.Process(int((folder / "pid").read_text()))


def doctor(folder, settings):
    line = [COMMAND, "doctor", "--config", write_config(folder, settings)]
    done = subprocess.run(line, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, " ".join((done.stdout + done.stderr).split())


async def test_a_whole_job_over_ssh(tmp_path):
    async def approve(*_):
        return ElicitResult(action="accept", content={"approve": True})

    (shared := tmp_path / "shared").mkdir()
    (shared / "data.txt").write_text("mounted")
    (theirs := tmp_path / "theirs.bin").write_bytes(data := bytes(range(256)) * 20_000)
    with nodes.setting("ssh") as sandbox, running_index() as index:
        index.wheel("tool", files={"tool.py": "def main(): print('ran')"}, scripts="tool = tool:main")
        index.npm("leaf")
        index.pages["/page"] = b"fetched"
        sandbox |= {"mounts": [{"source": str(shared), "target": "/data"}], "network": [index.url[7:]]}
        settings = {"sandbox": sandbox, "packages": index.settings, "servers": {"fx": FIXTURE}}
        async with served(tmp_path, settings, env=NO_USER_SETTINGS, elicitation_callback=approve) as gateway:
            agent = await gateway.started()
            assert await agent.ok("open('/data/data.txt').read()") == "'mounted'"
            assert await agent.ok(f"import urllib.request as r; r.urlopen('{index.url}/page').read()") == "b'fetched'"
            assert (await agent.ok("!tool", packages=["tool"])).strip() == "ran"
            typescript = "console.log((await import('npm:leaf')).version)"
            assert await agent.ok(typescript, language="typescript", packages=["npm:leaf"]) == "1.0.0\n"
            assert await agent.ok("print(tools.fx.echo(text='ann@corp.example'))") == "[EMAIL_1]\n"
            await agent.ok(f"deliver(request_file('{theirs}'), name='back.bin')")
    assert (tmp_path / "outbox/back.bin").read_bytes() == data


async def test_a_session_resumes_when_its_node_dies(tmp_path):
    async with served(tmp_path, with_pid(tmp_path)) as gateway:
        agent = await gateway.started()
        await agent.ok("x = 1; open('saved', 'w').write('then')")
        await agent.saved(1)
        await agent.manage("fork")  # which saves the files too
        node, workspace = node_of(tmp_path), await agent.workspace()
        below = node.children(recursive=True)

        async def kill_node():
            await until((workspace / "unsaved").exists)
            node.kill()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(kill_node)
            answer = await agent.run("x = 2; open('unsaved', 'w').close()\nwhile 1: pass", timeout=99)
        assert answer.outcome == ("died", "restored"), answer
        assert "lost with its node: its command was killed" in answer.notices
        assert await agent.ok("import os; x, os.listdir(), open('saved').read()") == "(1, ['saved'], 'then')"
        await until(lambda: not any(map(is_running, below)))


async def test_a_node_that_hangs_is_replaced(tmp_path, monkeypatch):
    async with open_gateway(Settings(state_dir=tmp_path / "state", **with_pid(tmp_path))) as gateway:
        session = gateway.sessions.new()
        await session.execute(CellRequest("x = 1"))
        await session.fork()  # which saves
        (node := node_of(tmp_path)).suspend()
        try:
            run = session.cells.submit(CellRequest("x = 2"))
            with monkeypatch.context() as patch:
                patch.setattr(command_client, "SILENCE_SECONDS", 1)
                await until(lambda: not is_running(node))
            assert "lost with its node: it did not answer for 1 s" in str((await run.wait()).notices)
            assert (await session.execute(CellRequest("x"))).reply.text == "1"
        finally:
            if is_running(node):
                node.kill()


async def test_a_banner_before_the_node_is_skipped_and_one_after_it_is_named(tmp_path):
    os.mkfifo(later := tmp_path / "later")
    first = f"echo 'Welcome to the box'; [ -e {later} ] && (cat {later} &)"
    async with served(tmp_path, with_pid(tmp_path, first)) as gateway:
        agent = await gateway.started()
        await agent.ok("x = 1")
        await agent.saved(1)
        assert 'first printed "Welcome to the box", which was skipped' in agent.log
        with later.open("w") as pipe:
            later.unlink()
            pipe.write("You have mail\n")
        await until(lambda: 'something printed "You have mail" on its standard output' in agent.log)
        answer = await agent.run("x")
        assert (answer.text, answer.meta["state"]) == ("1", "restored"), answer


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"sandbox": {"node": ["no-such-program"]}}, "its command could not be run (No such file or directory)"),
        (shell("echo 'Permission denied (publickey).' >&2; exit 255"), 'status 255. It printed "Permission denied'),
        (shell("printf '\\nkernel-gateway node 0.0.1\\n'; cat"), f"has kernel-gateway 0.0.1. Install {__version__}"),
        (shell(f"printf '\\r\\nkernel-gateway node {__version__}\\r\\n'; cat"), "With ssh, use -T"),
        (shell("head -c 99999 /dev/zero; cat"), "does not run `kernel-gateway node`"),
    ],
)
async def test_a_node_that_does_not_start_is_explained(tmp_path, settings, reason):
    async with open_gateway(Settings(state_dir=tmp_path, **settings), keep_spare=False) as gateway:
        (report,) = await gateway.host.nodes()
    assert report.is_refused and reason in report.text


async def test_a_command_that_waits_for_a_password_is_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr(command_client, "GREETING_SECONDS", 2)
    settings = Settings(state_dir=tmp_path, **shell("echo Password: >&2; exec sleep 60"))
    async with open_gateway(settings, keep_spare=False) as gateway:
        (report,) = await gateway.host.nodes()
    assert "may be waiting for a password" in report.text and 'It printed "Password:"' in report.text


async def test_the_model_and_doctor_are_told_why_and_the_gateway_recovers(tmp_path):
    settings = shell(f"[ -e {tmp_path}/up ] || {{ echo 'No route to host' >&2; exit 255; }}; {NODE}")
    status, printed = doctor(tmp_path, settings)
    assert status and "No route to host" in printed
    async with served(tmp_path, settings) as agent:
        answer = await agent.run("1")
        assert answer.is_error and "No route to host" in answer.text, answer
        (tmp_path / "up").touch()
        with anyio.fail_after(60):
            while (answer := await agent.run("6 * 7")).is_error:
                await anyio.sleep(0.2)
        assert answer.text == "42"


async def test_the_node_ends_with_a_killed_gateway_and_the_session_goes_on_locally(tmp_path):
    async with served(tmp_path, with_pid(tmp_path)) as gateway:
        agent = await gateway.started()
        await agent.ok("x = 1; open('a', 'w').write('kept')")
        await agent.manage("fork")
        node, workspace = node_of(tmp_path), await agent.workspace()
        processes = [node, *node.children(recursive=True)]
        agent.process.send_signal(signal.SIGKILL)
        await until(lambda: not any(map(is_running, processes)) and not workspace.exists())
    async with served(tmp_path) as gateway:
        assert await replace(gateway, session=agent.session).ok("x, open('a').read()") == "(1, 'kept')"


def test_the_node_serves_on_one_socket_and_leaves_when_its_input_is_no_gateways():
    ours, theirs = socket.socketpair()
    with ours, subprocess.Popen([COMMAND, "node"], stdin=theirs, stdout=theirs, stderr=subprocess.PIPE) as node:
        theirs.close()
        assert ours.recv(len(stream.GREETING), socket.MSG_WAITALL) == stream.GREETING
        ours.sendall(b"hello\n")
        assert b"not a gateway's messages" in node.stderr.read()
    assert node.returncode == 2


def test_the_node_refuses_a_terminal():
    ends = pty.openpty()
    try:
        done = subprocess.run([COMMAND, "node"], stdin=ends[1], capture_output=True, text=True, timeout=60)
    finally:
        for end in ends:
            os.close(end)
    assert done.returncode == 2 and "cannot use a terminal" in done.stderr


@pytest.mark.parametrize("node", ["ssh box kernel-gateway node", [], 3])
def test_a_bad_node_setting_is_refused(node):
    with pytest.raises(ValidationError):
        Settings(sandbox={"node": node})


@given(st.lists(st.binary(max_size=40), max_size=5), st.integers(1, 50), st.data())
def test_messages_survive_any_cuts_and_no_changed_one_is_passed_on(results, size, data):
    packed = [stream.pack((number, result, None)) for number, result in enumerate(results)]
    sent, whole = [frame[10:] for frame in packed], b"".join(packed)

    def read(whole, got):
        reader = stream.MessageReader()
        for start in range(0, len(whole), size):
            got.extend(reader.feed(whole[start : start + size]))

    read(whole, got := [])
    assert got == sent
    at = data.draw(st.integers(0, len(whole)))
    with suppress(stream.DamagedStreamError):
        read(whole[:at] + b"You have mail\n" + whole[at:], got := [])
    assert got == sent[: len(got)]
