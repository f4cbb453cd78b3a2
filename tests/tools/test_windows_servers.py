"""Local servers on a simulated Windows, which has no process groups. A list stands for its job objects."""

import os
import shlex
import sys
from contextlib import suppress

import psutil
import pytest
from mcp.os.win32 import utilities

from kernel_gateway.errors import CallError
from kernel_gateway.tools.upstreams.stdio import process
from tests.support.agent import is_running, until
from tests.support.direct import act, running
from tests.support.sloppy import SLOPPY

pytestmark = pytest.mark.anyio
_SLOPPY = shlex.join([SLOPPY["command"], *SLOPPY["args"]])


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    create, in_jobs = utilities.create_windows_process, []

    async def create_in_job(*arguments):
        in_jobs.append(created := await create(*arguments))
        return created

    async def terminate_job(created):
        assert created in in_jobs
        root = psutil.Process(created.pid)
        for member in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()

    monkeypatch.setattr(process, "HAS_PROCESS_GROUPS", False)
    monkeypatch.delattr(os, "killpg")
    monkeypatch.setattr(utilities, "create_windows_process", create_in_job)
    monkeypatch.setattr(utilities, "terminate_windows_process_tree", terminate_job)


async def test_a_command_is_found_without_its_extension(tmp_path, monkeypatch):
    (script := tmp_path / "launcher.cmd").write_text(f"#!/bin/sh\nexec {_SLOPPY}\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    async with running({"command": "launcher"}, tmp_path) as upstream:
        assert await act(upstream, size=10**6) == "x" * 10**6


async def test_a_server_that_outlives_its_input_is_stopped_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "_EXIT_SECONDS", 0.1)
    script = f"sleep 600 & echo $$ $! > pids; {_SLOPPY}; wait"
    async with running({"command": "sh", "args": ["-c", script], "cwd": str(tmp_path)}, tmp_path) as upstream:
        assert await act(upstream) == "called"
        tree = [psutil.Process(int(pid)) for pid in (tmp_path / "pids").read_text().split()]
    await until(lambda: not any(map(is_running, tree)))


async def test_a_server_is_first_given_the_chance_to_exit_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "_EXIT_SECONDS", 60)
    server = {"command": "sh", "args": ["-c", f"{_SLOPPY}; touch tidied"], "cwd": str(tmp_path)}
    async with running(server, tmp_path) as upstream:
        assert await act(upstream) == "called"
    assert (tmp_path / "tidied").exists()


async def test_a_crash_is_reported_and_the_next_call_reconnects(tmp_path):
    async with running(SLOPPY, tmp_path) as upstream:
        with pytest.raises(CallError, match="exit status 3"):
            await act(upstream, exit=3)
        assert await act(upstream) == "called"


@pytest.mark.parametrize(
    ("server", "reason"),
    [
        ({"command": "no-such-program"}, "cannot start 'no-such-program'"),
        ({"command": sys.executable, "args": ["-c", "exit('Error: no key')"]}, "it printed: Error: no key"),
    ],
)
async def test_a_server_that_does_not_start_says_why(tmp_path, server, reason):
    async with running(server, tmp_path) as upstream:
        assert reason in upstream.health.reason
