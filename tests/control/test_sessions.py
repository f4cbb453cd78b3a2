"""What an operator sees of sessions and does to them, through the client and the commands."""

import asyncio
import json
import os
import re
import stat
import subprocess
import sys
from contextlib import aclosing

import anyio
import msgspec
import nbformat
import pytest
from msgspec.structs import replace

from kernel_gateway.control import gateways
from kernel_gateway.control.connection import ControlError, GoneError, ask
from kernel_gateway.control.directory import GatewayDirectory
from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.control.requests import ListSessions
from kernel_gateway.errors import GatewayError
from kernel_gateway.wire.deno import find_deno
from kernel_gateway.wire.frames import HEADER
from tests.support import machine
from tests.support.agent import served, until, write_config
from tests.support.person import command, eventually, operator

pytestmark = pytest.mark.anyio

EMAIL = "ann.lee@example.com"
SPIN = "import time\nwhile True: time.sleep(0.01)"


@pytest.fixture(scope="module")
async def control(gateway):
    async with operator(gateway.folder) as control:
        yield control


def addresses(agent):
    return GatewayDirectory(agent.folder / "state" / "sessions").addresses()


async def view_of(control, handle):
    return next((view for view in await control.sessions() if view.handle == handle), None)


async def current(listing, handle):
    async def ask():
        return (found := await listing(handle)).state == "current" and found

    return (await eventually(ask)).items


async def test_a_running_cell_is_seen_as_it_prints_and_can_be_interrupted(agent, control):
    await agent.ok(f"tools.fx.echo(text='{EMAIL}')")

    async def watch():
        async def printed():
            return [cell for cell in (await control.cells(agent.session, after=1)).items if cell.outputs]

        (cell,) = await eventually(printed)
        assert (cell.number, cell.status, cell.outputs[0]["text"]) == (2, "running", "to [EMAIL_1]\n")
        view = await view_of(control, agent.session)
        assert (view.state, view.cells, view.caller) == ("running", 2, "local") and view.memory > 2**20
        assert (await control.variables(agent.session)).state == "busy"
        assert await control.interrupt(agent.session)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        answer = await agent.run(f"print('to {EMAIL}\\nand bob@exam', end='')\n{SPIN}")
    assert answer.outcome == ("error", "kept") and "A person interrupted the cell." in answer.notices
    assert not await control.interrupt(agent.session)
    first, second = (await control.cells(agent.session)).items
    assert (first.source, second.status) == ("tools.fx.echo(text='[EMAIL_1]')", "error")
    assert [cell.number for cell in (await control.cells(agent.session, limit=1)).items] == [2]
    assert (await command(agent.folder, "replay", agent.session))[0] == 0


async def test_the_timeline_has_durations_and_errors_a_window_at_a_time(agent, control):
    await agent.fails(f"for n in range(5): tools.fx.mirror(n=n, to='{EMAIL}')\ntools.fx.fail()")
    last = await control.calls(agent.session, limit=2)
    assert last.total == 6 and [(call.number, call.outcome) for call in last.items] == [(5, "ok"), (6, "error")]
    assert last.items[0].arguments == '{"n":4,"to":"[EMAIL_1]"}' and last.items[0].seconds > 0
    assert last.items[1].detail == "no such row"
    assert [call.number for call in (await control.calls(agent.session, 1, 2)).items] == [2, 3]


async def test_the_timeline_hides_a_name_that_was_learned_later(agent, control):
    await agent.ok("tools.fx.echo(text='Marguerite Okonkwo'); tools.fx.mirror(full_name='Marguerite Okonkwo');")
    assert (await control.calls(agent.session)).items[0].arguments == '{"text":"[NAME_1]"}'


async def test_the_end_of_a_running_cells_long_table_is_masked_by_its_heading(agent, control):
    async def printed():
        texts = [output["text"] for cell in (await control.cells(agent.session)).items for output in cell.outputs]
        return texts and "\n2990," in texts[0] and texts[0]

    table = "print('id,dob,plan', *(f'{n},{1940 + n % 60}-06-03,gold' for n in range(3000)), sep='\\n')"
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(agent.run, f"{table}\n{SPIN}")
        shown = await eventually(printed)
        await control.interrupt(agent.session)
    assert "left out" in shown and "-06-03" not in shown


async def test_variables_are_masked_and_no_cut_shows_part_of_a_value(agent, control):
    await agent.ok(f"""
        import os
        rows = [{{'email': '{EMAIL}', 'n': n}} for n in range(100_000)]
        globals().update({{f'pad{{n}}': ' ' * n + '{EMAIL} ' * 200 for n in range(180, 205)}})
        odd, loop = '\\ud800', []
        loop.append(loop)
        class Broken:
            def __repr__(self): raise ValueError
        broken = Broken()
        import collections, types
        counts, holder = collections.Counter(range(2000)), types.SimpleNamespace(rows=rows)
    """)
    found = {variable.name: variable for variable in await current(control.variables, agent.session)}
    assert (found["rows"].type, found["rows"].shape) == ("list", "100,000") and found["rows"].size > 10**6
    assert found["rows"].preview.startswith("[{'email': '[EMAIL_1]', 'n': 0}, ")
    assert found["broken"].preview == "(its repr raised ValueError)" and list(found)[-1] == "types"
    assert found["counts"].preview.startswith("Counter(0: 1, 1: 1") and "too large" in found["holder"].preview
    assert b"ann" not in msgspec.json.encode(found) and all(len(each.preview) < 250 for each in found.values())
    assert (await agent.run("1")).meta["cell"] == 2


async def test_no_repr_can_fail_the_listing_or_harm_the_kernel(agent, control):
    await agent.ok("""
        import ctypes, pandas as pd
        class Stuck:
            def __len__(self): return sum(range(10**13))  # no signal is handled inside `sum`
        class Crash:
            def __repr__(self): return str(ctypes.string_at(1))
        class Counted:
            looks = 0
            def __repr__(self): Counted.looks += 1; return 'counted'
        frame, crash, stuck, counted, tool = pd.DataFrame({'n': [7]}), Crash(), Stuck(), Counted(), [tools.fx.echo]
        repr(tool), repr(frame)  # the first time, each has much to load
    """)
    found = {variable.name: variable.preview for variable in await current(control.variables, agent.session)}
    assert [found[name] for name in ("crash", "stuck")] == ["(its repr crashed)", "(too slow to show)"]
    assert found["counted"] == "counted" and "7" in found["frame"] and "echo(" in found["tool"]
    assert await agent.ok("Counted.looks") == "0"


async def test_listing_variables_leaves_a_cells_own_alarm_as_it_was(agent, control):
    await agent.ok("import signal; signal.signal(signal.SIGALRM, print); signal.alarm(1000)")
    assert [variable.name for variable in await current(control.variables, agent.session)] == ["signal"]
    assert await agent.ok("signal.getsignal(signal.SIGALRM) is print, signal.alarm(0) > 500") == "(True, True)"


async def test_a_call_that_the_kernel_refused_is_audited_masked_and_replays(agent, control):
    await agent.fails(f"tools.fx.echo(text=type('{EMAIL}', (), {{}})())")
    (call,) = (await control.calls(agent.session)).items
    assert (call.tool, call.outcome, call.detail) == ("fx.echo", "invalid", "the type [EMAIL_1] has no JSON form")
    await agent.command("replay", agent.session)


@pytest.mark.skipif(find_deno() is None, reason="needs Deno")
async def test_typescript_variables_are_listed_too(agent, control):
    await agent.ok(f"const to = ['{EMAIL}'], long = ' '.repeat(190) + '{EMAIL} '.repeat(200)", language="typescript")
    found = {variable.name: variable for variable in await current(control.variables, agent.session)}
    assert (found["to"].type, found["to"].shape, found["to"].preview) == ("Array (TypeScript)", "1", '[ "[EMAIL_1]" ]')
    assert "ann" not in found["long"].preview


async def test_a_look_that_hangs_gives_way_to_the_agent(agent, control):
    await agent.ok("""
        import time
        class Slow:
            def __repr__(self): open('looking', 'w').close(); time.sleep(600)
        slow = Slow()
    """)
    looking = (await agent.workspace()) / "looking"

    async def look():
        while not looking.exists():
            assert (await control.variables(agent.session)).state == "busy"

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(look)
        await until(looking.exists)
        assert (await agent.run("type(slow).__name__")).outcome == ("ok", "kept")


async def test_files_are_listed_and_downloaded_but_no_link_is_followed(agent, control):
    await agent.ok(f"""
        import os
        os.mkdir('out')
        open('out/{EMAIL} é.bin', 'wb').write(bytes(range(256)) * 20_000)
        open('empty', 'w').close()
        os.symlink('{agent.folder}/config.toml', 'link'); os.symlink('{agent.folder}', 'up'); os.mkfifo('pipe')
    """)

    async def fetch(file):
        async with control.download(agent.session, file.id) as pieces:
            return b"".join([piece async for piece in pieces])

    empty, large = await current(control.files, agent.session)
    assert (empty.path, large.path, large.size) == ("empty", "out/[EMAIL_1] é.bin", 5_120_000)
    assert (await fetch(empty), await fetch(large)) == (b"", bytes(range(256)) * 20_000)
    await agent.ok(f"os.remove('empty'); os.symlink('{agent.folder}/config.toml', 'empty')")
    with pytest.raises(ControlError, match="links are not followed"):
        await fetch(empty)


async def test_fork_close_and_erase(agent, control):
    await agent.ok(f"x = '{EMAIL}'")
    copy = await control.fork(agent.session)
    assert (await view_of(control, copy)).state == "hibernated"
    assert (await control.variables(copy)).state == "hibernated"
    assert [each.preview for each in (await control.variables(copy, wake=True)).items] == ["'[EMAIL_1]'"]
    await control.close(copy)
    assert (await view_of(control, copy)).state == "closed"
    assert (await control.cells(copy)).items[0].source == "x = '[EMAIL_1]'"
    with pytest.raises(GatewayError, match="closed"):
        await control.fork(copy)
    await control.erase(copy)
    assert await view_of(control, copy) is None
    with pytest.raises(GatewayError, match="no such session"):
        await control.cells(copy)


async def test_values_of_a_stored_session_are_shown_only_once_that_is_on_record(agent, control):
    await agent.ok(f"print('{EMAIL}')")
    copy = await control.fork(agent.session)
    shown = await asyncio.gather(*(control.reveal(copy, "[EMAIL_1] [EMAIL_9]") for _ in range(4)))
    assert shown == [f"{EMAIL} [EMAIL_9]"] * 4
    assert (await agent.command("audit", "--session", copy)).stdout.count('reveal {"values":1} -> shown') == 4

    folder = control.store.folder(copy)
    assert folder.take()
    with pytest.raises(GatewayError, match="does not answer"):
        await control.reveal(copy, "[EMAIL_1]")
    folder.release()
    await control.erase(copy)


async def test_the_notebook_is_masked(agent, control):
    await agent.ok(f"'{EMAIL}'")
    made = await control.notebook(agent.session)
    nbformat.validate(made)
    assert made["cells"][0]["source"] == "'[EMAIL_1]'"


async def test_servers_and_tools_with_a_call_that_runs(agent, control):
    echo, *_ = await control.tools("echo", server="My Server", handle=agent.session)
    assert (echo.tool, echo.call) == ("echo", "tools.My_Server.echo(text=...)  # str")
    assert "What to say." in echo.documentation and echo.purpose == "The echo tool."
    assert "was not called" in (await agent.run(echo.call)).text
    assert await agent.ok(f"{echo.call[: echo.blank[0]]}'hi'{echo.call[echo.blank[1] :]}") == "'hi'"
    assert len(await control.tools(limit=7)) == 7
    assert [(each.name, each.state, each.tools > 5) for each in await control.servers()] == [
        ("fx", "ready", True),
        ("My Server", "ready", True),
    ]


async def test_the_commands_reach_a_session_that_a_gateway_holds(gateway):
    handle = (await gateway.manage("new")).meta["session"]
    await gateway.ok("import threading; lock = threading.Lock()", session=handle)
    status, printed, _ = await command(gateway.folder, "run", "--session", handle, "-c", "x = 5; lock.locked()")
    assert (status, printed) == (0, "False\n")
    assert "A person ran cell 2" in (await gateway.run("x", session=handle)).notices
    _, printed, _ = await command(gateway.folder, "sessions", "--json")
    (row,) = [row for row in json.loads(printed) if row["session"] == handle]
    assert (row["state"], row["activity"], row["cells"]) == ("live", "idle", 3)
    assert (await command(gateway.folder, "sessions", "rm", handle))[0] == 0
    assert not os.path.exists(row["folder"]) and "Unknown session" in (await gateway.run("x", session=handle)).text


async def test_only_the_key_opens_the_socket_and_bad_requests_harm_nothing(gateway):
    (address,) = addresses(gateway)
    assert [stat.S_IMODE(os.stat(path).st_mode) for path in (os.path.dirname(address.socket), address.socket)] == [
        0o700,
        0o600,
    ]
    with pytest.raises(ControlError, match="not this gateway's key"):
        await ask(replace(address, key="é"), ListSessions(), list)
    for frame in (HEADER.pack(2) + b"{]", HEADER.pack(2**31), HEADER.pack(100_000) + b"[" * 100_000):
        async with await anyio.connect_unix(address.socket) as stream:
            await stream.send(frame)
            assert b'"error"' in await stream.receive()
    assert isinstance(await ask(address, ListSessions(), list), list)


@pytest.mark.skipif(os.getuid() != 0, reason="needs root, to be another user")
async def test_another_user_gets_no_answer_even_with_the_key_and_open_modes(gateway):
    (address,) = addresses(gateway)
    envelope = json.dumps({"version": 1, "key": address.key, "request": {"type": "ListSessions"}}).encode()
    script = f"""
import os, socket, sys
os.chdir({os.path.dirname(address.socket)!r})
os.setuid(int(sys.argv[1]))
sock = socket.socket(socket.AF_UNIX)
sock.connect({os.path.basename(address.socket)!r})
try:
    sock.sendall({HEADER.pack(len(envelope)) + envelope!r})
    print(len(sock.recv(100)))
except ConnectionError:
    print(0)
"""
    folder = os.path.dirname(address.socket)
    os.chmod(folder, 0o711), os.chmod(address.socket, 0o666)
    try:
        sizes = [
            int(subprocess.check_output([sys.executable, "-c", script, str(user)])) for user in (0, machine.NOBODY)
        ]
    finally:
        os.chmod(folder, 0o700), os.chmod(address.socket, 0o600)
    assert sizes[0] > 0 and sizes[1] == 0


async def test_gateways_share_a_long_state_folder_and_a_dead_one_is_cleared_away(tmp_path):
    settings = {"state_dir": "long-name-" * 15}
    directory = GatewayDirectory(tmp_path / settings["state_dir"] / "sessions")
    async with served(tmp_path, settings) as first, served(tmp_path, settings) as second, operator(tmp_path) as control:
        handles = [(await agent.run("1")).meta["session"] for agent in (first, second)]
        views = await control.sessions()
        assert {view.handle for view in views} == set(handles) and len({view.gateway for view in views}) == 2
        (process := first.process).kill()
        await until(lambda: not process.is_running())  # and not just a zombie, whose other threads may live
        (dead,) = [address for address in directory.addresses() if address.gateway.pid == process.pid]
        with pytest.raises(GoneError):
            await ask(dead, ListSessions(), list)
        assert sorted(view.state for view in await control.sessions()) == ["hibernated", "idle"]
        (alive,) = directory.addresses()
        assert not os.path.exists(dead.socket)
    assert directory.addresses() == [] and not os.path.exists(os.path.dirname(alive.socket))


async def test_a_new_gateway_clears_away_a_dead_one(tmp_path, gateway):
    (tmp_path / "state" / "gateways").mkdir(parents=True)
    (address,) = addresses(gateway)
    GatewayDirectory(tmp_path / "state" / "sessions").add(dead := replace(address, socket=str(tmp_path / "gone")))
    async with served(tmp_path) as agent:
        await until(lambda: dead not in addresses(agent))
        assert len(addresses(agent)) == 1


async def test_a_session_that_ran_unconfined_is_woken_in_the_sandbox(tmp_path):
    write_config(tmp_path, {})
    _, _, notices = await command(tmp_path, "run", "--no-sandbox", "-c", "x = 1")
    handle = re.search(r"s_\w+", notices)[0]
    async with operator(tmp_path) as control:
        assert [each.name for each in (await control.variables(handle, wake=True)).items] == ["x"]
        assert [(each.standby, each.launch.sandbox) for each in await control.gateways()] == [(True, True)]


async def test_a_standby_that_hangs_while_it_starts_is_given_up(tmp_path, monkeypatch):
    (hangs := tmp_path / "python").write_text("#!/bin/sh\nexec sleep 30\n")
    hangs.chmod(0o700)
    monkeypatch.setattr(gateways, "_START_SECONDS", 0.1)
    monkeypatch.setattr(gateways.sys, "executable", str(hangs))
    (tmp_path / "sessions").mkdir()
    async with aclosing(gateways.Gateways(tmp_path / "sessions")) as running:
        with pytest.raises(ControlError, match=r"within 0\.1 s"):
            await running.launched_as(GatewayOptions(), may_start_unconfined=False)
