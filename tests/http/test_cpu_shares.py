"""Callers share the CPU equally. These check the weights; `benchmarks/cpu_shares.py` measures what comes of them."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from kernel_gateway.hosts.local.cpu_shares import CpuShares
from tests.support.agent import COMMAND, until
from tests.support.service import serving, tokens

pytestmark = pytest.mark.anyio

SPIN = "import os, time\nend = time.time() + 90\nwhile time.time() < end and not os.path.exists('stop'): pass"
IN_A_CHILD_TOO = f"import subprocess, sys\nchild = subprocess.Popen([sys.executable, '-c', {SPIN!r}])\n{SPIN}"


def weights(service, workspace):
    """The nice value of each process that works there, beyond the gateway's, and that of its autogroup."""
    found = []
    for process in (gateway := psutil.Process(service.process.pid)).children(recursive=True):
        with suppress(psutil.Error, OSError):
            if process.cwd() == str(workspace) and process.status() != psutil.STATUS_ZOMBIE:
                group = Path(f"/proc/{process.pid}/autogroup").read_text().split()[-1]
                found.append((process.nice() - gateway.nice(), int(group)))
    return found


@pytest.mark.skipif(not os.path.exists("/proc/self/autogroup"), reason="needs Linux with autogroups")
async def test_a_callers_running_threads_share_one_weight(tmp_path):
    on_one_core = "taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), COMMAND
    async with (
        serving(tmp_path, {"http": {"tokens": tokens("alice", "bob")}}, program=on_one_core) as service,
        service.agent("alice") as alice,
        service.agent("bob") as bob,
    ):
        agents = [await alice.started(), await alice.started(), await bob.started()]
        single, double, bobs = workspaces = [await agent.workspace() for agent in agents]
        try:
            for agent, code in zip(agents, (SPIN, IN_A_CHILD_TOO, SPIN), strict=True):
                await agent.run(code, timeout=100, wait=0)
            # A nice value of 5 gives a third of the weight, and 2 about two thirds.
            await until(lambda: [weights(service, it) for it in workspaces] == [[(5, 5)], [(5, 2)] * 2, [(0, 0)]], 60)
            (double / "stop").touch()
            await until(lambda: weights(service, single)[0][1] == weights(service, double)[0][1] == 0, 60)
            assert weights(service, bobs) == [(0, 0)]
        finally:
            for workspace in workspaces:
                (workspace / "stop").touch()


class Kernel:
    among = None

    def share(self, among):
        self.among = among


def test_weights_are_left_alone_without_a_second_caller_or_with_processors_to_spare(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    shares, first, second, other = CpuShares(), Kernel(), Kernel(), Kernel()
    shares.add(first, "alice")
    shares.add(second, "alice")
    assert first.among is second.among is None
    shares.add(other, "bob")
    shares.note_busy(first, 4)
    assert (first.among, second.among, other.among) == (1, 1, 1)
    shares.note_busy(second, 4)
    assert (first.among, second.among, other.among) == (8, 8, 1)
    shares.remove(other)
    assert (first.among, second.among) == (1, 1)
