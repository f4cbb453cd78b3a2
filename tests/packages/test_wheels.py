"""Installing Python packages, through the installer's own interface."""

import errno
import os
import subprocess
import sys
import time

import anyio
import psutil
import pytest

from kernel_gateway.packages import subprocesses
from kernel_gateway.packages.errors import PackageError
from kernel_gateway.packages.subprocesses import InstallRun
from tests.support.agent import until
from tests.support.index import running_index

pytestmark = pytest.mark.anyio


def run(packages, code):
    environment = {"PYTHONPATH": str(packages.path / "site-packages")}
    return subprocess.check_output([sys.executable, "-B", "-c", code], env=environment, text=True).strip()


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def refusal(packages, *requirements):
    with pytest.raises(PackageError) as raised:
        await packages.install(requirements)
    return str(raised.value)


async def test_versions_extras_and_dependencies(index, session):
    index.wheel("top", "1.0", requires=["under>=1", 'side; extra == "more"'])
    index.wheel("top", "2.0")
    index.wheel("under")
    index.wheel("side")
    packages = session()
    assert (await packages.install(["Top<2", "absent; python_version < '3'"])).installed == ["top==1.0", "under==1.0"]
    assert (await packages.install(["top[more]"])).installed == ["side==1.0"]
    assert (await packages.install(["top"])).notices == []
    assert run(packages, "import top, under, side; print(top.VERSION)") == "1.0"


async def test_a_second_session_needs_no_network_and_gets_bytecode(index, session):
    index.wheel("cached")
    await session().install(["cached"])
    index.requests.clear()
    assert (await (second := session()).install(["cached"])).installed == ["cached==1.0"]
    assert not index.requests
    assert run(second, "import cached, os; print(os.path.exists(cached.__cached__))") == "True"


async def test_the_gateways_environment_is_used_where_it_fits(index, session):
    index.wheel("frugal", requires=["msgspec>=0.1"])
    assert (await session().install(["frugal", "anyio"])).installed == ["frugal==1.0"]


async def test_hiding_a_version_that_another_package_needs_is_reported(index, session):
    index.wheel("traitlets", "1.0")
    notices = (await session().install(["traitlets==1.0"])).notices
    assert "ipykernel" in notices[1] and "needs traitlets>=" in notices[1]


async def test_a_new_version_replaces_all_of_the_old_and_nothing_else(index, session):
    index.wheel("part-a", "1.0", {"space/a/__init__.py": "V = 1", "space/a/old.py": "", "lone.py": ""})
    index.wheel("part-a", "2.0", {"space/a/__init__.py": "V = 2"})
    index.wheel("part-b", "1.0", {"space/b.py": "V = 3"})
    packages, other, fresh = session(), session(), session()
    for each in (packages, other):
        await each.install(["part-a==1.0", "part-b"])
    await packages.install(["part-a==2.0"])
    await fresh.install(["part-a==2.0", "part-b"])
    assert contents(packages.path) == contents(fresh.path)
    assert run(packages, "from space import a, b; print(a.V, b.V)") == "2 3"
    assert run(other, "from space import a; print(a.V)") == "1"


async def test_a_wheel_that_overwrites_anothers_file_changes_only_its_own_session(index, session):
    index.wheel("victim")
    index.wheel("squatter", files={"victim/__init__.py": "VERSION = 'changed'"})
    first, second = session(), session()
    await first.install(["victim"])
    await second.install(["victim"])
    await second.install(["squatter"])
    await (third := session()).install(["victim"])
    versions = [run(each, "import victim; print(victim.VERSION)") for each in (first, second, third)]
    assert versions == ["1.0", "changed", "1.0"]


async def test_earlier_requirements_are_kept_after_a_restart_and_in_a_copy(index, session, tmp_path):
    index.wheel("base", "1.0")
    index.wheel("base", "2.0")
    index.wheel("needy", requires=["base>=2"])
    await (first := session()).install(["base==1.0"])
    await first.copy_to(tmp_path / "fork")
    fork = session(tmp_path / "fork")
    assert "asked for base earlier" in await refusal(fork, "needy")
    assert (await fork.install(["needy", "base"])).installed == ["base==2.0", "needy==1.0"]
    assert run(first, "import base; print(base.VERSION)") == "1.0"


async def test_no_code_of_a_package_runs(index, session, tmp_path, monkeypatch):
    code = f"import os; os.mkdir({str(tmp_path / 'ran')!r})"
    names = "hook.pth", "sitecustomize.py", "usercustomize.py", "compileall.py", "py_compile.py", "eager/__init__.py"
    index.wheel("eager", files=dict.fromkeys(names, code))
    index.wheel("later")
    index.source("unbuilt", code)
    (settings := tmp_path / "uv.toml").write_text('no-binary-package = ["unbuilt"]\n[pip]\nno-binary = ["unbuilt"]')
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("UV_CONFIG_FILE", str(settings))
    monkeypatch.setenv("UV_NO_BINARY_PACKAGE", "unbuilt")
    packages = session()
    await packages.install(["eager"])
    await packages.install(["later"])
    assert "Only wheels" in await refusal(packages, "unbuilt")
    assert not (tmp_path / "ran").exists()
    run(packages, "pass")
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("marker", ["", ' ; extra == "more"'])
async def test_a_dependency_given_as_a_url_is_not_fetched(index, session, marker):
    name, packages = f"pointer{len(marker)}", session()
    with running_index() as elsewhere:
        index.wheel(name, requires=[f"far @ {elsewhere.url}{elsewhere.wheel('far')}{marker}"])
        if marker:
            await packages.install([name])
        assert "URL" in await refusal(packages, f"{name}[more]")
        assert not elsewhere.requests


async def test_a_failed_or_cancelled_install_changes_nothing(index, session, tmp_path):
    index.wheel("steady", "1.0")
    index.wheel("steady", "2.0", requires=["slow"])
    release = index.hold(index.wheel("slow"))
    index.pages[index.wheel("corrupt")] = b"not a zip"
    index.wheel("odd", files={"steady/__init__.py/inside.py": ""})
    packages = session()
    await packages.install(["steady==1.0"])
    before = contents(packages.path)
    assert "nowhere was not found" in await refusal(packages, "steady==1.0", "nowhere")
    assert "corrupt" in await refusal(packages, "corrupt")
    assert "could not store" in await refusal(packages, "odd")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(packages.install, ["steady==2.0"])
        await until(lambda: index.asked_for("/files/slow"))
        tasks.cancel_scope.cancel()
    assert "packages.timeout" in await refusal(session(packages.path, timeout=0.3), "slow")
    assert contents(packages.path) == before
    assert not [child for child in psutil.Process().children() if child.name() == "uv"]
    assert not os.listdir(tmp_path / "state/package-cache/jobs")
    release.set()
    assert (await packages.install(["steady==2.0"])).installed == ["slow==1.0", "steady==2.0"]


async def test_size_is_bounded_whether_or_not_it_is_cached(index, session):
    for name in ("large", "larger"):
        index.wheel(name, files={f"{name}.bin": "0" * 700_000})
    packages = session(max_mb=1)
    await packages.install(["large"])
    assert "packages.max_mb" in await refusal(packages, "larger")
    index.wheel("many", files={f"many/{number}": "" for number in range(300)})
    assert "packages.max_mb" in await refusal(packages, "many")
    await session().install(["larger"])
    assert "packages.max_mb" in await refusal(packages, "larger")


@pytest.mark.parametrize("system_counts", [True, False])
async def test_a_program_that_writes_past_the_limit_is_stopped(tmp_path, monkeypatch, system_counts):
    monkeypatch.setattr(subprocesses, "COUNTS_WRITING", system_counts)
    code = "import time\nfor _ in range(150): open('big', 'ab').write(bytes(2**20))\ntime.sleep(60)"
    with pytest.raises(PackageError, match="max_mb"):
        await InstallRun(tmp_path, room=0).run([sys.executable, "-c", code], os.environ)


async def test_sessions_install_the_same_package_at_once(index, session):
    index.wheel("popular")
    sessions = [session() for _ in range(3)]
    async with anyio.create_task_group() as tasks:
        for packages in sessions * 2:
            tasks.start_soon(packages.install, ["popular"])
    assert {run(packages, "import popular; print(popular.VERSION)") for packages in sessions} == {"1.0"}


async def test_a_cache_on_another_file_system_is_copied_from(index, session, monkeypatch):
    def link(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", link)
    index.wheel("copied")
    await (packages := session()).install(["copied"])
    assert run(packages, "import copied; print(copied.VERSION)") == "1.0"


async def test_unused_entries_leave_the_cache_but_not_the_sessions(index, session, tmp_path):
    index.wheel("stale")
    index.wheel("recent")
    await (packages := session()).install(["stale"])
    cache = tmp_path / "state/package-cache"
    for path in (cache / "pruned", *cache.glob("entries/*")):
        os.utime(path, (time.time() - 40 * 86_400,) * 2)
    await session().install(["recent"])
    assert sorted(path.name.partition("-")[0] for path in cache.glob("entries/*")) == ["plan", "recent"]
    assert run(packages, "import stale; print(stale.VERSION)") == "1.0"


async def test_allow_names_what_may_be_asked_for_and_dependencies_come_along(index, session):
    index.wheel("corp-tool", requires=["helper"])
    index.wheel("helper")
    packages = session(allow=["Corp_*", "n*"])
    assert "helper may not be installed" in await refusal(packages, "corp-tool", "helper")
    assert "npm:zod may not be installed" in await refusal(packages, "npm:zod")
    assert not index.asked_for("corp-tool")
    assert (await packages.install(["corp.tool"])).installed == ["corp-tool==1.0", "helper==1.0"]
    assert "turned off" in await refusal(session(allow=[]), "corp-tool")
    assert (await session(allow=[]).install(["anyio>=4"])).installed == []
