"""The warden acts on the whole of a cell, however late it reads an order."""

import anyio
import pytest

from tests.support.agent import served, until
from tests.support.processes import find_process

pytestmark = pytest.mark.anyio

CELL = """
    import subprocess, time
    subprocess.Popen(["sh", "-c", "trap '' INT; exec sleep 56"])
    try:
        time.sleep(30)
    except KeyboardInterrupt:
        subprocess.Popen(["sleep", "57"])
        time.sleep(0.3)
"""


async def test_a_timeout_ends_the_cells_first_program_although_the_warden_is_held_up(tmp_path):
    async with served(tmp_path) as agent, anyio.create_task_group() as tasks:
        await agent.ok("1")
        tasks.start_soon(lambda: agent.run(CELL, timeout=2))
        await until(lambda: find_process(agent, ["sleep", "56"]))
        warden = find_process(agent, ["sleep", "56"]).parent().parent()
        await until(lambda: find_process(agent, ["sleep", "57"]) or not find_process(agent, ["sleep", "56"]))
        warden.suspend()
        await anyio.sleep(0.8)
        warden.resume()
        await until(lambda: not find_process(agent, ["sleep", "56"]))
