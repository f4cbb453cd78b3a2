"""Packages are chosen for the system that kernels run on, which need not be the gateway's."""

import os
import platform
import subprocess
import sys

import pytest

from kernel_gateway.packages import foreign
from kernel_gateway.packages.errors import PackageError
from kernel_gateway.wire.interpreter import Distribution, Interpreter, System, this_system

pytestmark = pytest.mark.anyio

OWN = platform.machine()
OTHER = "aarch64" if OWN == "x86_64" else "x86_64"


def node(machine=OTHER, glibc="2.36", has=None):
    markers = {"platform_machine": machine, "python_version": "3.9", "python_full_version": "3.9.2"}
    distributions = {
        name: Distribution(version, f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}".encode())
        for name, version in (has or {}).items()
    }
    return Interpreter(System(this_system().markers | markers, glibc, "cpython-39"), distributions)


def built(index, name, *tags):
    for tag in tags:
        index.wheel(name, files={f"{name}.py": tag}, tag=tag)


def tag_of(packages, name):
    return (packages.path / "site-packages" / f"{name}.py").read_text()


@pytest.mark.parametrize(
    ("glibc", "kind"),
    [("2.27", "manylinux_2_17"), ("2.30", "manylinux_2_28"), ("2.99", "manylinux_2_39"), ("", "musllinux_1_2")],
)
async def test_a_wheel_suits_the_nodes_python_processor_and_c_library(index, session, glibc, kind):
    kinds = "manylinux_2_17", "manylinux_2_28", "manylinux_2_39", "musllinux_1_2"
    built(index, "native", f"py3-none-linux_{OWN}", *(f"cp39-cp39-{each}_{OTHER}" for each in kinds))
    await (here := session()).install(["native"])
    await (there := session(node=node(glibc=glibc))).install(["native"])
    assert (tag_of(here, "native"), tag_of(there, "native")) == (f"py3-none-linux_{OWN}", f"cp39-cp39-{kind}_{OTHER}")
    assert not list(there.path.rglob("*.pyc"))


async def test_markers_and_what_is_present_are_the_nodes(index, session):
    index.wheel("app", requires=["kept>=1", "msgspec", 'old; python_version < "3.10"', 'new; python_version > "3.10"'])
    for name in ("msgspec", "old", "new", "named"):
        index.wheel(name)
    packages = session(node=node(has={"kept": "2.0"}))
    report = await packages.install(["app", f'named; platform_machine == "{OTHER}"', "kept"])
    assert sorted(report.installed) == ["app==1.0", "msgspec==1.0", "named==1.0", "old==1.0"]


async def test_commands_start_the_kernels_python(index, session):
    files = {"tool.py": "def main(): print('ran')", "tool-1.0.data/scripts/plain": "#!python\nprint('plain')"}
    index.wheel("tool", files=files, scripts="tool = tool:main")
    await (packages := session(node=node())).install(["tool"])
    site = packages.path / "site-packages"
    environment = {"PYTHONPATH": str(site), "PATH": os.path.dirname(sys.executable)}
    for name, printed in (("tool", b"ran\n"), ("plain", b"plain\n")):
        assert sys.executable not in (site / "bin" / name).read_text()
        assert subprocess.check_output([site / "bin" / name], env=environment) == printed


def test_a_windows_launcher_becomes_a_script(tmp_path):
    (info := tmp_path / "tool-1.0.dist-info").mkdir()
    (info / "entry_points.txt").write_text("[console_scripts]\ntool = tool:App.main\n../up = tool:App.main")
    (tmp_path / "tool.py").write_text("class App:\n  main = lambda: 3")
    (tmp_path / "bin").mkdir()
    for launcher in ("bin/tool.exe", "up.exe"):
        (tmp_path / launcher).write_bytes(b"MZ")
    foreign.rewrite_commands(tmp_path)
    assert os.listdir(tmp_path / "bin") == ["tool"] and not (tmp_path / "up").exists()
    environment = {"PYTHONPATH": str(tmp_path), "PATH": os.path.dirname(sys.executable)}
    assert subprocess.run([tmp_path / "bin/tool"], env=environment).returncode == 3


async def test_packages_follow_a_session_to_another_system(index, session):
    pytest.importorskip("deno")
    built(index, "moving", f"py3-none-linux_{OWN}", f"cp39-cp39-manylinux_2_17_{OTHER}")
    cpus = {"x86_64": "x64", "aarch64": "arm64"}
    for cpu in cpus.values():
        index.npm(f"core-{cpu}", cpu=[cpu], os=["linux"])
    index.npm("bundler", optionalDependencies={f"core-{cpu}": "1" for cpu in cpus.values()})
    await (before := session()).install(["moving", "npm:bundler"])
    index.wheel("moving", "2.0")
    core = before.path / f"node_modules/.deno/bundler@1.0.0/node_modules/core-{cpus[OTHER]}/package.json"
    assert not core.exists()

    after = session(before.path, node=node())
    assert (await after.refit()).notices == []
    assert tag_of(after, "moving") == f"cp39-cp39-manylinux_2_17_{OTHER}" and core.exists()
    index.requests.clear()
    await after.refit()
    assert not index.requests


async def test_another_version_stands_in_for_one_that_cannot_follow(index, session):
    index.wheel("solver", "0.9")
    built(index, "solver", f"py3-none-linux_{OWN}")
    index.wheel("plotter", requires=["solver"])
    await (before := session()).install(["plotter"])
    (notice,) = (await session(before.path, node=node()).refit()).notices
    assert notice.endswith("Installed plotter==1.0, solver==0.9. Not all of the earlier versions could be had.")


async def test_packages_that_cannot_follow_are_named_and_can_be_installed_again(index, session):
    built(index, "stuck", f"py3-none-linux_{OWN}")
    await (before := session()).install(["stuck==1.0"])
    (notice,) = (await (after := session(before.path, node=node())).refit()).notices
    assert f"it now runs Python 3.9 on linux-{OTHER}" in notice and notice.endswith("needed of stuck==1.0.")
    index.wheel("stuck", "2.0")
    assert (await after.install(["stuck"])).installed == ["stuck==2.0"]


async def test_an_unknown_processor_is_named(index, session):
    with pytest.raises(PackageError, match="this one is s390x"):
        await session(node=node("s390x")).install(["anything"])
