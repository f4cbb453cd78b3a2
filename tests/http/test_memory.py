"""The gateway lets go of what a cell was sent and what it made as soon as it has answered."""

import sys

import anyio
import pytest

from tests.support.service import serving, tokens

pytestmark = pytest.mark.anyio

ROWS = 50_000
WITH_NO_COLLECTOR = "import gc; gc.enable = gc.collect = gc.disable; from kernel_gateway.cli import main; main()"


async def test_a_cells_data_is_freed_without_waiting_for_the_collector(tmp_path):
    program = sys.executable, "-c", WITH_NO_COLLECTOR
    async with (
        serving(tmp_path, {"http": {"tokens": tokens("alice")}}, program=program) as service,
        service.agent("alice") as agent,
    ):
        agent = await agent.started()
        await agent.ok("len(rows)", context={"rows": []})
        before = await service.metric("allocated_blocks")
        for _ in range(3):
            assert await agent.ok("len(rows)", context={"rows": [[number] for number in range(ROWS)]}) == str(ROWS)
        await agent.ok("len(rows)", context={"rows": []})
        with anyio.fail_after(20):
            while await service.metric("allocated_blocks") > before + ROWS:
                await anyio.sleep(0.1)
