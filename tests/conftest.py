import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.agent import served
from tests.support.upstream import FIXTURE

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each program that the tests install is compiled at every start


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@contextmanager
def _used_as_temp(folder):
    """Makes a folder the temp folder of this process and of those that it starts."""
    os.chmod(folder, 0o1777)  # as /tmp is, since some tests run the gateway as another user
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", folder)
        patch.setattr(tempfile, "tempdir", folder)
        yield Path(folder)


@pytest.fixture(scope="module", autouse=True)
def module_temp(tmp_path_factory):
    """The temp folder of whatever a module's tests share, such as `gateway`.

    It is directly in /tmp, because unix sockets need short paths and only their owner can enter pytest's folders.
    """
    tmp_path_factory.getbasetemp()  # pytest chooses this on first use, and must not choose a folder that we delete
    parent = os.path.realpath("/tmp") if os.name == "posix" else None
    with (
        tempfile.TemporaryDirectory(prefix="test-", dir=parent, ignore_cleanup_errors=True) as folder,
        _used_as_temp(folder) as path,
    ):
        yield path


@pytest.fixture(autouse=True)
def own_temp(module_temp):
    """The temp folder of one test. It lasts until the module ends, since a process that the test starts may too."""
    with _used_as_temp(tempfile.mkdtemp(prefix="", dir=module_temp)) as path:
        yield path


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
