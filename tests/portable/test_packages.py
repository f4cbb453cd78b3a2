"""Packages that this system fetches for kernels on a Linux node, and for unconfined ones."""

import json
import sys

import pytest

from tests.support.index import NO_USER_SETTINGS, running_index

pytestmark = pytest.mark.anyio

_ENV = NO_USER_SETTINGS | {"UV_TLS_CA_STORE": "bundled"}  # uv cannot use the certificate store of Wine 8
_DEEP = "/".join(["a-folder-with-a-long-name"] * 10)  # beyond the 260 characters that Windows allows by default
_LINUX = "py3-none-manylinux_2_17_x86_64.manylinux_2_17_aarch64"
_OTHERS = "py3-none-win_amd64.win_arm64.macosx_11_0_arm64.macosx_11_0_x86_64"


@pytest.fixture(scope="module")
def index():
    with running_index() as index:
        yield index


@pytest.fixture(scope="module")
async def gateway(anyio_backend, serve, index, tmp_path_factory):
    async with serve(tmp_path_factory.mktemp("gateway"), {"packages": index.settings}, env=_ENV) as agent:
        yield agent


async def test_a_wheel_is_for_the_kernels_system(agent, index, kernels):
    for tag in (_LINUX, _OTHERS):
        index.wheel("native", files={"native/__init__.py": f"TAG = {tag!r}", f"native/{_DEEP}/a.txt": "a"}, tag=tag)
    wanted = _LINUX if kernels == "node" or sys.platform == "linux" else _OTHERS
    assert await agent.ok("import native; native.TAG", packages=["native"]) == repr(wanted)


@pytest.mark.needs_node
async def test_a_wheels_commands_run_on_the_node(agent, index):
    scripts = {"plain": "#!python\nprint('plain')", "shell": "#!/bin/sh\necho shell"}
    files = {"tool.py": "def main(): print('ran')"} | {f"tool-1.0.data/scripts/{k}": v for k, v in scripts.items()}
    index.wheel("tool", files=files, scripts="tool = tool:main")
    code = "import subprocess; [subprocess.check_output(name) for name in ('tool', 'plain', 'shell')]"
    assert await agent.ok(code, packages=["tool"]) == str([b"ran\n", b"plain\n", b"shell\n"])


@pytest.mark.needs_node
async def test_npm_packages_find_their_dependencies_on_the_node(agent, index):
    for version in ("1.0.0", "2.0.0"):
        index.npm("leaf", version)
    for system in ("linux", "win32", "darwin"):
        index.npm(f"core-{system}", os=[system], files={"index.js": f"export const system = {json.dumps(system)};"})
    index.npm(
        "@my/stem",
        files={"index.js": 'export { version } from "leaf"; export { system } from "core-linux";'},
        dependencies={"leaf": "^1"},
        optionalDependencies={f"core-{system}": "1" for system in ("linux", "win32", "darwin")},
    )
    code = (
        'const [a, b] = [await import("@my/stem"), await import("leaf")]; console.log(a.system, a.version, b.version)'
    )
    assert await agent.ok(code, language="typescript", packages=["@my/stem", "leaf"]) == "linux 1.0.0 2.0.0\n"
    assert await agent.ok(code, language="typescript", packages=["leaf@1"]) == "linux 1.0.0 1.0.0\n"
