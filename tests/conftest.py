import os

import pytest
from hypothesis import settings

from tests.support.agent import served
from tests.support.upstream import FIXTURE

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory):
    """`kernel-gateway serve` with default settings and the fixture server, shared by a module's tests."""
    async with served(tmp_path_factory.mktemp("gateway"), {"servers": {"fx": FIXTURE, "My Server": FIXTURE}}) as agent:
        yield agent


@pytest.fixture
async def agent(gateway):
    async with gateway.new_session() as agent:
        yield agent


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may be skipped in CI: {report.longrepr}"
    return report
