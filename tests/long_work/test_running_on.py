"""Cells that outlast the request that sent them: polls, the queue, interrupts, questions and the gateway's end."""

from dataclasses import replace

import anyio
import pytest
from mcp_types import ElicitResult

from kernel_gateway.journal.session_folder import SessionFolder
from tests.support.agent import served, until
from tests.support.asking import ASKING
from tests.support.gated import Gates, is_running, printed, read_until, recorded
from tests.support.person import eventually, operator
from tests.support.service import ERAS
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

YES = ElicitResult(action="accept", content={"approve": True})


@pytest.fixture
async def gates(agent):
    return await Gates.of(agent)


async def test_each_piece_comes_once_and_then_the_real_ending(agent, gates):
    first = await agent.run("print('one'); gate(1); print('two'); gate(2); print('three'); 1 / 0", wait=0.05)
    assert is_running(first) and first.meta["cell"] == 2 and "read_output(cell=2, wait=50" in first.notices
    assert await read_until(agent, "one", first) == "one\n"
    gates.open(1)
    assert await read_until(agent, "two", cell=2) == "two\n"
    gates.open(2)
    ending = await agent.call("read_output", wait=60)
    assert ending.is_error and ending.outcome == ("error", "kept") and ending.meta["cell"] == 2
    assert ending.text.startswith("three\n") and "ZeroDivisionError" in ending.text
    again = await agent.call("read_output", cell=2, wait=60)
    assert (printed(again), again.outcome) == ("", ("error", "kept"))
    assert (await agent.read_all(2)).startswith("one\ntwo\nthree\n")
    assert "Cell 2" not in (await agent.run("1")).notices


async def test_the_default_wait_is_a_setting(tmp_path):
    async with served(tmp_path, {"limits": {"wait_seconds": 0.1}}) as agent:
        assert is_running(await agent.run("import time; time.sleep(600)", timeout=600))


@pytest.mark.parametrize(
    ("start", "rest", "hidden"),
    [
        ("mail ann.le", "e@example.com\n", "ann.le"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIEowIBAAKCAQEA7b\n", "Qx9\n-----END RSA PRIVATE KEY-----\n", "MIIEow"),
        ("id,first_name,phone\n1,Ilse,5550123\n2,Ma", "rtje,5550188\n", "rtje"),
    ],
)
async def test_no_value_is_shown_in_part(agent, gates, start, rest, hidden):
    code = "print('begun'); print(start, end='', flush=True); gate(1); print(rest, end='')"
    came = await read_until(agent, "begun", await agent.run(code, context={"start": start, "rest": rest}, wait=0))
    await gates.reached(1)
    came += printed(await agent.call("read_output", wait=0.3))
    gates.open(1)
    came += printed(await agent.call("read_output", wait=60))
    assert hidden not in came and came == await agent.read_all(2)


async def test_values_from_a_file_are_hidden_while_the_kernel_is_too_busy_to_look_them_up(agent, gates):
    (agent.stored / "workspace/people.csv").write_text("id,last_name\n1,Quirijnen\n")
    code = "import csv\nfor row in list(csv.reader(open('people.csv')))[1:]: print('updated', row[1])\ngate(1)"
    came = await read_until(agent, "updated", await agent.run(code, wait=0))
    assert came == "updated [UNCHECKED_1]\n"
    gates.open(1)
    assert printed(await agent.call("read_output", wait=60)) == ""
    assert await agent.ok("'[UNCHECKED_1]' == row[1]") == "True"


async def test_an_image_comes_once(agent, gates):
    code = "import matplotlib.pyplot as plt\nplt.plot([1]); plt.show(); gate(1); plt.plot([2, 1]); plt.show()"
    answers = [await agent.run(code, wait=0)]
    await gates.reached(1)
    while not answers[-1].images:
        answers.append(await agent.call("read_output", wait=0.05))
    gates.open(1)
    answers.append(await agent.call("read_output", wait=60))
    assert len({image.data for answer in answers for image in answer.images}) == 2 and len(answers[-1].images) == 1


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("execute_code", {"code": "1"}), ("search_tools", {"query": "echo"}), ("manage_session", {"action": "status"})],
)
async def test_whatever_the_model_does_next_says_how_the_cell_ended(gateway, agent, gates, tool, arguments):
    assert is_running(await agent.run("gate(1); tools.fx.mirror(); print('done')", wait=0))
    gates.open(1)
    await agent.saved(2)
    answer = await agent.call(tool, **arguments)
    assert (answer.text + answer.notices).count("Cell 2 has ended (ok)") == 1
    assert "Cell 2" not in (await agent.run("1")).notices
    assert (await agent.call("read_output", cell=2, wait=0)).text == "done\n"


async def test_a_cell_behind_a_running_one_says_that_it_is_queued(agent, gates):
    await agent.run("gate(1); x = 1", wait=0)
    await gates.reached(1)
    queued = await agent.run("x + 1", wait=0.05)
    assert is_running(queued) and "Cell 3 is queued behind cell 2, which is running" in queued.notices
    gates.open(1)
    ending = await agent.call("read_output", cell=3, wait=60)
    assert ending.text == "2" and "Cell 2 has ended (ok)" in ending.notices


async def test_interrupt_keeps_the_variables_and_says_which_calls_were_made(agent, gates):
    await agent.run("x = 7; tools.fx.mirror(n=1); tools.fx.mirror(n=2); gate(1)", wait=0)
    await gates.reached(1)
    assert "still running" in (await agent.manage("fork")).text
    stopped = await agent.manage("interrupt")
    assert (
        stopped.text == "Interrupted the cell." and 'fx.mirror x2; the last was fx.mirror({"n":2})' in stopped.notices
    )
    assert await agent.ok("x") == "7" and (await agent.manage("interrupt")).text == "No cell is running."


async def test_a_timeout_says_what_to_do_and_which_calls_had_their_effect(agent):
    await agent.ok("tools.fx.echo(text='the server is up')")
    await agent.run("tools.fx.mirror(n=1); tools.fx.sleep(seconds=600)", timeout=2, wait=0)
    answer = await agent.call("read_output", wait=60)
    assert answer.outcome == ("timeout", "kept") and "pass a longer `timeout`" in answer.notices
    assert (
        "repeat none that writes: fx.mirror;" in answer.notices
        and "may have had their effect: fx.sleep(" in answer.notices
    )


async def test_cancelling_a_poll_does_not_stop_the_cell(agent, gates):
    await agent.run("gate(1); print('done')", wait=0)
    await gates.reached(1)
    with anyio.move_on_after(0.2):
        await agent.call("read_output", wait=600)
    assert is_running(await agent.call("read_output", wait=0))  # by then the cancellation has arrived
    gates.open(1)
    ending = await agent.call("read_output", wait=60)
    assert (ending.text, ending.outcome) == ("done\n", ("ok", "kept"))


async def test_a_session_with_a_running_cell_never_hibernates(tmp_path):
    async with served(tmp_path, {"limits": {"idle_seconds": 0.2, "live_sessions": 1}}) as gateway:
        gates = await Gates.of(agent := await gateway.started())
        await agent.run("gate(1); 5", wait=0)
        await gates.reached(1)
        assert "live_sessions" in (await (await gateway.started()).run("1")).text
        assert is_running(await agent.call("read_output", wait=0.6))
        gates.open(1)
        async with operator(tmp_path) as control:
            await eventually(lambda: _is_asleep(control, agent.session))
        assert "Cell 2 has ended (ok)" in (await agent.call("search_tools")).notices
        assert (await agent.call("read_output", wait=0)).text == "5"


async def _is_asleep(control, handle):
    return not await control.is_awake(handle)


@pytest.mark.parametrize("mode", ERAS)
async def test_a_question_that_comes_between_requests_is_asked_during_the_next(tmp_path, mode):
    asked = []

    async def person(_, params):
        asked.append(params.message)
        return ElicitResult(action="accept", content={"name": "Bo"}) if "Who?" in params.message else YES

    settings = {"servers": {"fx": FIXTURE, "desk": ASKING}, "policy": {"ask": ["fx.*"]}}
    async with served(tmp_path, settings, mode=mode, elicitation_callback=person) as gateway:
        gates = await Gates.of(agent := await gateway.started())
        await agent.run(f"gate(1); tools.fx.mirror(n=1, record='{tmp_path}/calls'); tools.desk.ask()['action']", wait=0)
        gates.open(1)
        async with operator(tmp_path) as control:
            await eventually(control.approvals)
        assert not asked and (await agent.call("read_output", wait=60)).text == "'accept'"
    assert len(asked) == 2 and recorded(tmp_path / "calls") == [1]


async def test_a_question_that_is_open_when_the_reply_goes_can_still_be_answered(tmp_path):
    asked, decided = [], anyio.Event()

    async def person(_, params):
        asked.append(params)
        await decided.wait()
        return YES

    settings = {"servers": {"fx": FIXTURE}, "policy": {"ask": ["*"]}}
    async with served(tmp_path, settings, mode="legacy", elicitation_callback=person) as agent:
        answer = await agent.run("tools.fx.mirror(n=1)", wait=0)
        while not asked:
            answer = await agent.call("read_output", wait=0.05)
        answer = await agent.call("read_output", wait=0.05)
        assert is_running(answer) and "waiting for the user to approve fx.mirror" in answer.notices
        assert "waiting for the user to approve fx.mirror" in (await agent.manage("status")).text
        decided.set()
        assert (await agent.call("read_output", wait=60)).text == "{'n': 1}" and len(asked) == 1


@pytest.mark.parametrize("is_killed", [False, True])
async def test_after_the_gateway_ends_the_record_says_how_far_the_cell_got(tmp_path, is_killed):
    settings = {"servers": {"fx": FIXTURE}}
    async with served(tmp_path, settings) as gateway:
        gates = await Gates.of(agent := await gateway.started())
        first = await agent.run("print('one'); gate(1); tools.fx.mirror(n=1); print('two'); gate(2)", wait=0)
        assert await read_until(agent, "one", first) == "one\n"
        gates.open(1)
        await until(lambda: "two" in _so_far(agent, 2))
        if is_killed:
            gateway.process.kill()
    async with served(tmp_path, settings) as gateway:
        ending = await replace(gateway, session=agent.session).call("read_output", wait=0)
        assert ending.is_error and ending.text.startswith("two\n") and "one\n" not in ending.text
        assert "repeat none that writes: fx.mirror" in ending.notices and "gateway" in ending.notices


@pytest.mark.parametrize("is_killed", [False, True])
async def test_a_queued_cell_that_never_ran_keeps_its_number_and_is_named(tmp_path, is_killed):
    async with served(tmp_path) as gateway:
        gates = await Gates.of(agent := await gateway.started())
        await agent.run("gate(1)", wait=0, timeout=600)
        await gates.reached(1)
        assert (await agent.run("open('ran', 'w')", wait=0)).meta["cell"] == 3
        if is_killed:
            gateway.process.kill()
    async with served(tmp_path) as gateway:
        agent = replace(gateway, session=agent.session)
        answer = await agent.run("callable(gate), os.path.exists('ran')")  # saved, since a long cell came next
        assert (answer.text, answer.meta["cell"]) == ("(True, False)", 4)
        assert answer.notices.count("Cell 3 did not run, because the gateway ended") == 1
        ending = await agent.call("read_output", cell=3, wait=0)
        assert ending.is_error and "Cell 3 did not run" in ending.text
    if not is_killed:  # or it is not known how long to run the second cell for
        await agent.command("replay", agent.session)


async def test_a_cell_queued_behind_one_that_died_after_its_calls_cannot_repeat_them(agent, gates):
    await agent.run("tools.fx.mirror(n=1); gate(1); os._exit(1)", wait=0)
    assert (await agent.run("tools.fx.mirror(n=1)", wait=0)).meta["cell"] == 3
    gates.open(1)
    held = await agent.call("read_output", cell=3, wait=10)
    assert held.is_error and "would repeat a write" in held.text
    assert (await agent.call("read_output", cell=2, wait=0)).meta["status"] == "died"
    assert (await agent.run("tools.fx.mirror(n=2)")).meta["cell"] == 4


async def test_a_queued_cell_that_cannot_begin_moves_no_other_cells_number(agent, gates):
    await agent.run("gate(1)", wait=0)
    assert (await agent.run("1", context={"no name": 1}, wait=0)).meta["cell"] == 3
    assert (await agent.run("'last'", wait=0)).meta["cell"] == 4
    gates.open(1)
    ending = await agent.call("read_output", cell=4, wait=60)
    assert (ending.text, ending.meta["cell"]) == ("'last'", 4) and "Cell 3 did not run. The keys of" in ending.notices
    assert "not a valid name" in (await agent.call("read_output", cell=3, wait=0)).text


async def test_a_display_comes_at_once_and_its_updates_do_not_pile_up_between_polls(agent, gates):
    code = "shown = display(0, display_id=True); gate(1)\nfor n in range(1, 26): shown.update(n); time.sleep(0.1)"
    assert await read_until(agent, "0", await agent.run(code, wait=0)) == "0\n"
    gates.open(1)
    assert (await agent.call("read_output", wait=60)).text == "25"


async def test_an_ending_is_told_once_even_behind_a_queue_and_no_older_cell_hides_it(agent, gates):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(agent.run, "gate(0)")
        await gates.reached(0)
        tasks.cancel_scope.cancel()
    await agent.run("gate(1); 'first'", wait=0)
    await agent.run("gate(2); 'second'", wait=0)
    gates.open(1)
    await gates.reached(2)
    assert "Cell 3 has ended (ok)" in (await agent.manage("status")).notices
    gates.open(2)
    await agent.saved(4)
    ending = await agent.call("read_output", wait=0)
    assert (ending.text, ending.notices) == ("'second'", "")
    assert (await agent.call("read_output", wait=0)).text == "'first'"


async def test_no_request_waits_behind_a_cell_that_is_waking_its_session(tmp_path):
    async with served(tmp_path) as gateway:
        gates = await Gates.of(agent := await gateway.started())
    async with served(tmp_path) as gateway:
        agent = replace(gateway, session=agent.session)
        await agent.run("gate(1)", wait=0, timeout=600)
        with anyio.fail_after(60):
            assert "A cell is " in (await agent.manage("status")).text
            await agent.call("read_output", cell=1, wait=0)
        gates.open(1)


async def test_a_tools_name_is_no_sign_of_a_file_and_a_progress_bar_is_read(agent, gates):
    code = "if False: tools.fx.read_query()\nprint('Nor' + 'way'); print('\\r 45%|##  |', end='', flush=True); gate(1)"
    assert await read_until(agent, "\n", await agent.run(code, wait=0)) == "Norway\n"
    while "Its progress bar is at 45%." not in (answer := await agent.call("read_output", wait=0.05)).notices:
        assert is_running(answer)
    gates.open(1)


def _so_far(agent, cell):
    with SessionFolder(agent.stored).read() as journal:
        return journal.so_far(cell)


async def test_run_waits_for_the_end(tmp_path):
    async with served(tmp_path, {"limits": {"wait_seconds": 0.01}}) as agent:
        assert (await agent.command("run", "-c", "import time; time.sleep(0.2); print('end')")).stdout == "end\n"
