"""`kernel-gateway replay`"""

import re
from dataclasses import replace

import pytest

pytestmark = pytest.mark.anyio


async def test_a_session_replays_without_touching_a_server(agent, tmp_path):
    record = str(tmp_path / "calls")
    await agent.ok(
        f"rows = tools.fx.mirror.map([dict(n=n, to='ann@example.com', record={record!r}) for n in range(30)])"
    )
    await agent.ok("print(rows[3]['to'], object(), given)", context={"given": "[EMAIL_1]"})
    await agent.fails("print(tools.fx); tools.fx.fail()")
    await agent.ok("import os; print(os.getcwd(), tools.fx.echo(text='[EMAIL_1]'), 'y' * 50_000)")
    await agent.run("tools.fx.sleep(seconds=100)", timeout=0.3)
    await agent.saved(5)
    await agent.run("rows = []; os._exit(1)")
    assert await agent.ok("len(rows)") == "30"
    await agent.manage("reset")
    await agent.fails("rows")
    sessions = set(agent.stored.parent.iterdir())
    done = await agent.command("replay", agent.session)
    assert done.stdout == "All 8 cells gave the recorded output.\n" and "Cell 8 of 8: same" in done.stderr
    assert len((tmp_path / "calls").read_text().splitlines()) == 30 and set(agent.stored.parent.iterdir()) == sessions


async def test_sets_and_charts_replay(agent):
    await agent.ok("print(list(set('abcdefghijklmnop')))")
    await agent.ok("import matplotlib.pyplot as plt; plt.bar(list('abcdef'), range(6));")
    assert (await agent.command("replay", agent.session)).stdout == "All 2 cells gave the recorded output.\n"


@pytest.mark.parametrize(
    ("code", "report"),
    [
        ("print('same'); print(time.time_ns())", r"gave other output.\n.*\n.*\n same\n-\d+\n\+\d+\n"),
        ("print('y\\n' * 20_000, time.time_ns(), 'y\\n' * 20_000)", "gave other output"),
        ("try: tools.fx.mirror(at=time.time_ns())\nexcept ToolError: pass", "not in the record: fx.mirror"),
        ("if os.path.exists('planted'): tools.fx.mirror();", "left out a call that is in the record: fx.mirror"),
    ],
)
async def test_the_first_cell_that_differs_is_reported(agent, code, report):
    await agent.ok("import os, time")
    (agent.stored / "workspace" / "planted").touch()
    await agent.ok(code)
    await agent.ok("time.time_ns()")
    done = await agent.command("replay", agent.session, status=1)
    assert done.stdout.startswith("Cell 2 is the first that differs") and re.search(report, done.stdout)


async def test_until_leaves_a_session_at_that_point(agent):
    await agent.ok("row = tools.fx.mirror(n=1, to='ann@example.com'); open('file', 'w').write('a'); row")
    await agent.ok("row['n'] = 2")
    done = await agent.command("replay", agent.session, "--until", 1)
    left = replace(agent, session=re.search(r"s_\w+", done.stdout)[0])
    answer = await left.run("row['n'], row['to'] == '[EMAIL_1]', open('file').read(), tools.fx.echo(text='live')")
    assert (answer.text, answer.meta["cell"]) == ("(1, True, 'a', 'live')", 2)
    assert "no cell 9" in (await agent.command("replay", agent.session, "--until", 9, status=2)).stderr
    assert "no such session" in (await agent.command("replay", "s_nothing", status=2)).stderr
