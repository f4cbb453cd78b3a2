"""Sessions without a kernel: idle, crowded out, forked, or left by their gateway."""

import json
import os
import signal
import sqlite3
import stat
from contextlib import closing
from dataclasses import replace

import anyio
import msgspec
import pytest

from kernel_gateway.config.settings import Settings
from kernel_gateway.gateway import open_gateway
from kernel_gateway.journal.journal import Journal
from tests.support.agent import is_running, served, until, write_config
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

_SET_UP = "x = 41; open('file', 'w').write('kept'); print('ann@example.com')"
_CHECK = "x + 1, open('file').read(), '[EMAIL_1]' == 'ann@' + 'example.com', 'bob@' + 'example.com'"
_RIGHT = "(42, 'kept', True, '[EMAIL_2]')"


def kernels(gateway):
    """Not counting the fork server, or the spare and its warden."""
    return (len(gateway.process.children(recursive=True)) - 3) / 2


async def test_an_idle_session_frees_its_kernel_and_its_next_cell_wakes_it(tmp_path):
    async with served(tmp_path, {"limits": {"idle_seconds": 0.3}}) as gateway:
        first = await gateway.run(f"{_SET_UP}; import time; time.sleep(0.6)")
        assert first.outcome == ("ok", "kept")
        await anyio.sleep(0.1)
        await until(lambda: kernels(gateway) == 0)
        assert (await gateway.call("read_output", cell=1)).text == "[EMAIL_1]\n" and kernels(gateway) == 0
        answer = await gateway.run(_CHECK)
        assert (answer.text, answer.outcome, answer.meta["session"]) == (
            _RIGHT,
            ("ok", "restored"),
            first.meta["session"],
        )
        assert "as they were after cell 1" in answer.notices and "missing" not in answer.notices


async def test_the_least_recently_used_session_makes_room(tmp_path):
    async with served(tmp_path, {"limits": {"live_sessions": 2}}) as gateway:
        agents = [await gateway.started() for _ in range(3)]
        for number in (0, 1, 0, 2):
            await agents[number].ok(f"x = {number}")
        await until(lambda: kernels(gateway) == 2)
        states = [(await agents[number].run("x")) for number in (0, 2, 1)]
        assert [(answer.text, answer.outcome[1]) for answer in states] == [
            ("0", "kept"),
            ("2", "kept"),
            ("1", "restored"),
        ]

        async with anyio.create_task_group() as tasks:
            for agent in agents[:2]:
                tasks.start_soon(
                    agent.ok, "import os, time\n!touch busy\nwhile os.path.exists('busy'): time.sleep(0.01)"
                )
            busy = [agent.stored / "workspace" / "busy" for agent in agents[:2]]
            await until(lambda: all(path.exists() for path in busy))
            assert "limits.live_sessions" in (await agents[2].run("x")).text
            for path in busy:
                path.unlink()
        assert await agents[2].ok("x") == "2"


async def test_a_spare_that_never_woke_gives_up_its_place(tmp_path, monkeypatch):
    monkeypatch.setattr("kernel_gateway.sessions.registry._SECOND_SPARE_SECONDS", 600)
    settings = Settings(state_dir=tmp_path, limits={"live_sessions": 1})
    async with open_gateway(settings, keep_spare=True) as gateway:
        await gateway.sessions.new().close()
        unused = gateway.sessions.new()
        assert not unused.is_awake and await unused.hibernate()
        assert not gateway.sessions._slots._taken  # or the next session would try to hibernate it for ever


@pytest.mark.parametrize(
    ("ending", "flags"), [("stdin", ()), ("SIGTERM", ()), ("SIGHUP", ()), ("stdin", ("--no-sandbox",))]
)
async def test_a_handle_resumes_after_a_restart(tmp_path, ending, flags):
    async with served(tmp_path, flags=flags) as gateway:
        agent = await gateway.started()
        await agent.ok(_SET_UP)
        processes = [gateway.process, *gateway.process.children(recursive=True)]
        if ending != "stdin":
            processes[0].send_signal(signal.Signals[ending])
            await until(lambda: not is_running(processes[0]))
    await until(lambda: not any(map(is_running, processes)))
    assert list(agent.stored.parent.iterdir()) == [agent.stored]
    for path in [tmp_path / "state", *(tmp_path / "state").rglob("*")]:
        assert "workspace" in path.parent.parts or not stat.S_IMODE(path.stat().st_mode) & 0o077, path
    async with served(tmp_path, flags=flags) as gateway:
        answer = await replace(gateway, session=agent.session).run(_CHECK)
        assert (answer.text, answer.outcome, answer.meta["cell"]) == (_RIGHT, ("ok", "restored"), 2)


async def test_the_next_gateway_tells_of_the_cell_that_was_running(tmp_path):
    settings = {"servers": {"fx": FIXTURE}}
    async with served(tmp_path, settings) as gateway:
        agent = await gateway.started()
        await agent.ok(_SET_UP)
        await agent.saved(1)
        async with anyio.create_task_group() as tasks:

            async def run():
                with pytest.raises(Exception, match="closed"):
                    await agent.run("""
                        x = 0; row = tools.fx.mirror(first_name="Wilhelmina", email="w@example.com")
                        open("name", "w").write(row["first_name"]); open("ready", "w").close()
                        tools.fx.sleep(seconds=100)
                    """)

            tasks.start_soon(run)
            await until((agent.stored / "workspace" / "ready").exists)
            gateway.process.kill()
    async with served(tmp_path, settings) as gateway:
        held = await (agent := replace(gateway, session=agent.session)).run("open('name', 'w')")
        assert held.is_error and "not run, in case it would repeat a write" in held.text
        assert "gateway ended while cell 2 ran. Tools called: fx.mirror" in held.notices
        answer = await agent.run("x, open('name').read()")
        assert answer.outcome == ("ok", "restored") and answer.text.startswith("(41, '[NAME_")
        assert "What cell 2 did to them is missing" in answer.notices


async def test_a_fork_is_an_independent_copy(gateway, agent, tmp_path):
    (secret := tmp_path / "secret").write_text("of the host")
    await agent.ok(f"""
        import os, threading
        {_SET_UP}; lock = threading.Lock()
        os.makedirs("a/b"); os.symlink({str(secret)!r}, "a/link")
        open("a/b/run", "w").close(); os.chmod("a/b/run", 0o755)
        os.mkfifo("pipe")
        open("own.py", "w").write("class Thing: pass"); import own; thing = own.Thing()
    """)
    fork = replace(agent, session=(await agent.manage("fork")).meta["session"])
    await agent.ok("x = 0; open('file', 'w').write('changed')")
    answer = await fork.run(_CHECK)
    assert (answer.text, answer.meta["cell"]) == (_RIGHT, 2) and fork.session in answer.notices
    assert "could not be kept: lock." in answer.notices and "could not be copied: pipe" in answer.notices
    workspace = fork.stored / "workspace"
    assert os.readlink(workspace / "a/link") == str(secret) and os.access(workspace / "a/b/run", os.X_OK)
    await fork.ok("x = 7")
    assert await agent.ok("x") == "0"
    await agent.manage("close")
    assert (await fork.call("read_output", cell=1)).text == "[EMAIL_1]\n"
    assert (await fork.run("import os; os._exit(0)")).outcome == ("died", "restored")


async def test_sessions_are_listed_and_erased(tmp_path):
    async with served(tmp_path) as gateway:
        asleep = await gateway.started()
        await asleep.ok(f"{_SET_UP}; print('y' * 100_000)")
        async with gateway.new_session() as closed:
            await closed.ok("1")
    async with served(tmp_path) as gateway:
        live = await gateway.started()
        rows = json.loads((await gateway.command("sessions", "--json")).stdout)
        assert {row["session"]: (row["state"], row["cells"]) for row in rows} == {
            asleep.session: ("hibernated", 1),
            closed.session: ("closed", 1),
            live.session: ("live", 0),
        }
        assert asleep.session in (await gateway.command("sessions")).stdout
        await gateway.command("sessions", "rm", asleep.session, closed.session)
        assert not asleep.stored.exists() and not closed.stored.exists()
        assert "Unknown session" in (await replace(gateway, session=asleep.session).run("1")).text
        assert "no session" in (await gateway.command("sessions", "rm", "..", status=2)).stderr


async def test_retention_erases_all_that_is_not_held(tmp_path):
    async with served(tmp_path) as gateway:
        old = await gateway.started()
        await old.ok(_SET_UP)
    async with served(tmp_path, {"limits": {"retention_days": 1e-9}}) as gateway:
        assert "Unknown session" in (await replace(gateway, session=old.session).run("1")).text
        await gateway.ok("x = 1")
        await until(lambda: not old.stored.exists())
        assert await gateway.ok("x") == "1"


def age(agent, days):
    """As if all that happened in it had been that much earlier."""
    times = {path: path.stat().st_mtime - days * 86_400 for path in agent.stored.glob("*") if "db-" not in path.name}
    with closing(Journal(agent.stored)) as journal:
        journal.set_header(msgspec.structs.replace(journal.header(), created=0))
    with closing(sqlite3.connect(agent.stored / "journal.db")) as database, database:
        database.execute("UPDATE cells SET started = started - ?", [days * 86_400])
    for path, then in times.items():
        os.utime(path, (then, then))


async def test_retention_counts_from_any_use_and_the_default_shortens_no_other(tmp_path):
    async with served(tmp_path, {"limits": {"retention_days": 30}}) as gateway:
        await (longer := await gateway.started()).ok("1")
    write_config(tmp_path, {})
    await gateway.command("run", "--session", longer.session, "-c", "1")
    async with served(tmp_path) as gateway:
        read, unread = await gateway.started(), await gateway.started()
        await read.ok("1"), await unread.ok("1")
    for agent in (longer, read, unread):
        age(agent, 5)
    async with served(tmp_path) as gateway:
        assert (await replace(gateway, session=read.session).call("read_output", cell=1)).text == "1"
    for agent in (longer, read, unread):
        age(agent, 5)
    listed = json.loads((await gateway.command("sessions", "--json")).stdout)
    assert {row["session"] for row in listed} == {longer.session, read.session} and not unread.stored.exists()
    age(read, 5)
    await gateway.command("run", "-c", "1")
    assert longer.stored.exists() and not read.stored.exists()


async def test_a_session_that_cannot_be_saved_does_not_outstay_retention(tmp_path):
    async with served(tmp_path, {"limits": {"idle_seconds": 0.05, "retention_days": 1e-5}}) as gateway:
        await gateway.ok("class Odd:\n    def __reduce__(self): raise SystemExit\nodd = Odd()")
        await anyio.sleep(0.3)
        await until(lambda: kernels(gateway) == 0)


async def test_a_reset_is_not_followed_by_word_that_the_variables_are_back(agent):
    await agent.ok("x = 1")
    fork = replace(agent, session=(await agent.manage("fork")).meta["session"])
    await fork.manage("status"), await fork.manage("reset")
    answer = await fork.run("'x' in dir()")
    assert (answer.text, answer.outcome) == ("False", ("ok", "kept")) and "variables are gone." in answer.notices
    await fork.manage("close")


async def test_both_languages_come_back_and_fork(tmp_path):
    async with served(tmp_path) as gateway:
        agent = await gateway.started()
        await agent.ok("x = 1")
        await agent.ok("const x = 2; function twice(n: number) { return 2 * n }", language="typescript")
    async with served(tmp_path) as gateway:
        agent = replace(gateway, session=agent.session)
        fork = replace(gateway, session=(await agent.manage("fork")).meta["session"])
        answer = await fork.run("twice(x)", language="typescript")
        assert (answer.text, answer.outcome) == ("4", ("ok", "restored")) and "TypeScript variables" in answer.notices
        status = (await agent.manage("status")).text
        assert "x: int" in status and "twice" in status


async def test_a_search_does_not_hibernate_another_session_to_wake_its_own(tmp_path):
    async with served(tmp_path, {"servers": {"fx": FIXTURE}, "limits": {"live_sessions": 1}}) as gateway:
        await gateway.ok("tools.fx.mirror(width=1);")
        await (other := await gateway.started()).ok("import sqlite3; db = sqlite3.connect(':memory:')")
        assert "width" in (await gateway.call("describe_tools", names=["fx.mirror"])).text
        assert not (await gateway.call("search_tools", query="echo")).is_error
        assert await other.ok("db.execute('select 1').fetchone()") == "(1,)"
