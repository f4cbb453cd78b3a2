"""Every test here runs in both tiers, as root and as an ordinary user, at this machine's Landlock ABI and at 4."""

import itertools
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.agent import served

LIMITS = {"memory_mb": 300, "processes": 24, "disk_mb": 40}
SECRET = "canary-in-the-environment"


@dataclass(frozen=True)
class Setting:
    user: str
    kind: str
    abi: int | None

    def __str__(self):
        return f"{self.user}-{self.kind}-abi{self.abi or 'max'}"

    @property
    def prefix(self):
        return machine.prefix(self.user, self.kind)

    def folder(self, factory):
        path = factory.mktemp("sandbox").resolve()
        machine.hand_over(path, self.user)
        return path

    def serve(self, folder):
        # The landlock tier is not asked for: the gateway has to fall back to it.
        sandbox = {"tier": "namespaces"} if self.kind == "namespaces" else {}
        if self.abi:
            sandbox["max_landlock_abi"] = self.abi
        return served(folder, {"sandbox": sandbox, "limits": LIMITS}, prefix=self.prefix, env={"API_KEY": SECRET})

    def unconfined(self, code, folder: Path):
        """The same code, run by the same user with no sandbox."""
        command = [*self.prefix, sys.executable, "-c", code]
        environment = {"API_KEY": SECRET, "PATH": os.environ["PATH"]}
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=60)


@cache
def _has_namespaces():
    return subprocess.run(["unshare", "-Urm", "mount", "-t", "tmpfs", "none", "/tmp"], check=False).returncode == 0


@pytest.fixture(
    scope="module",
    params=[Setting(*values) for values in itertools.product(("root", "user"), ("namespaces", "docker"), (None, 4))],
    ids=str,
)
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
