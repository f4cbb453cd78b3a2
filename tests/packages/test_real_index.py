"""One install from the package index that this machine is set up for."""

import os

import pytest

from tests.support.agent import served

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(600)]


async def test_sklearn_just_works(tmp_path):
    async with served(tmp_path, env=dict(os.environ)) as agent:
        answer = await agent.run("from sklearn.datasets import load_iris\nload_iris().data.shape")
        assert answer.text == "(150, 4)", answer
        assert "Installed scikit-learn==" in answer.notices
