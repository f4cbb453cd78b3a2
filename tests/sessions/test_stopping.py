"""Timeouts, cancellation and dead kernels."""

import anyio
import pytest

from tests.support.agent import until

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    "endless",
    [
        "while True: print('tick')",
        "while True: display('tick')",
        "time.sleep(100)",
        "await asyncio.sleep(100)",
        "await asyncio.sleep(0)\nwhile True: pass",
        "async def spin():\n  while True: pass\nawait asyncio.gather(spin(), asyncio.sleep(100))",
        "async def tick():\n  while True: print('tick'); await asyncio.sleep(0.01)\n"
        "task = asyncio.create_task(tick())\nawait asyncio.sleep(100)",
        "asyncio.run(asyncio.sleep(100))",
        "tools.fx.sleep(seconds=100)",
        "while True:\n  try: tools.fx.sleep(seconds=100)\n  except Exception: pass",
        "def tick():\n  while True: print('tick'); time.sleep(0.01)\n"
        "thread = threading.Thread(target=tick); thread.start(); thread.join()",
        "subprocess.Popen('trap \"\" INT; for i in $(seq 999); do echo tick; sleep 0.01; done', shell=True).wait()",
        "with multiprocessing.Pool(2) as pool: pool.map(time.sleep, [100, 100])",
    ],
)
async def test_a_timeout_keeps_the_output_and_variables_and_leaves_nothing_behind(agent, endless):
    await agent.ok("import asyncio, multiprocessing, subprocess, threading, time")
    answer = await agent.run(f"x = 1; print('partial')\n{endless}", timeout=0.4)
    assert answer.is_error and answer.outcome == ("timeout", "kept"), answer
    assert answer.text.startswith("partial\n") and "after 0.4 s. Variables are kept" in answer.notices
    following = await agent.run("await asyncio.sleep(0.1); x")
    assert (following.text, following.notices) == ("1", "")


async def test_a_timeout_spares_what_earlier_cells_started(agent):
    await agent.ok("import subprocess, time; job = subprocess.Popen(['sleep', '60']); time.sleep(0.05)")
    await agent.run("time.sleep(100)", timeout=0.1)
    assert await agent.ok("print(job.poll())") == "None\n"


@pytest.mark.parametrize(
    "stuck", ["import signal; signal.signal(2, signal.SIG_IGN)\nwhile True: pass", "sum(range(10**12))"]
)
async def test_a_cell_that_ignores_the_interrupt_is_killed(agent, stuck):
    answer = await agent.run(f"x = 1; open('file', 'w').close(); print('partial')\n{stuck}", timeout=0.2)
    assert answer.is_error and (answer.text, answer.outcome) == ("partial\n", ("timeout", "lost"))
    assert "variables are lost" in answer.notices
    following = await agent.run("import os; 'x' in dir(), os.listdir()")
    assert (following.text, following.outcome) == ("(False, ['file'])", ("ok", "kept"))


@pytest.mark.parametrize(
    ("fatal", "cause"),
    [
        ("os._exit(3)", "exited with code 3"),
        ("ctypes.string_at(0)", "SIGSEGV"),
        ("os.abort()", "SIGABRT"),
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
    ],
)
async def test_a_dead_kernel_is_reported_with_its_cause_and_replaced(agent, fatal, cause):
    answer = await agent.run(f"import ctypes, os\nprint('last words')\n{fatal}", timeout=100)
    assert answer.is_error and answer.outcome == ("died", "lost") and cause in answer.notices
    assert answer.text.startswith("last words\n")
    assert await agent.ok("tools.fx.echo(text='alive')") == "'alive'"


async def test_a_death_between_cells_is_told_with_the_next_one(agent):
    await agent.ok("import os, threading; x = 1; threading.Timer(0.1, os._exit, [5]).start()")
    with anyio.fail_after(20):
        while "exited with code 5" not in (await agent.manage("status")).text:
            await anyio.sleep(0.2)
    answer = await agent.run("'x' in dir()")
    assert (answer.text, answer.outcome) == ("False", ("ok", "lost")) and "exited with code 5" in answer.notices


async def test_a_silent_cell_sends_progress_and_cancelling_stops_it(agent):
    seen = []

    async def on_progress(progress, total, message):
        seen.append(progress)
        if len(seen) == 2:
            scope.cancel()

    with anyio.CancelScope() as scope:
        arguments = {
            "code": "import time; x = 1; tools.fx.mirror(); time.sleep(300); x = 2",
            "timeout": 400,
            "session": agent.session,
        }
        await agent.client.call_tool("execute_code", arguments, progress_callback=on_progress)
    assert seen[0] < seen[1]
    answer = await agent.run("x")
    assert (answer.text, answer.outcome) == ("1", ("ok", "kept")) and "Cell 1 was cancelled" in answer.notices
    assert "Tools called: fx.mirror." in answer.notices


async def test_a_cancelled_cell_that_had_not_started_never_runs(agent):
    workspace = await agent.workspace()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(agent.ok, "!touch started; until [ -e go ]; do sleep 0.01; done")
        await until((workspace / "started").exists)
        with anyio.move_on_after(0.1):
            await agent.run("x = 1")
        await agent.manage("status")
        (workspace / "go").touch()
    assert await agent.ok("'x' in dir()") == "False"


@pytest.mark.parametrize("action", ["reset", "close"])
async def test_reset_and_close_stop_a_running_cell(agent, action):
    workspace = await agent.workspace()

    async def run():
        assert (await agent.run("!touch started; sleep 100", timeout=200)).outcome == ("died", "lost")

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run)
        await until((workspace / "started").exists)
        assert "A cell is running" in (await agent.manage("status")).text
        assert not (await agent.manage(action)).is_error


async def test_a_timeout_above_the_limit_is_lowered(agent):
    assert "lowered to 3600 s" in (await agent.run("1", timeout=10**6)).notices


async def test_an_executor_still_works_after_a_timeout(agent):
    start = "import time, concurrent.futures as f; pool = f.ThreadPoolExecutor(1); pool.submit(int); time.sleep(100)"
    assert (await agent.run(start, timeout=0.3)).outcome == ("timeout", "kept")
    assert await agent.ok("pool.submit(int, '5').result(10)") == "5"
