"""Packages stay with a session, and installing is not part of a cell's time."""

import subprocess

import anyio
import pytest

from tests.support.agent import COMMAND, Agent, served, until
from tests.support.index import NO_USER_SETTINGS

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module", autouse=True)
def shapely(index):
    index.wheel("shapely", files={"shapely/__init__.py": "class Point:\n  x = 7"})


async def test_packages_and_their_objects_come_back_after_a_fork_a_restart_and_in_a_replay(index, tmp_path):
    index.wheel("named")
    index.wheel("forks-own")
    settings = {"packages": index.settings}
    async with served(tmp_path, settings, env=NO_USER_SETTINGS) as agent:
        handle = (await agent.run("import named, shapely; point = shapely.Point()", packages=["named"])).meta["session"]
        fork = Agent(agent.client, tmp_path, (await agent.manage("fork")).meta["session"])
        assert await fork.ok("import forks_own; point.x, named.VERSION", packages=["forks-own"]) == "(7, '1.0')"
        await fork.manage("close")
        await agent.fails("import forks_own")
    async with served(tmp_path, settings, env=NO_USER_SETTINGS) as agent:
        answer = await agent.run("point.x, named.VERSION", session=handle)
        assert answer.text == "(7, '1.0')" and answer.meta["state"] == "restored"
        assert "Installed" not in answer.notices and "clash" not in answer.notices
    options = "--config", tmp_path / "config.toml"
    assert "shapely==1.0" in subprocess.check_output([COMMAND, "audit", *options], text=True)
    subprocess.run([COMMAND, "replay", handle, *options], check=True)


async def test_a_woken_session_has_its_packages(index, tmp_path):
    settings = {"packages": index.settings, "limits": {"idle_seconds": 0.3}}
    async with served(tmp_path, settings, env=NO_USER_SETTINGS) as agent:
        await agent.ok("from shapely import Point; point = Point()")
        with anyio.fail_after(60):
            while (answer := await agent.run("point.x")).meta["state"] == "kept":
                await anyio.sleep(1)
        assert answer.text == "7" and answer.meta["state"] == "restored"


async def test_installing_does_not_count_against_the_timeout(index, tmp_path):
    release = index.hold(index.wheel("humanize"))

    async def release_late():
        await until(lambda: index.asked_for("/files/humanize"))
        await anyio.sleep(3)
        release.set()

    gateway = served(tmp_path, {"packages": index.settings}, env=NO_USER_SETTINGS)
    async with gateway as agent, anyio.create_task_group() as tasks:
        tasks.start_soon(release_late)
        assert await agent.ok("import humanize; humanize.VERSION", timeout=2) == "'1.0'"


async def test_packages_work_without_the_sandbox(index, tmp_path):
    async with served(tmp_path, {"packages": index.settings}, flags=["--no-sandbox"], env=NO_USER_SETTINGS) as agent:
        assert await agent.ok("import shapely; shapely.Point.x") == "7"
