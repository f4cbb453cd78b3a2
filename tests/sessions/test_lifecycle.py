"""Making, listing, resetting and ending sessions."""

from contextlib import nullcontext

import pytest
from mcp import Client, StdioServerParameters, stdio_client

from tests.support.agent import COMMAND, Agent, is_running, served, until, with_temp, write_config

pytestmark = pytest.mark.anyio


async def test_a_second_client_of_the_running_command_can_use_the_handle(tmp_path):
    parameters = StdioServerParameters(
        command=COMMAND, args=["--config", str(write_config(tmp_path, {}))], env=with_temp()
    )
    with open(tmp_path / "log", "w") as log:
        async with stdio_client(parameters, log) as (reader, writer):
            async with Client(nullcontext((reader.clone(), writer.clone()))) as client:
                handle = (await Agent(client, tmp_path).manage("new")).meta["session"]
                await Agent(client, tmp_path, handle).ok("x = 41")
            async with Client(nullcontext((reader.clone(), writer.clone()))) as client:
                assert await Agent(client, tmp_path, handle).ok("x + 1") == "42"


async def test_without_a_handle_the_process_has_its_own_session(gateway, agent):
    first = await gateway.run("x = 1")
    assert first.meta["session"] != agent.session and "NameError" in await agent.fails("x")
    assert await gateway.ok("x") == "1"
    await gateway.manage("close")
    second = await gateway.run("1")
    assert second.meta["session"] != first.meta["session"] and "This is a new session" in second.notices
    assert "new session" not in first.notices + (await gateway.run("1")).notices


async def test_an_unknown_or_closed_handle_is_an_error(gateway):
    async with gateway.new_session() as closed:
        await closed.ok("open('file', 'w').close()")
        workspace = await closed.workspace()
    assert not workspace.exists()
    for session in (closed.session, "s_" + "0" * 32, "../.."):
        for tool, arguments in (
            ("execute_code", {"code": "1"}),
            ("read_output", {"cell": 1}),
            ("manage_session", {"action": "status"}),
        ):
            answer = await gateway.call(tool, session=session, **arguments)
            assert answer.is_error and "Unknown session" in answer.text


async def test_status_lists_variables_and_files(agent):
    await agent.ok("""
        import numpy as np, os
        rows, grid, secret = [{"n": n} for n in range(1000)], np.zeros((100, 50)), "not shown"
        def helper(): pass
        os.mkdir("out"); open("out/ann@example.com.txt", "w").write("x" * 1500); os.symlink("/usr", "link")
    """)
    status = await agent.manage("status")
    assert status.meta == {"session": agent.session}
    for line in ("rows: list, length 1,000, 2", "grid: ndarray, shape 100x50, 40.1 kB", "helper: function\n"):
        assert line in status.text
    assert "Modules: np, os" in status.text and status.text.count("out/[EMAIL_1].txt, 1.5 kB") == 1
    assert "not shown" not in status.text and "tools" not in status.text and "link/" not in status.text
    assert (await agent.run("1")).meta["cell"] == 2


async def test_reset_clears_variables_and_keeps_files_and_tokens(agent):
    await agent.ok("x = 1; open('file', 'w').write('ann@example.com'); print('ann@example.com')")
    await agent.manage("reset")
    answer = await agent.run("'x' in dir(), open('file').read() == '[EMAIL_1]'")
    assert (answer.text, answer.outcome, answer.notices) == ("(False, True)", ("ok", "kept"), "")


async def test_preloaded_modules_are_shared_but_their_random_numbers_are_not(tmp_path):
    async with served(
        tmp_path, {"sandbox": {"preload": ["numpy.random", "matplotlib.pyplot", "email.utils"]}}
    ) as gateway:
        draws = []
        for _ in range(2):
            async with gateway.new_session() as agent:
                assert await agent.ok("import sys; 'matplotlib.pyplot' in sys.modules") == "True"
                draws += (
                    await agent.ok("""
                    import numpy, random, tempfile
                    print(random.random(), numpy.random.rand(), next(tempfile._get_candidate_names()))
                """)
                ).split()
                assert (await agent.run("import matplotlib.pyplot as plt; plt.plot([1, 2]);")).images
    assert len(set(draws)) == 6


async def test_closed_sessions_leave_no_process_or_descriptor(tmp_path):
    async with served(tmp_path) as gateway:
        process = gateway.process

        async def use():
            async with gateway.new_session() as agent:
                await agent.ok("import subprocess; subprocess.Popen(['sleep', '60'])")

        await use()
        await until(
            lambda: len(process.children(recursive=True)) == 3
        )  # the fork server, and the spare with its warden
        descriptors = process.num_fds()
        for _ in range(10):
            await use()
        await until(lambda: len(process.children(recursive=True)) == 3 and process.num_fds() <= descriptors)


async def test_sessions_survive_the_fork_server_and_new_ones_still_start(tmp_path):
    async with served(tmp_path) as gateway:
        await gateway.ok("x = 1")
        (fork_server,) = gateway.process.children()
        await until(lambda: len(fork_server.children(recursive=True)) == 4)
        fork_server.kill()
        await until(lambda: not is_running(fork_server))
        assert await gateway.ok("x") == "1"
        for _ in range(2):
            async with gateway.new_session() as agent:
                assert await agent.ok("2") == "2"


async def test_a_preloaded_pandas_shows_as_many_columns_as_in_a_notebook(tmp_path):
    async with served(tmp_path, {"sandbox": {"preload": ["pandas"]}}) as agent:
        assert "..." not in await agent.ok("import pandas; pandas.DataFrame({f'column {n}': [n] for n in range(12)})")


async def test_so_does_one_that_is_restored(agent):
    await agent.ok("import pandas; frame = pandas.DataFrame({f'column {n}': [n] for n in range(12)})")
    assert "..." not in await agent.ok("frame", session=(await agent.manage("fork")).meta["session"])
