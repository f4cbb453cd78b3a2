"""A library that has gone since a save takes only the values that need it."""

from dataclasses import replace

import pytest

from tests.support.agent import served

pytestmark = pytest.mark.anyio


async def test_other_variables_outlive_numpy(tmp_path):
    async with served(tmp_path) as gateway:
        agent = await gateway.started()
        await agent.ok("""
            import numpy as np
            grid, few, rows, data = np.arange(200_000.0), np.arange(9), [{"n": 1}], bytearray(b"abc") * 99_999
        """)
    (site := agent.stored / "packages/site-packages").mkdir()
    (site / "numpy.py").write_text("raise ModuleNotFoundError('gone')")
    async with served(tmp_path) as gateway:
        answer = await replace(gateway, session=agent.session).run("rows, data.count(b'abc')")
        assert answer.text == "([{'n': 1}], 99999)" and "could not be kept: np, grid, few" in answer.notices, answer
