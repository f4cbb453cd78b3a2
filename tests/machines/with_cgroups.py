"""The limits that Linux enforces where a cgroup is delegated. `qemu.py cgroups` runs these as root, under systemd."""

import os
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import anyio
import psutil
import pytest

from tests.support import machine
from tests.support.agent import COMMAND, is_running, served, until, write_config
from tests.support.attempts import trying
from tests.support.processes import find_process

pytestmark = pytest.mark.anyio

_MB = 2**20
_LIMITS = {"memory_mb": 300, "processes": 24, "disk_mb": 250}
_HARD_BYTES = (300 + 2 * 48) * _MB
_ROOT = Path("/sys/fs/cgroup")
_SCOPE = ("systemd-run", "--quiet", "--scope")
_DELEGATED = ("-p", "Delegate=yes")
_SECONDS = 120

# It says when it is ready, and waits to be let go. Neither step needs the warden.
_PAUSE = """
import os, time
def pause():
    os.mkdir("ready")
    while not os.path.exists("go"):
        time.sleep(0.05)
"""


def cgroup_of(process):
    return _ROOT / Path(f"/proc/{process.pid}/cgroup").read_text().strip().removeprefix("0::/")


@pytest.fixture(scope="module")
def as_user():
    """A prefix that runs a command as an ordinary user's desktop would, below that user's own systemd."""
    options = ["Delegate=yes", "User=nobody", "RuntimeDirectory=user/65534", "DefaultDependencies=no"]
    variable = "XDG_RUNTIME_DIR=/run/user/65534"
    start = ["systemd-run", "--quiet", "--unit=desktop", f"--setenv={variable}", *(f"-p{each}" for each in options)]
    subprocess.run([*start, "/lib/systemd/systemd", "--user"], check=True)
    while not os.path.exists("/run/user/65534/systemd/private"):
        time.sleep(0.1)
    enter = f'echo $$ > {_ROOT}/system.slice/desktop.service/init.scope/cgroup.procs && exec "$@"'
    yield ["sh", "-c", enter, "sh", *machine.prefix("user", "namespaces"), "env", variable]
    subprocess.run(["systemctl", "kill", "--signal=KILL", "desktop"], check=True)


@contextmanager
def in_memory(folder):
    subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture(scope="module", params=["user-namespaces", "root-docker"])
async def gateway(anyio_backend, request, tmp_path_factory, as_user):
    user, kind = request.param.split("-")
    machine.hand_over(folder := tmp_path_factory.mktemp("gateway"), user)
    scope = [*as_user, *_SCOPE, "--user"] if user == "user" else [*machine.prefix(user, kind), *_SCOPE]
    async with served(folder, {"limits": _LIMITS}, prefix=[*scope, *_DELEGATED]) as agent:
        yield agent


@pytest.fixture
async def kernel(agent):
    await agent.ok(f"{_PAUSE}\nimport subprocess, sys; subprocess.Popen(['sleep', '999']);")
    sleeper = find_process(agent, ["sleep", "999"])
    kernel = sleeper.parent()
    sleeper.kill()
    assert cgroup_of(kernel).name.startswith("kernel-")
    return kernel


@asynccontextmanager
async def warden_held_up(kernel, workspace):
    """Stops the warden once the kernel has called `pause`, and lets the kernel go on without it."""
    await until((workspace / "ready").exists, _SECONDS)
    (warden := kernel.parent()).suspend()
    try:
        await until(lambda: warden.status() == psutil.STATUS_STOPPED)
        (workspace / "go").touch()
        yield
    finally:
        warden.resume()


async def run_until_killed(agent, kernel, code):
    """Runs a cell with no warden until Linux kills something. Returns the answer, and the most memory that was used."""
    workspace, cgroup, answers = await agent.workspace(), cgroup_of(kernel), []

    async def run():
        answers.append(await agent.run(code))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run)
        async with warden_held_up(kernel, workspace):
            await until(lambda: "oom_kill 0" not in (cgroup / "memory.events").read_text(), _SECONDS)
            peak = int((cgroup / "memory.peak").read_text())
    return answers[0], peak


async def test_linux_kills_a_kernel_that_the_warden_is_too_late_for(agent, kernel):
    cgroup = cgroup_of(kernel)
    answer, peak = await run_until_killed(agent, kernel, "pause(); held = b'x' * 600 * 2**20")
    assert answer.outcome[0] == "died" and "limits.memory_mb = 300" in answer.notices, answer
    assert 300 * _MB < peak <= _HARD_BYTES + _MB
    await until(lambda: not cgroup.exists())


async def test_a_child_that_linux_kills_costs_the_kernel_nothing(agent, kernel):
    code = "if not (child := os.fork()): pause(); held = b'x' * 600 * 2**20; os._exit(0)\nos.waitpid(child, 0)[1]"
    answer, _ = await run_until_killed(agent, kernel, code)
    assert (answer.text, answer.outcome) == ("9", ("ok", "kept")) and "limits.memory_mb" in answer.notices, answer


async def test_memory_that_the_warden_cannot_see_is_limited(agent):
    answer = await agent.run("""
        import ctypes, mmap
        held = []
        for _ in range(12):
            held.append(block := mmap.mmap(-1, size := 50 * 2**20))
            block[::4096] = bytes(size // 4096)
            start = ctypes.addressof(ctypes.c_char.from_buffer(block))
            ctypes.CDLL(None).munmap(ctypes.c_void_p(start + 4096), ctypes.c_size_t(size - 4096))
    """)
    assert answer.outcome[0] == "died" and "limits.memory_mb = 300" in answer.notices, answer


async def test_a_save_that_copies_the_whole_kernel_does_not_make_linux_kill_it(agent, kernel):
    workspace, cgroup = await agent.workspace(), cgroup_of(kernel)
    await agent.ok("""
        class Touching:
            def __reduce__(self):
                if os.getpid() != self.kernel and not os.path.exists("copied"):
                    time.sleep(1)  # too long for the save of small variables
                    pause()
                    self.held[::4096] = bytes(len(self.held) // 4096)
                    os.mkdir("copied")
                return int, ()
        value = Touching(); value.kernel, value.held = os.getpid(), bytearray(b"x") * (220 * 2**20)
    """)
    async with warden_held_up(kernel, workspace):
        await until(lambda: (workspace / "copied").exists() or not kernel.children(), _SECONDS)
    assert int((cgroup / "memory.peak").read_text()) > _HARD_BYTES
    assert await agent.ok("len(value.held)") == str(220 * _MB) and is_running(kernel)
    assert "oom_kill 0" in (cgroup / "memory.events").read_text()
    await until(lambda: int((cgroup / "memory.max").read_text()) == _HARD_BYTES, _SECONDS)


async def test_cached_files_give_way(agent):
    code = "held = b'x' * 220 * 2**20\nwith open('big', 'wb') as file: print(file.write(held))"
    code += "\nimport os; del held; os.remove('big')"
    assert await agent.ok(code) == f"{220 * _MB}\n"


async def test_linux_limits_tasks_and_a_cell_cannot_change_or_leave_its_cgroup(agent, kernel):
    cgroup = cgroup_of(kernel)
    assert (cgroup / "pids.max").read_text() == "258\n" and cgroup_of(kernel.parent()) != cgroup
    files = [cgroup / "memory.max", cgroup / "pids.max", cgroup_of(kernel.parent()) / "cgroup.procs"]
    assert await agent.ok(trying([f"os.open('{file}', os.O_WRONLY)" for file in files])) == "[]\n"
    (cgroup / "pids.max").write_text("1")  # below the warden's own limit
    answer = await agent.run("subprocess.run('true')")
    assert "BlockingIOError" in answer.text and "limits.processes" in answer.notices, answer


async def test_a_temp_folder_in_memory_counts_as_disk(tmp_path, own_temp):
    with in_memory(own_temp):
        async with served(tmp_path, {"limits": _LIMITS}, prefix=[*_SCOPE, *_DELEGATED]) as agent:
            code = "import tempfile; held = b'x' * 220 * 2**20; tempfile.TemporaryFile().write(held)"
            assert await agent.ok(code) == str(220 * _MB)


def test_doctor_says_that_they_are_in_use(tmp_path):
    command = [*_SCOPE, *_DELEGATED, COMMAND, "doctor", "--config", write_config(tmp_path, {})]
    assert "ok    Hard limits: each kernel has a cgroup" in subprocess.check_output(command, text=True)


def test_only_a_cgroup_that_is_delegated_to_the_gateway_alone_is_changed(as_user):
    claim = """
from kernel_gateway.sandbox.delegation import NotDelegatedError, claim
try:
    print(claim() == claim())
except NotDelegatedError as reason:
    print(reason, "kernel-gateway" in open("/proc/self/cgroup").read())
"""
    gateway = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", claim]
    beside_another = ["sh", "-c", 'sleep 99 & "$@"; kill $!', "sh"]
    for prefix, expected in [
        (_SCOPE, "no cgroup is delegated to the gateway False"),
        ([*as_user, *_SCOPE, "--user"], "no cgroup is delegated to the gateway False"),
        ([*_SCOPE, *_DELEGATED, *beside_another], "other programs share the gateway's cgroup False"),
        ([*_SCOPE, *_DELEGATED], "True"),
        ([*as_user, *_SCOPE, "--user", *_DELEGATED], "True"),
    ]:
        assert subprocess.check_output([*prefix, *gateway], text=True, cwd="/").strip() == expected
