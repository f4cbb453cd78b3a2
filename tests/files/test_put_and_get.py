"""The commands `put` and `get`."""

import os
import random
import subprocess
import zipfile

import anyio
import pytest

from tests.files.conftest import audited
from tests.support.agent import COMMAND, served, until

pytestmark = pytest.mark.anyio

DATA = random.Random(1).randbytes(3 * 2**20 + 1)


async def test_files_go_in_and_out_unchanged_and_replace_nothing(agent, tmp_path):
    (tmp_path / "é a.bin").write_bytes(DATA), (tmp_path / "empty").touch()
    done = await agent.command("put", agent.session, tmp_path / "é a.bin", tmp_path / "empty", tmp_path / "empty")
    assert "as empty (2)." in done.stderr
    answer = await agent.run("import os; sorted(os.listdir())")
    assert answer.text == "['empty', 'empty (2)', 'é a.bin']"
    assert "The user put in the workspace: é a.bin (3.1 MB), empty (0 bytes), empty (2) (0 bytes)." in answer.notices
    await agent.command("get", agent.session, "é a.bin", "-o", tmp_path)
    await agent.command("get", agent.session, ".", "-o", tmp_path / "all.zip")
    assert (tmp_path / "é a (2).bin").read_bytes() == zipfile.ZipFile(tmp_path / "all.zip").read("é a.bin") == DATA
    assert await audited(agent) == [("put", "copied")] * 3 + [("get", "copied")] * 2


async def test_a_path_may_be_written_as_the_model_read_it(agent):
    shown = await agent.ok("open(name := 'for ann@' + 'example.com', 'w').write('hers'); print(end=name)")
    assert shown == "for [EMAIL_1]" and (await agent.command("get", agent.session, shown, "-o", "-")).stdout == "hers"


async def test_they_do_not_wait_for_a_running_cell(agent, tmp_path):
    (tmp_path / "go").write_text("now")
    code = "print('yes', end='', file=open('ready', 'w'))\nwhile not os.path.exists('go'): time.sleep(0.01)"
    await agent.ok("import os, time")
    assert (await agent.run(code, wait=0.1)).meta["status"] == "running"
    await until(lambda: (ready := agent.stored / "workspace/ready").exists() and ready.read_text())
    assert (await agent.command("get", agent.session, "ready", "-o", "-")).stdout == "yes"
    await agent.command("put", agent.session, tmp_path / "go")
    assert (await agent.call("read_output", wait=30)).meta["status"] == "ok"
    assert "not compared, since a person put" in (await agent.command("replay", agent.session)).stderr


async def test_a_log_that_is_still_growing_can_be_fetched(agent):
    await agent.ok("""
        import subprocess
        open('log', 'w').write('.' * 20_000_000)
        writer = subprocess.Popen('while true; do printf . >> log; sleep 0.001; done', shell=True)
    """)
    assert len((await agent.command("get", agent.session, "log", "-o", "-")).stdout) >= 20_000_000


async def test_half_a_file_takes_no_room_and_is_not_forked(agent, tmp_path):
    await agent.ok("open('.incoming-file', 'w').truncate(60 * 2**20)")  # as a killed gateway leaves it
    fork = (await agent.manage("fork")).meta["session"]
    (tmp_path / ".env").write_bytes(DATA * 2)
    await agent.command("put", agent.session, tmp_path / ".env")
    assert [await agent.ok("import os; os.listdir()", session=it) for it in (agent.session, fork)] == ["['.env']", "[]"]


async def test_large_files_push_out_only_older_files(tmp_path):
    (tmp_path / "a").write_bytes(DATA * 4)
    async with served(tmp_path, {"limits": {"journal_mb": 16}}) as gateway:
        agent = await gateway.started()
        await agent.ok("print('ab ' * 100_000)")
        for _ in range(2):
            await agent.command("put", agent.session, tmp_path / "a")
        await agent.ok("1")
        assert len(await agent.read_all(1)) == 300_001 and len(os.listdir(agent.stored / "received")) == 1
        assert "a, because it was dropped" in (await agent.command("replay", agent.session, status=1)).stdout


async def test_they_work_when_no_gateway_runs(tmp_path):
    async with served(tmp_path) as gateway:
        agent = await gateway.started()
        await agent.ok("kept = 5; open('out.txt', 'w').write('out')")
    (tmp_path / "in.txt").write_text("in")
    await agent.command("put", agent.session, tmp_path / "in.txt")
    assert (await agent.command("get", agent.session, "out.txt", "-o", "-")).stdout == "out"
    async with served(tmp_path) as gateway:
        answer = await gateway.run("kept, open('in.txt').read()", session=agent.session)
    assert answer.text == "(5, 'in')" and "The user put in the workspace: in.txt" in answer.notices


async def test_a_pipe_can_be_put(agent):
    line = [COMMAND, "put", agent.session, "/dev/stdin", "--config", agent.folder / "config.toml"]
    await anyio.run_process(line, input=DATA, stderr=subprocess.DEVNULL)
    assert (await agent.workspace() / "stdin").read_bytes() == DATA


async def test_what_comes_in_counts_against_the_quota(agent, tmp_path):
    for name, megabytes in (("half", 40), ("huge", 100)):
        with open(tmp_path / name, "w") as file:
            file.truncate(megabytes * 2**20)
    await agent.command("put", agent.session, tmp_path / "half")
    for name in ("half", "huge"):
        assert "limits.disk_mb = 64" in (await agent.command("put", agent.session, tmp_path / name, status=2)).stderr
    assert os.listdir(await agent.workspace()) == ["half"]


async def test_mistakes_are_named_and_change_nothing(agent, tmp_path):
    (kept := tmp_path / "kept").write_text("mine")
    await agent.ok(f"import os; os.symlink('{agent.folder}/config.toml', 'link'); open('a', 'w').close()")
    for arguments, reason in [
        (("put", agent.session, kept, tmp_path / "nothing"), "no such file"),
        (("put", agent.session, tmp_path), "it is a folder"),
        (("put", "s_" + "0" * 32, kept), "session"),
        (("get", agent.session, "nothing", "-o", kept), "no such file"),
        (("get", agent.session, "link", "-o", kept), "links are not followed"),
        (("get", agent.session, "../journal.db", "-o", kept), "not in the workspace"),
        (("get", agent.session, "a", "-o", tmp_path / "no/such"), "Cannot write to"),
    ]:
        assert reason in (await agent.command(*arguments, status=2)).stderr
    assert os.listdir(tmp_path) == ["kept"] and kept.read_text() == "mine"
    assert sorted(os.listdir(await agent.workspace())) == ["a", "link"]
