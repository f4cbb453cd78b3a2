"""An agent's whole job, through a real MCP client and server, with unconfined kernels and with those on a node."""

import json
import zipfile
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import anyio
import pytest

from kernel_gateway.system.names import HERE
from tests.lab.server import running_lab
from tests.support.person import eventually, operator

pytestmark = pytest.mark.anyio

_ROWS = [{"email": "ann@example.com", "owes": 12}, {"email": "bob@example.com", "owes": 30}]
_FETCH = f"rows = tools.fx.echo(text={json.dumps(_ROWS)!r})"
_BYTES = "zoë ✓\r\nline\n\x1a\0".encode() + bytes(range(256))


@asynccontextmanager
async def answered(agent, *flags):
    """Answers the next call that waits, with the `approve` command. Gives a list that the call is put in."""

    async def answer():
        seen.extend(await eventually(control.approvals, 170))
        assert seen[0].id in (await agent.command("approve", "--list")).stdout
        await agent.command("approve", *flags, seen[0].id)

    seen = []
    async with operator(agent.folder) as control, anyio.create_task_group() as tasks:
        await control.approvals()
        tasks.start_soon(answer)
        yield seen


async def test_cells_run_where_the_settings_say(agent, kernels):
    answer = await agent.run("import sys; print(sys.platform)")
    assert ("NO SANDBOX" in answer.notices) == (kernels == "unconfined")
    assert kernels == "unconfined" or answer.text == "linux\n"


async def test_the_model_sees_tokens_and_the_person_gets_the_values(agent):
    assert await agent.ok(f"{_FETCH}; print(max(rows, key=lambda row: row['owes'])['email'])") == "[EMAIL_2]\n"
    assert await agent.ok("tools.fx.echo(text='[EMAIL_2]') == rows[1]['email']") == "True"
    await agent.ok("import json; file = open('owed.json', 'w'); json.dump(rows, file); deliver('owed.json')")
    assert json.loads((agent.folder / "outbox/owed.json").read_bytes()) == _ROWS
    assert (await agent.command("reveal", "to [EMAIL_2] ✓")).stdout == "to bob@example.com ✓\n"


async def test_a_call_waits_for_a_person(agent):
    async with answered(agent) as seen:
        assert await agent.ok("tools.fx.mirror(n='✓')") == "{'n': '✓'}"
    assert [(each.tool, json.loads(each.arguments)) for each in seen] == [("fx.mirror", {"n": "✓"})]
    async with answered(agent, "--deny"):
        assert "declined" in await agent.fails("tools.fx.mirror(n=2)")


async def test_the_panel_shows_a_session_and_approves_its_call(agent, tmp_path):
    async def waiting():
        return (await panel.get("approvals")).json()["waiting"]

    async def approve():
        (call,) = await eventually(waiting, 170)
        (await panel.post(f"approvals/{call['id']}/approve")).raise_for_status()

    await agent.ok("1")
    async with running_lab(tmp_path, agent.folder / "config.toml") as lab, lab.client() as panel:
        assert agent.session in (await panel.get("sessions")).text and not await waiting()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(approve)
            assert await agent.ok("tools.fx.mirror(n=1)") == "{'n': 1}"
        assert "fx.mirror" in (await panel.get(f"sessions/{agent.session}/cells")).text
    assert "Traceback" not in lab.log


async def test_calls_in_a_loop_get_their_own_replies(agent):
    assert await agent.ok("all(tools.fx.echo(text=f'a{n}') == f'a{n}' for n in range(100))") == "True"


@pytest.mark.parametrize(
    "code",
    [
        "time.sleep(60)",
        "while True: pass",
        "tools.fx.sleep(seconds=60)",
        "await asyncio.sleep(60)",
        "subprocess.run([sys.executable, '-c', 'import time; time.sleep(60)'])",
    ],
)
async def test_a_timeout_keeps_the_variables(agent, code):
    await agent.ok("import asyncio, subprocess, sys, time; unsaved = (n for n in range(5)); next(unsaved)")
    assert (await agent.run(code, timeout=1)).outcome == ("timeout", "kept")
    assert await agent.ok("next(unsaved)") == "1"


async def test_a_kernel_that_dies_comes_back_with_its_variables(agent):
    await agent.ok("import os; large = bytes(range(256)) * 9999")
    await agent.saved(1)
    assert (await agent.run("os._exit(3)")).is_error
    assert await agent.ok("len(large)") == str(256 * 9999)
    assert not (await agent.manage("reset")).is_error
    assert "NameError" in await agent.fails("large")


async def test_a_fork_has_the_files_and_the_variables(agent):
    await agent.ok("import os; os.mkdir('in'); n = open('in/a.txt', 'w').write('✓')")
    fork = replace(agent, session=(await agent.manage("fork")).meta["session"])
    assert await fork.ok("open('in/a.txt', 'rb').read().decode(), n") == "('✓', 1)"
    await fork.manage("close")


async def test_text_is_utf8_and_keeps_its_line_ends(agent):
    code = "print(open('a.txt', 'w').write('✓'), open('a.txt', 'rb').read(), end='✓\\n')"
    assert await agent.ok(code) == "1 b'\\xe2\\x9c\\x93'✓\n"
    assert await agent.ok("tools.fx.echo(text='a\\r\\nb\\n✓')") == repr("a\r\nb\n✓")


async def test_much_output_arrives_whole(agent):
    await agent.ok("for n in range(5000): print(n, 'x' * 20)")
    assert await agent.read_all(1) == "".join(f"{n} {'x' * 20}\n" for n in range(5000))


async def test_files_go_in_and_out_unchanged(agent, tmp_path):
    (tmp_path / "zoë.bin").write_bytes(_BYTES)
    await agent.ok("1")
    await agent.command("put", agent.session, tmp_path / "zoë.bin")
    async with answered(agent):
        await agent.ok(f"name = request_file({str(tmp_path / 'zoë.bin')!r})")
    assert await agent.ok(f"name, open(name, 'rb').read() == {_BYTES}") == "('zoë (2).bin', True)"
    await agent.command("get", agent.session, "zoë.bin", "-o", tmp_path / "back.bin")
    await agent.ok("deliver(name, name='copy.bin')")
    assert (tmp_path / "back.bin").read_bytes() == (agent.folder / "outbox/copy.bin").read_bytes() == _BYTES


async def test_a_file_comes_in_under_any_name(agent, tmp_path):
    (tmp_path / "source").write_bytes(_BYTES)
    await agent.ok("import os")
    async with operator(agent.folder) as control:
        for name in ("a:b.txt", "CON", "dot.", "same.txt", "SAME.txt"):
            with open(tmp_path / "source", "rb") as file:
                await control.put(agent.session, name, file, len(_BYTES))
    assert await agent.ok("[os.path.getsize(name) for name in os.listdir()]") == str([len(_BYTES)] * 5)


async def test_a_folder_is_zipped_with_names_that_this_system_can_hold(agent, kernels):
    names = ["a/b/c.txt", *["a:b", "CON", "dot.", "x.txt", "X.txt", "A/b/c.txt", "q?/nul.txt"] * (kernels == "node")]
    await agent.ok(f"""
        import pathlib
        for name in {names}:
            (path := pathlib.Path("out", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(name)
        deliver("out")""")
    with zipfile.ZipFile(agent.folder / "outbox/out.zip") as archive:
        archive.extractall(folder := agent.folder / "unzipped")
        members = archive.namelist()
    assert sorted((folder / member).read_text() for member in members) == sorted(names)
    assert HERE.ignores_case or sorted(members) == sorted(names)


async def test_what_a_system_would_run_is_delivered_harmless(agent):
    await agent.ok("open('a', 'w').write('echo'); deliver('a', name='run.bat'); deliver('a', name='CON.url')")
    (script,) = (agent.folder / "outbox").glob("run.bat*")
    assert (agent.folder / "outbox/_CON.url.download").read_text() == script.read_text() == "echo"
    assert not list((agent.folder / "outbox").glob(".*"))
    if HERE.is_windows and script.suffix == ".bat":
        assert b"ZoneId=3" in script.with_name(f"{script.name}:Zone.Identifier").read_bytes()


async def test_an_operator_sees_variables_and_files(agent):
    await agent.ok("""
        import os, time
        class Slow:
            def __len__(self):
                while True: pass
        slow, word = Slow(), "✓"
        os.mkdir("in"); open("in/a.txt", "w").close()""")

    async def listed(ask):
        """Gives the items, once the kernel is not busy saving."""
        return (listing := await ask(agent.session)).state == "current" and listing.items

    async with operator(agent.folder) as control:
        shown = {each.name: each.preview for each in await eventually(partial(listed, control.variables), 60)}
        assert (shown["slow"], shown["word"]) == ("(too slow to show)", "'✓'")
        assert [each.path for each in await eventually(partial(listed, control.files), 60)] == ["in/a.txt"]


async def test_a_session_outlasts_its_gateway_until_it_is_erased(serve, kernels, tmp_path):
    async with serve(tmp_path) as gateway:
        agent = await gateway.started()
        await agent.ok(f"{_FETCH}; import os; open('a.txt', 'w').write('✓'); os.chmod('a.txt', 0o400)")
        await agent.ok("print(rows[0]['email'])")
        await agent.saved(2)
    flags = ["--no-sandbox"] * (kernels == "unconfined")
    await agent.command("get", agent.session, "a.txt", "-o", tmp_path, *flags)  # through a standby
    assert (tmp_path / "a.txt").read_bytes() == "✓".encode()
    async with serve(tmp_path) as gateway:
        agent = replace(gateway, session=agent.session)
        assert await agent.ok("print(rows[0]['email'], open('a.txt').read())") == "[EMAIL_1] ✓\n"
        assert len((await agent.notebook()).cells) >= 3
        await agent.command("sessions", "rm", agent.session)
        assert not agent.stored.exists()
