"""Fetching npm and JSR packages, checked by importing them with Deno, offline."""

import json
import os
import shutil
import subprocess

import msgspec
import pytest

from kernel_gateway.packages.errors import PackageError
from kernel_gateway.system import files
from kernel_gateway.wire.calls import KernelRequest
from kernel_gateway.wire.installs import listed_links
from tests.support.index import running_index

deno = pytest.importorskip("deno")
pytestmark = pytest.mark.anyio


@pytest.fixture(params=["links", "no links"])
def any_system(request, monkeypatch):
    """Has the gateway make links, and then list them as it does on Windows."""
    monkeypatch.setattr(files, "CAN_LINK", request.param == "links")


def version_of(packages, name):
    shutil.rmtree(on_node := packages.path.parent / "node", ignore_errors=True)
    shutil.copytree(packages.path / "node_modules", tree := on_node / "node_modules", symlinks=True)
    for path, target in listed_links(tree).items():
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).symlink_to(target)
    code = f"console.log((await import({json.dumps(f'{tree}/{name}/index.js')})).version)"
    command = [deno.find_deno_bin(), "eval", "--cached-only", "--node-modules-dir=manual", code]
    return subprocess.check_output(command, cwd=packages.path.parent, text=True).strip()


async def imported(packages, specifier):
    arguments = msgspec.Raw(json.dumps({"type": "Import", "names": [specifier]}))
    reply, report = await packages.answer(KernelRequest(1, 1, "install", None, None, arguments))
    return reply.error or report.installed


@pytest.mark.usefixtures("any_system")
async def test_versions_dependencies_and_jsr(index, session, tmp_path):
    index.npm("leaf", "1.0.0")
    index.npm("leaf", "2.0.0")
    index.npm("@my/stem", files={"index.js": 'export { version } from "leaf";'}, dependencies={"leaf": "^1"})
    index.npm("@jsr/std__csv", "1.0.6")
    packages = session()
    report = await packages.install(["npm:@my/stem", "npm:leaf", "jsr:@std/csv@^1"])
    assert sorted(report.installed) == ["jsr:@std/csv@1.0.6", "npm:@my/stem@1.0.0", "npm:leaf@2.0.0"]
    await packages.copy_to(tmp_path / "fork")
    assert (await packages.install(["npm:leaf@1"])).installed == ["npm:leaf@1.0.0"]
    assert [version_of(packages, name) for name in ("@my/stem", "leaf", "@jsr/std__csv")] == ["1.0.0", "1.0.0", "1.0.6"]
    assert version_of(session(tmp_path / "fork"), "leaf") == "2.0.0"


@pytest.mark.usefixtures("any_system")
async def test_a_later_package_gets_the_sessions_version_of_its_peer(index, session):
    index.npm("core", "1.0.0")
    index.npm("core", "2.0.0")
    index.npm("plugin", files={"index.js": 'export { version } from "core";'}, peerDependencies={"core": "*"})
    packages = session()
    await packages.install(["npm:core@1"])
    await packages.install(["npm:plugin"])
    assert version_of(packages, "plugin") == "1.0.0"


async def test_an_import_fetches_only_what_is_well_known_or_was_named(index, session):
    for name, version in (("zod", "3.1.0"), ("zod", "4.0.0"), ("zodd", "1.0.0"), ("zodd", "2.0.0")):
        index.npm(name, version)
    packages = session()
    assert await imported(packages, "npm:zod@3") == ["npm:zod@3.1.0"]
    assert await imported(packages, "npm:zod") == []
    assert 'packages=["npm:zodd"]' in await imported(packages, "npm:zodd")
    assert not index.asked_for("zodd")
    await packages.install(["npm:zodd"])
    assert await imported(packages, "npm:zodd@^1") == ["npm:zodd@1.0.0"]
    assert "may not be installed" in await imported(session(allow=["npm:lodash"]), "npm:zod")


async def test_a_new_release_is_seen_once_the_caches_answer_is_old(index, session, tmp_path):
    for version, seen in (("1.0.0", "1.0.0"), ("1.1.0", "1.0.0"), ("1.2.0", "1.2.0")):
        index.npm("lively", version)
        index.wheel("lively", version)
        for path in (tmp_path / "state").rglob("*") if version == "1.2.0" else ():
            os.utime(path, (path.stat().st_mtime - 4000,) * 2)
        report = await session().install(["lively", "npm:lively"])
        assert report.installed == [f"lively=={seen}", f"npm:lively@{seen}"]


async def test_install_scripts_do_not_run(index, session, tmp_path):
    scripts = dict.fromkeys(("preinstall", "install", "postinstall", "prepare"), f"mkdir {tmp_path}/ran")
    index.npm("scripted", scripts=scripts, hasInstallScript=True, bin={"scripted": "index.js"})
    await (packages := session()).install(["npm:scripted"])
    assert version_of(packages, "scripted") == "1.0.0"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("field", ["dependencies", "optionalDependencies", "peerDependencies"])
@pytest.mark.parametrize("form", ["{url}", "git+{url}.git", "file:{folder}", "link:{folder}"])
@pytest.mark.usefixtures("any_system")
async def test_a_dependency_outside_the_registry_is_not_fetched(index, session, tmp_path, field, form):
    (folder := tmp_path / "private").mkdir()
    (folder / "package.json").write_text('{"name": "far", "version": "1.0.0"}')
    packages = session()
    with running_index() as elsewhere:
        address = form.format(url=elsewhere.url + elsewhere.npm("far"), folder=folder)
        index.npm("pointer", **{field: {"far": address}})
        try:
            await packages.install(["npm:pointer"])
        except PackageError as error:
            assert "far" in str(error)
        assert not elsewhere.requests
    assert not list(packages.path.rglob("far*"))


async def test_a_failure_says_why_and_what_was_installed_before_it(index, session):
    index.wheel("first")
    index.npm("there")
    index.npm("large", files={"index.js": " " * 2_000_000})
    packages = session(max_mb=1)
    await packages.install(["npm:there"])
    for wanted, reason in (("npm:nowhere", "nowhere"), ("npm:there@9", "9"), ("npm:large", "packages.max_mb")):
        with pytest.raises(PackageError, match=reason):
            await packages.install([wanted])
    with pytest.raises(PackageError, match=r"Installed first==1\.0\. "):
        await packages.install(["first", "npm:nowhere"])
    assert version_of(packages, "there") == "1.0.0"
