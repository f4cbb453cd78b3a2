import pytest

from tests.support.agent import served
from tests.view.apps import APPS, View, settings


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory):
    """A gateway on stdio whose client declares Apps. Its view carries files of 1 MB."""
    folder = tmp_path_factory.mktemp("gateway")
    config = settings(view={"file_mb": 1})
    async with served(folder, config, **APPS) as agent:
        yield agent


@pytest.fixture
async def view(agent):
    return await View.of(agent)
