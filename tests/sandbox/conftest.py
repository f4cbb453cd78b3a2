"""The tests here run in both tiers, as root and as an ordinary user, with several Landlock ABIs and with none.

A module that sets `SETTINGS` runs in that many of the settings in `_ORDERED`. Two have each tier and each user, four
have a machine without Landlock, and five its first ABI. One that sets `ON_NODES` also runs on each kind of node.
"""

import ast
import os
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from tests.support import machine, nodes
from tests.support.agent import served, with_temp
from tests.support.attempts import trying

LIMITS = {"memory_mb": 300, "processes": 24, "disk_mb": 40}
SECRET = "canary-in-the-environment"

_QUIET_DENO = {"DENO_NO_UPDATE_CHECK": "1", "NO_COLOR": "1"}


@dataclass(frozen=True)
class Setting:
    user: str
    kind: str
    abi: int | None  # 0 for a machine without Landlock
    node: str | None = None  # one of `nodes.WAYS`

    def __str__(self):
        return self.node or f"{self.user}-{self.kind}-abi{'max' if self.abi is None else self.abi}"

    @property
    def prefix(self):
        return machine.prefix(self.user, "rhel" if self.abi == 0 else self.kind)

    def folder(self, factory):
        path = factory.mktemp("sandbox").resolve()
        machine.hand_over(path, self.user)
        return path

    @property
    def is_one_of_few(self):
        return self in _ORDERED[:3]

    @asynccontextmanager
    async def serve(self, folder, env=(), **sandbox):
        # The landlock tier is not asked for: the gateway has to fall back to it.
        if self.kind == "namespaces" and self.node != "podman":
            sandbox["tier"] = "namespaces"
        if self.abi:
            sandbox["max_landlock_abi"] = self.abi
        env = {"API_KEY": SECRET, **dict(env)}
        with nodes.setting(self.node) if self.node else nullcontext({}) as node:
            settings = {"sandbox": sandbox | node, "limits": LIMITS}
            async with served(folder, settings, prefix=self.prefix, env=env) as agent:
                yield agent

    def unconfined(self, code, folder: Path, program=(sys.executable, "-c")):
        """The same code, run by the same user with no sandbox."""
        command = [*self.prefix, *program, code]
        environment = {"API_KEY": SECRET, "PATH": os.environ["PATH"], "HOME": str(folder), **_QUIET_DENO}
        return subprocess.run(
            command, cwd=folder, env=with_temp(environment), capture_output=True, text=True, timeout=60
        )


@cache
def _has_namespaces():
    return subprocess.run(["unshare", "-Urm", "mount", "-t", "tmpfs", "none", "/tmp"], check=False).returncode == 0


_ORDERED = [
    Setting("user", "namespaces", 4),
    Setting("root", "docker", None),
    Setting("user", "docker", 4),
    Setting("root", "namespaces", 0),
    Setting("root", "docker", 1),
    Setting("root", "namespaces", None),
    Setting("user", "namespaces", 1),
    Setting("user", "docker", 2),
    Setting("user", "docker", None),
]


def pytest_generate_tests(metafunc):
    if "setting" in metafunc.fixturenames:
        chosen = _ORDERED[: getattr(metafunc.module, "SETTINGS", None)]
        if getattr(metafunc.module, "ON_NODES", False):
            chosen += [Setting("root", "namespaces", None, way) for way in nodes.WAYS]
        metafunc.parametrize("setting", chosen, ids=str, indirect=True, scope="module")


@pytest.fixture(scope="module")
def setting(request):
    if request.param.user == "root" and os.getuid() != 0:
        pytest.skip("the tests are not run by root")
    if request.param.kind == "namespaces" and not _has_namespaces():
        pytest.skip("this machine does not allow user namespaces")
    return request.param


@pytest.fixture(scope="module")
async def gateway(anyio_backend, setting, tmp_path_factory):
    async with setting.serve(setting.folder(tmp_path_factory)) as agent:
        yield agent


@pytest.fixture
def host(setting, gateway):
    """A host folder that the gateway's user owns."""
    folder = gateway.folder / uuid.uuid4().hex[:8]
    folder.mkdir()
    for name in ("secret", "doomed", "movable"):
        (folder / name).write_text("canary")
    (folder / "program").write_text("#!/bin/sh\n")
    (folder / "program").chmod(0o755)
    machine.hand_over(folder, setting.user)
    return folder


@pytest.fixture
def blocked(setting, agent):
    async def check(attempts, from_outside=(), **names):
        """`from_outside` has other values of `names` for the unconfined run, which is outside any container."""
        code = trying(attempts, **names)
        unconfined = setting.unconfined(trying(attempts, **names | dict(from_outside)), agent.folder)
        assert unconfined.stdout == f"{attempts}\n", unconfined.stderr
        in_cell = await agent.ok(code)
        in_child = await agent.ok("subprocess.run([sys.executable, '-c', code]);", context={"code": code})
        assert (ast.literal_eval(in_cell), ast.literal_eval(in_child)) == ([], [])
        if setting.is_one_of_few:
            below_deno = "await new Deno.Command(python, { args: ['-c', code] }).spawn().status; undefined"
            context = {"python": sys.executable, "code": code}
            assert await agent.ok(below_deno, language="typescript", context=context) == "[]\n"

    return check


@pytest.fixture
def outsider(setting, gateway):
    with subprocess.Popen(
        [*setting.prefix, "/bin/sh", "-c", "trap '' IO; echo; read line"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=gateway.folder,
    ) as process:
        process.stdout.readline()
        yield process.pid
