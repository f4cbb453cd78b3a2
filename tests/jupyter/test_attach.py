"""A person at a notebook, in an agent's session."""

import json
import re
from dataclasses import replace

import anyio
import psutil
import pytest

from kernel_gateway.wire.deno import find_deno
from tests.support.agent import is_running, served, until, write_config
from tests.support.person import command, eventually, notebook, operator
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

EMAIL = "ann.lee@example.com"
SPIN = "import time\nprint('spinning')\nwhile True: time.sleep(0.01)"


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory):
    settings = {"servers": {"fx": FIXTURE}, "policy": {"ask": ["fx.mirror"], "deny": ["fx.die"]}}
    async with served(tmp_path_factory.mktemp("gateway"), settings) as agent:
        yield agent


@pytest.fixture(scope="module")
async def front(gateway):
    async with notebook(gateway.folder) as front:
        yield front


@pytest.fixture
async def person(front, agent):
    assert "Attached" in (await front.run(f"# join\n%attach {agent.session}")).stream("stdout")
    return front


async def test_each_sees_the_others_variables_and_the_model_is_told(agent, person):
    assert (await person.run("x = 1; x")).result == "1"
    answer = await agent.run("x += 1")
    assert f"Session {agent.session}" in answer.notices and "A person ran cell 1 " in answer.notices
    assert (await person.run("x")).result == "2"
    died = await person.run("import os; os._exit(3)")
    assert died.reply["ename"] == "KernelDied" and "exited with code 3" in died.stream("stderr")
    answer = await agent.run("1")
    assert "A person ran cells 3 to 4" in answer.notices and "exited with code 3" in answer.notices
    assert answer.meta["state"] != "kept" and (await agent.run("1")).notices == ""
    async with operator(agent.folder) as control:
        authors = [cell.author for cell in (await control.cells(agent.session, 0, 3)).items]
    assert authors == ["person", "agent", "person"]


async def test_revealed_output_goes_to_the_person_alone(agent, person):
    await agent.ok(f"who = {EMAIL[::-1]!r}[::-1]; book = {{who: 1}}")
    code = "from IPython.display import HTML\nprint(who); display(HTML(f'<b>{who}</b>')); raise ValueError(who)"

    async def everything():
        ran = await person.run(code)
        return json.dumps([ran.outputs, ran.reply, await person.complete("book['"), await person.inspect("who")])

    masked = await everything()
    assert "ann.lee" not in masked and masked.count("[EMAIL_1]") >= 6
    await person.run("%reveal")
    assert (revealed := await everything()).count(EMAIL) >= 6 and "[EMAIL_1]" not in revealed
    assert "ann.lee" not in (page := await agent.read_all(3)) and "[EMAIL_1]" in page
    assert "ann.lee" not in (await command(agent.folder, "notebook", agent.session))[1]
    async with operator(agent.folder) as control:
        assert "ann.lee" not in repr(await control.cells(agent.session))
    assert (await person.run("%mask\nwho")).result == "'[EMAIL_1]'"
    assert (
        await person.run(f"%reveal\n%attach {agent.session}\nwho == '[EMAIL_1]', who")
    ).result == "(True, '[EMAIL_1]')"


async def test_output_streams_while_the_cell_runs_with_no_value_in_pieces(agent, person):
    go = (await agent.workspace()) / "go"
    code = f"""
        import os, time
        for letter in 'ready\\n{EMAIL}': print(letter, end=''); time.sleep(0.01)
        while not os.path.exists('go'): time.sleep(0.01)
        print()
    """
    ran = await person.run(code, on_output=lambda _: go.touch())
    assert [content["text"] for content in ran.of("stream")] == ["ready\n", "[EMAIL_1]\n"]


async def test_displays_are_rich_but_can_run_and_load_nothing(person):
    ran = await person.run("""
        from IPython.display import HTML, JSON, Javascript, Markdown
        display(HTML('<table onclick="a()"><tr><td>1<script>b()</script><img src="//x"></td></tr></table>'))
        display(Markdown('**bold** ![](//x)'), Javascript('c()'), JSON({'n': 10**30}))
        shown = display('first', display_id=True)
    """)
    table, markdown, script, data, before = (content["data"] for content in ran.of("display_data"))
    assert "<table><tbody><tr><td>1</td></tr></tbody></table>" in table["text/html"]
    assert "<strong>bold</strong>" in markdown["text/html"] and "//x" not in markdown["text/html"]
    assert list(script) == ["text/plain"] and "n" in data["application/json"] and before == {"text/plain": "'first'"}
    (update,) = (await person.run("shown.update('after')")).of("update_display_data")
    assert update["transient"] == ran.of("display_data")[-1]["transient"]


async def test_completion_and_inspection_know_the_session_and_its_tools(agent, person):
    await agent.ok("def total(rows):\n    'Adds up.'\n    return sum(rows)\nrow = {'amount': 1}")
    assert await person.complete("tot") == ["total"]
    assert await person.complete("row['am") == ["row['amount"]
    assert await person.complete("row.ke") == ["row.keys"]
    assert await person.complete("x = tools.fx.ec") == ["x = tools.fx.echo"]
    assert await person.complete("tools.fx.di") == await person.complete("tools.nothing.") == []
    assert await person.complete(f"%attach {agent.session[:12]}") == [f"%attach {agent.session}"]
    assert "Adds up." in await person.inspect("total") and "return sum(rows)" in await person.inspect("total", 1)
    assert "What to say." in await person.inspect("tools.fx.echo(") and await person.inspect("nothing") is None
    answer = await agent.run("1")
    assert (answer.meta["cell"], answer.notices) == (2, "")


async def test_an_interrupt_stops_only_the_persons_own_cell(agent, person):
    spinning, waiting = anyio.Event(), anyio.Event()

    async def interrupt(after):
        await after.wait()
        await person.manager.interrupt_kernel()

    async def agents_cell():
        answer = await agent.run("import os\nwhile not os.path.exists('go'): time.sleep(0.01)\n'ran' in globals()")
        assert answer.text == "False"

    go = (await agent.workspace()) / "go"
    async with anyio.create_task_group() as tasks, operator(agent.folder) as control:
        tasks.start_soon(interrupt, spinning)
        assert (await person.run(SPIN, on_output=lambda _: spinning.set())).reply["ename"] == "KeyboardInterrupt"
        tasks.start_soon(agents_cell)

        async def has_begun():
            return (await control.cells(agent.session)).total == 2

        await eventually(has_begun)
        tasks.start_soon(interrupt, waiting)
        assert "was not run" in (await person.run("ran = 1", on_output=lambda _: waiting.set())).reply["evalue"]
        go.touch()
    assert await agent.ok("'ran' in globals()") == "False"


async def test_a_post_mortem_of_the_agents_last_exception_does_not_hold_the_agent_up(agent, person):
    assert "No cell has raised" in (await person.run("%debug", typed=[])).reply["evalue"]
    await agent.fails(f"def send(to, n):\n    tools.fx.fail()\ndef run(n):\n    send('{EMAIL}', n + 1)\nrun(41)")
    await agent.ok("later = 1")
    await person.run("a_typo")
    await agent.fails("raise KeyboardInterrupt")
    await person.run("raise KeyboardInterrupt")

    async def meanwhile():
        assert await agent.ok("later") == "1"
        return "up"

    ran = await person.run("%debug", typed=["to, n", meanwhile, "p {n}", "next", "list", "q"])
    text = ran.stream("stdout")
    assert ran.prompts == ["ipdb> "] * 6 and ran.reply["status"] == "ok"
    assert text.startswith("ToolError in cell 2, run by the agent\n> <cell 2>(2)send()\n-> tools.fx.fail()\n")
    assert "('[EMAIL_1]', 42)" in text and "{41}" in text and "can only be looked at" in text and "def run(n)" in text
    own = await person.run("%debug --mine")
    assert "NameError in cell 4, run by a person" in own.stream("stdout") and "%debug where" in own.stream("stdout")


async def test_the_policy_and_the_sandbox_hold_for_a_person(agent, person):
    assert "denied by the gateway's policy" in (await person.run("tools.fx.die()")).reply["evalue"]
    assert (await person.run(f"open('{agent.folder}/config.toml')")).reply["status"] == "error"
    ran = await person.run("print(tools.fx.mirror(n=1)); tools.fx.mirror(n=2)", typed=["y", ""])
    assert ran.stream("stdout") == "{'n': 1}\n" and "declined" in ran.reply["evalue"] and '"n": 2' in ran.prompts[1]


@pytest.mark.skipif(find_deno() is None, reason="needs Deno")
async def test_typescript_cells(agent, person):
    await agent.ok("const n: number = 20", language="typescript")
    assert (await person.run("%%typescript\nn + 22")).result == "42"


async def test_attach_takes_the_start_of_a_handle_and_alone_says_where_the_notebook_is(agent, person):
    assert "This notebook has a session of its own" in (await person.run("%detach\n1\n%attach")).stream("stdout")
    for start in (agent.session[:10], agent.session[2:10]):
        assert f"Attached to {agent.session}." in (await person.run(f"%attach {start}")).stream("stdout")
    assert f"is attached to {agent.session}" in (await person.run("%attach")).stream("stdout")
    assert "Several sessions" in (await person.run("%attach s_")).reply["evalue"]
    assert "%attach failed" in (await person.run("x = 1")).reply["evalue"]


async def test_after_a_failed_attach_no_cell_runs_in_another_session(agent, person):
    assert "no such session" in (await person.run("%attach s_nothing")).reply["evalue"]
    assert "%attach failed" in (await person.run("x = 1")).reply["evalue"]
    assert (await person.run("%detach\nx = tools.fx.echo(text='own'); x")).result == "'own'"
    assert await agent.ok("'x' in globals()") == "False"


async def test_a_session_is_woken_under_its_own_policy_and_handed_back(tmp_path):
    settings = {"state_dir": "../state", "servers": {"fx": FIXTURE}, "policy": {"deny": ["fx.echo"]}}
    agents, persons = tmp_path / "agent", tmp_path / "person"
    agents.mkdir(), persons.mkdir()
    write_config(persons, {**settings, "policy": {}})
    async with served(agents, settings) as agent:
        handle = (await agent.run("x = 1; open('file', 'w').write('kept')")).meta["session"]
    async with notebook(persons) as person, operator(persons) as control:
        woken = await person.run(f"%attach {handle}\nx += 1; x, open('file').read()")
        assert woken.result == "(2, 'kept')" and "restored" in woken.stream("stderr")
        assert "denied" in (await person.run("tools.fx.echo(text='')")).reply["evalue"]
        (standby,) = await control.gateways()
        process = psutil.Process(standby.pid)
        async with served(agents, settings) as agent:
            agent = replace(agent, session=handle)
            answer = await agent.run("import threading; lock = threading.Lock(); x")
            assert answer.text == "2" and "A person ran cells 2 to 3" in answer.notices
            assert re.findall(r"restored as they were after cell (\d+)", answer.notices) == ["3"]
            assert (await person.run("x += 1; lock.locked()")).result == "False"
            await person.manager.restart_kernel()
            await until(lambda: not is_running(process))
            await person.client.wait_for_ready(60)
            assert (await agent.run("x, lock.locked()")).text == "(3, False)"


async def test_a_standby_lasts_as_long_as_any_notebook_that_uses_it(tmp_path):
    write_config(tmp_path, {})
    async with notebook(tmp_path) as second, operator(tmp_path) as control:
        async with notebook(tmp_path) as first:
            await first.run("1")
            assert (await second.run("import threading; lock = threading.Lock()")).outputs == []
            (standby,) = await control.gateways()
            process = psutil.Process(standby.pid)
        assert (await second.run("lock.locked()")).result == "False"
    await until(lambda: not is_running(process))
