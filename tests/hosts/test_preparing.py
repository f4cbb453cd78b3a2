"""Choosing where a node runs, and preparing it. Docker and WSL are stand-ins, and the rest is real."""

import json
import os
import shutil
import ssl
import subprocess
import sys
import tarfile
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest
import trustme

import kernel_gateway
from kernel_gateway.config.settings import Settings
from kernel_gateway.config.tables import PackageSettings
from kernel_gateway.errors import ConfigError, HostError
from kernel_gateway.hosts.prepared import environment, programs
from kernel_gateway.hosts.prepared.choice import prepared_host
from kernel_gateway.hosts.spec import launcher_spec, linux_path
from kernel_gateway.packages.libraries import download_libraries
from tests.support import machine
from tests.support.agent import COMMAND, served, until, with_temp, write_config
from tests.support.engines import StandIn
from tests.support.index import NO_USER_SETTINGS, running_index

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(400)]

CONTAINER = {"node": "container", "container": {"base_image": "localhost/base"}}


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A PATH with no real engine on it."""
    monkeypatch.setenv("PATH", str(tmp_path / "stand-ins"))
    monkeypatch.setattr(programs, "_MAC_FOLDERS", ())
    return {"PATH": str(tmp_path / "stand-ins")}


@pytest.fixture
def docker(tmp_path, path):
    return StandIn(tmp_path, "docker")


@pytest.fixture
def wsl(tmp_path, path):
    return StandIn(tmp_path, "wsl.exe")


async def no_libraries(requirements, python, machine, folder):
    return folder


@asynccontextmanager
async def opened(folder, sandbox=CONTAINER, *, may_wait=True):
    """A prepared host. Docker's stand-in runs this installation's node, so nothing need be downloaded for it."""
    settings = Settings(state_dir=folder / "state", sandbox=sandbox)
    async with prepared_host(settings, launcher_spec(settings, None), no_libraries, may_wait=may_wait) as host:
        yield host


async def report(folder, sandbox=CONTAINER):
    async with opened(folder, sandbox) as host:
        (node,) = await host.nodes()
    assert not node.is_refused, node.text
    return node.text


def command(folder, *arguments, settings, prefix=()):
    line = [*prefix, COMMAND, *arguments, "--config", write_config(folder, settings)]
    env = with_temp(os.environ | {"HOME": str(folder), "XDG_CONFIG_HOME": ""})
    done = subprocess.run(line, capture_output=True, text=True, env=env, cwd=folder, stdin=subprocess.DEVNULL)
    assert "Traceback" not in done.stderr, done.stderr
    return done


async def test_clients_never_wait_for_a_build_and_two_gateways_make_one(docker, path, tmp_path):
    docker.set("build-waits")
    settings = {"state_dir": str(tmp_path / "state"), "sandbox": CONTAINER}
    with running_index("ann:canary-login") as index:
        env = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
        env |= path | {"UV_INDEX": index.url.replace("//", "//ann:canary-login@") + "/simple"}
        for name in "ab":
            (tmp_path / name).mkdir()
        async with served(tmp_path / "a", settings, env=env) as one, served(tmp_path / "b", settings, env=env) as two:
            for agent in (one, two):
                answer = await agent.run("6 * 7")
                assert answer.is_error and "the Docker container is still being prepared" in answer.text
            await until(lambda: docker.calls("build"), 200)
            docker.unset("build-waits")
            for agent in (one, two):
                with anyio.fail_after(150):
                    while "still being prepared" in (answer := await agent.run("6 * 7")).text:
                        await anyio.sleep(0.2)
                assert answer.text == "42"
    assert len(docker.calls("build")) == 2 and not (tmp_path / "state/node-build").exists()
    # The user's index was used, though not for the gateway itself, and its login got nowhere near the engine.
    assert index.asked_for("ipykernel") and not index.asked_for("kernel-gateway")
    seen = docker.folder / "calls", *docker.folder.glob("context-*/*")
    assert not any(b"canary-login" in file.read_bytes() for file in seen)
    with tarfile.open(docker.folder / "context-0/environment.tar") as libraries:
        assert libraries.getmember("bin/deno").mode == 0o755
    with tarfile.open(docker.folder / "context-1/environment.tar") as own:
        name = "lib/python{}.{}/site-packages/kernel_gateway/__init__.py".format(*sys.version_info)
        assert own.extractfile(name).read() == Path(kernel_gateway.__file__).read_bytes()


async def test_libraries_come_by_the_users_login_and_certificates(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(bundle := tmp_path / "authority.pem")
    for name, value in NO_USER_SETTINGS.items():
        monkeypatch.setenv(name, value)
    with running_index("ann:canary-login", tls) as index:
        for version in (pytest.__version__, "99"):
            index.wheel("pytest", version)
        settings = PackageSettings(index_url=index.url.replace("//", "//ann:canary-login@") + "/simple")
        with pytest.raises(HostError, match=r"(?i)could not be downloaded.*certificate") as refusal:
            monkeypatch.setenv("UV_HTTP_RETRIES", "0")
            await download_libraries(settings, ["pytest"], "3.12", "aarch64", tmp_path)
        assert "canary-login" not in str(refusal.value)
        monkeypatch.setenv("SSL_CERT_FILE", str(bundle))
        wanted = ["pytest", "absent; sys_platform != 'linux' or platform_machine != 'aarch64'"]
        site = await download_libraries(settings, wanted, "3.12", "aarch64", tmp_path)
    assert repr(pytest.__version__) in (site / "pytest/__init__.py").read_text()  # the gateway's own, not the newest


async def test_changed_code_gets_a_new_image_on_the_same_libraries(docker, tmp_path, monkeypatch):
    (package := tmp_path / "package").mkdir()
    shutil.copy(kernel_gateway.__file__, package)
    monkeypatch.setattr(environment, "_PACKAGE", package)
    for builds, text in ((2, "one"), (2, "one"), (3, "two")):
        (package / "module.py").write_text(text)
        async with opened(tmp_path):
            assert len(docker.calls("build")) == builds
    libraries, _, latest = ({each.removeprefix("--tag=") for each in call} for call in docker.calls("build"))
    assert len(left := set((docker.folder / "images").read_text().split()) - {"localhost/base"}) == 2
    assert left < libraries | latest


@pytest.mark.parametrize(
    ("state", "text", "reason"),
    [
        ("info-fails", "Cannot connect to the daemon", r"not answer \(Cannot connect to the daemon\). Start it"),
        ("info", '{"ServerErrors": ["Is the docker daemon running?"]}', "Is the docker daemon running"),
        ("info", '{"OSType": "windows"}', "Switch it to Linux containers"),
        ("info", '{"MemoryLimit": false}', "cannot limit a container's memory"),
        ("pull-fails", "no such host", r"could not download localhost/base \(no such host\)"),
        ("run-fails", "python3: not found", "python3: not found.*sandbox.container.base_image"),
        ("build-fails", "no space left on device", r"could not build the image \(no space left on device\)"),
    ],
)
async def test_a_failure_says_why(docker, tmp_path, state, text, reason):
    docker.set(state, text)
    with pytest.raises(HostError, match=f"(?s){reason}.*--no-sandbox"):
        await report(tmp_path)


async def test_a_gateway_that_started_before_its_engine_recovers(docker, tmp_path):
    docker.set("info-fails", "Cannot connect to the daemon")
    async with opened(tmp_path, may_wait=False) as host:
        assert "Cannot connect to the daemon" in (await host.nodes())[0].text
        docker.unset("info-fails")
        with anyio.fail_after(60):
            while (await host.nodes())[0].is_refused:
                await anyio.sleep(0.1)


@pytest.mark.parametrize(
    ("platform", "way"), [("darwin", "brew install podman"), ("win32", "wsl --install"), ("freebsd14", "Podman")]
)
async def test_a_system_with_no_linux_is_told_the_way_forward(path, tmp_path, monkeypatch, platform, way):
    settings = Settings(state_dir=tmp_path)
    spec = launcher_spec(settings, None)
    with monkeypatch.context() as patch, pytest.raises(HostError, match=f"(?s){way}.*doctor.*--no-sandbox"):
        patch.setattr(sys, "platform", platform)
        async with prepared_host(settings, spec, no_libraries, may_wait=False):
            pass


def test_auto_asks_an_engine_only_if_this_machine_has_no_sandbox(docker, tmp_path):
    docker.set("info-fails", "Cannot connect to the daemon")
    assert command(tmp_path, "run", "-c", "6 * 7", settings={}).stdout == "42\n"
    assert "cannot import" in command(tmp_path, "run", "-c", "1", settings={"sandbox": {"preload": ["absent"]}}).stderr
    bare = machine.prefix("same", "bare")
    assert command(tmp_path, "run", "-c", "1", settings={"sandbox": {"node": "local"}}, prefix=bare).returncode == 2
    assert not docker.calls("info")
    done = command(tmp_path, "run", "-c", "1", settings={}, prefix=bare)
    assert done.returncode == 2 and "cannot be proved" in done.stderr and "Cannot connect to the daemon" in done.stderr


@pytest.mark.parametrize(
    ("info", "user"),
    [({}, "--user=501:20"), ({"SecurityOptions": ["name=rootless"]}, "--user=0:0")],
    ids=["docker", "rootless"],
)
async def test_docker_runs_the_node_as_the_owner_of_its_mounts(docker, tmp_path, monkeypatch, info, user):
    docker.set("info", json.dumps(info))
    (shared := tmp_path / "shared").mkdir()
    monkeypatch.setattr(os, "getuid", lambda: 501)
    monkeypatch.setattr(os, "getgid", lambda: 20)
    assert "the Docker container" in await report(tmp_path, CONTAINER | {"mounts": [{"source": str(shared)}]})
    (call,) = docker.calls("node")
    assert {user, "--network=none", "--memory=4096m", f"--mount=type=bind,source={shared},target={shared},readonly"} < {
        *call
    }
    assert not [each for each in call if each.startswith(("--http-proxy", "--no-hosts", "--detach-keys"))]  # Podman's


@pytest.mark.parametrize(
    ("mount", "reason"),
    [
        ({"source": "."}, "private to the gateway"),
        ({"source": "link"}, "private to the gateway"),
        ({"source": "/proc/sys"}, "devices or processes"),
        ({"source": "stand-ins", "writable": True}, "runs outside the sandbox"),
        ({"source": sys.prefix, "target": "/data", "writable": True}, "runs outside the sandbox"),
        ({"source": "stand-ins", "target": "/opt"}, "overlaps the node's own /opt/kernel-gateway"),
        ({"source": "stand-ins", "target": "//usr/x/../lib/y"}, "overlaps the node's own /usr/lib"),
        ({"source": "stand-ins", "target": "/tmp"}, "would cover"),
    ],
)
async def test_a_mount_is_refused_before_any_engine_sees_it(docker, tmp_path, monkeypatch, mount, reason):
    (tmp_path / "state/sessions").mkdir(parents=True)
    (tmp_path / "link").symlink_to("state/sessions")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match=reason):
        await report(tmp_path, CONTAINER | {"mounts": [mount]})
    assert not docker.calls("info")


def test_windows_paths_are_where_wsl_has_them():
    for spelling in (r"C:\Users\Ann Lee\data", "c:/Users/Ann Lee/x/../data/", r"\\?\C:\Users\Ann Lee\data"):
        assert linux_path(spelling) == "/mnt/c/Users/Ann Lee/data"
    with pytest.raises(ConfigError, match="not on a drive"):
        linux_path(r"\\server\share\data")


def test_setup_prepares_wsl_once_and_kernels_run_in_its_environment(wsl, tmp_path):
    (old := wsl.folder / "home/.local/share/kernel-gateway").mkdir(parents=True)
    (shared := tmp_path / "shared").mkdir()
    (shared / "rows").write_text("rows")
    mounts = [{"source": str(shared), "target": "/data"}]
    settings = {"sandbox": {"node": "wsl", "wsl_distribution": "Ubuntu", "mounts": mounts}}
    wsl.set("proof-fails", "another program listens to seccomp")
    done = command(tmp_path, "setup", "cursor", "--yes", settings=settings)
    assert "Preparing the WSL node: downloading libraries" in done.stderr and done.returncode == 2
    assert "Nothing was changed" in done.stderr and "has no sandbox (another program listens to seccomp)" in done.stderr
    (family,) = old.iterdir()
    (family / "0.0.1-earlier").mkdir()
    wsl.unset("proof-fails")
    done = command(tmp_path, "run", "-c", "import sys; print(sys.prefix, open('/data/rows').read())", settings=settings)
    (place,) = family.iterdir()
    assert (done.stdout, "Preparing" in done.stderr) == (f"{place} rows\n", False), done.stderr
    assert wsl.calls("node")[0][:2] == ["--distribution", "Ubuntu"]
    wsl.set("drives", "/elsewhere")
    assert "needs drives under /mnt" in command(tmp_path, "doctor", settings=settings).stdout


async def test_windows_goes_on_to_docker_if_wsl_does_not_work(wsl, docker, tmp_path, monkeypatch):
    monkeypatch.setattr("kernel_gateway.hosts.prepared.choice._may_use_wsl", lambda _: True)
    wsl.set("fails", "Windows Subsystem for Linux has no installed distributions.")
    docker.set("info-fails", "Cannot connect to the daemon")
    with pytest.raises(HostError, match=r"(?s)has no installed distributions.*Cannot connect to the daemon"):
        await report(tmp_path)
    docker.unset("info-fails")
    assert "the Docker container" in await report(tmp_path)
