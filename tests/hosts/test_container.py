"""Kernels in a container, through real Podman. The contract suites and the sandbox's tests run in one too."""

import json
import os
import re
import signal
import ssl
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import anyio
import psutil
import pytest
import trustme

from tests.lab.server import running_lab
from tests.support import containers
from tests.support.agent import is_running, served, until
from tests.support.attempts import trying
from tests.support.containers import podman
from tests.support.index import NO_USER_SETTINGS, running_index
from tests.support.service import Service, token_of
from tests.support.site import running_site
from tests.support.upstream import FIXTURE

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(400)]

SECRET = "canary-in-the-environment"
ODD_NAME = 'a, "b": c=d'


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """Folders and servers on the gateway's machine."""
    folder = tmp_path_factory.mktemp("shared")
    for name in (ODD_NAME, "reports"):
        (folder / name).mkdir(0o700)
        (folder / name / "rows").write_text(name)
    (folder / "private").write_text("private")
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(folder / "authority.pem")
    with running_site(tls) as listed, running_site() as unlisted, running_index() as index:
        yield SimpleNamespace(folder=folder, listed=listed, unlisted=unlisted, index=index)


@pytest.fixture(scope="module")
async def gateway(anyio_backend, outside, tmp_path_factory):
    mounts = [
        {"source": str(outside.folder / ODD_NAME)},
        {"source": str(outside.folder / "reports"), "target": "/reports", "writable": True},
    ]
    sandbox = containers.setting(memory_mb=700, processes=500)
    sandbox |= {"mounts": mounts, "network": [outside.listed.address, "localhost"]}
    settings = {"sandbox": sandbox, "servers": {"fx": FIXTURE}, "packages": outside.index.settings}
    env = {"API_KEY": SECRET, "ftp_proxy": f"http://{SECRET}@127.0.0.1:9", **NO_USER_SETTINGS}
    env |= {
        "SSL_CERT_FILE": str(outside.folder / "authority.pem"),
        "TZ": f":/usr/share/zoneinfo/{containers.TIME_ZONE}",
    }
    async with served(tmp_path_factory.mktemp("gateway"), settings, env=env) as agent:
        pid = agent.process.pid
        yield agent
    await until(lambda: not containers.of_gateway(pid))


def inspected(agent):
    (container,) = json.loads(podman("inspect", *containers.of_gateway(agent.process.pid)))
    return container


async def test_the_container_has_nothing_of_the_machine_but_its_mounts(agent, outside):
    assert await agent.ok("tools.fx.echo(text='ann@example.com')") == "'[EMAIL_1]'"
    container = inspected(agent)
    node = Path(f"/proc/{container['State']['Pid']}")
    status = (node / "status").read_text()
    assert "CapBnd:\t0000000000000000" in status and "NoNewPrivs:\t1" in status
    assert re.findall(r"(\w+):", (node / "net/dev").read_text()) == ["lo"]
    assert SECRET not in json.dumps(container) and SECRET not in (node / "environ").read_text()
    shared = {each["Source"] for each in container["Mounts"] if each["Type"] == "bind"}
    assert shared == {str(outside.folder / ODD_NAME), str(outside.folder / "reports")}
    assert not Path(f"{node}/root{outside.folder}/private").exists()
    host = container["HostConfig"]
    assert (host["Memory"], host["MemorySwap"], host["PidsLimit"]) == (700 * 2**20, 700 * 2**20, 500)
    assert host["ReadonlyRootfs"] and host["LogConfig"]["Type"] == "none"


async def test_a_cell_cannot_reach_the_node_beside_it(agent):
    attempts = ["os.kill(1, signal.SIGCONT)", "open('/proc/1/environ').read()", "os.listdir('/tmp')"]
    code = trying(attempts)
    await agent.ok("1")
    assert podman("exec", inspected(agent)["Id"], "python", "-c", code) == f"{attempts}\n"
    assert await agent.ok(code) == "[]\n"


async def test_mounts_are_read_and_written_as_the_gateways_user(agent, outside):
    data, reports = outside.folder / ODD_NAME, outside.folder / "reports"
    assert await agent.ok("open(data + '/rows').read()", context={"data": str(data)}) == repr(ODD_NAME)
    attempts = ["open(data + '/new', 'w')", "os.chmod(data + '/rows', 0o666)", "open('/reports/new', 'w').write('x')"]
    assert await agent.ok(trying(attempts, data=str(data))) == f"{attempts[2:]}\n"
    assert ((reports / "new").stat().st_uid, os.listdir(data)) == (os.getuid(), ["rows"])
    (tool,) = (each for each in (await agent.client.list_tools()).tools if each.name == "execute_code")
    assert "/reports (writable)" in tool.description


async def test_listed_hosts_are_reached_through_the_gateway_under_its_guards(agent, outside):
    await agent.ok("import os; from urllib.request import urlopen; body = os.urandom(3_000_000)")
    assert await agent.ok("urlopen(url, body).read() == body", context={"url": outside.listed.url}) == "True"
    code = "console.log((await (await fetch(url)).text()).trim())"
    context = {"url": f"{outside.listed.url}/rows.csv"}
    assert await agent.ok(code, context=context, language="typescript") == "a,b\n1,2\n"
    refusals = {
        outside.unlisted.url: f"{outside.unlisted.address} is not in sandbox.network",
        f"http://localhost:{outside.unlisted.server_port}": "a loopback address",
    }
    for url, refusal in refusals.items():
        answer = await agent.run("urlopen(url)", context={"url": url})
        assert answer.is_error and refusal in answer.notices
    assert not outside.unlisted.requests


async def test_cells_have_the_gateways_time_zone(agent):
    assert await agent.ok("from datetime import datetime; datetime.fromtimestamp(0).hour") == "9"
    assert await agent.ok("new Date(0).getHours()", language="typescript") == "9"


async def test_packages_are_installed_for_both_languages(agent, outside):
    outside.index.wheel("tiny")
    outside.index.npm("small")
    assert await agent.ok("import tiny; tiny.VERSION", packages=["tiny"]) == "'1.0'"
    code = 'import { version } from "npm:small"; console.log(version)'
    assert await agent.ok(code, language="typescript", packages=["npm:small"]) == "1.0.0\n"


async def test_every_byte_crosses_in_both_directions(agent, tmp_path):
    data = b"\x10\x11" + bytes(range(256)) * 4000  # it starts with the keys that detach from a container
    (tmp_path / "in.bin").write_bytes(data)
    await agent.ok("1")
    await agent.command("put", agent.session, tmp_path / "in.bin")
    await agent.ok("import shutil; deliver(shutil.copy('in.bin', 'out.bin'))")
    assert (agent.folder / "outbox/out.bin").read_bytes() == data


async def test_the_panel_shows_a_containers_variables_and_files(agent, tmp_path):
    await agent.ok("total = 42; open('note.txt', 'w').write('from the container')")
    async with running_lab(tmp_path, agent.folder / "config.toml") as lab, lab.client() as client:
        assert "total" in (await client.get(f"sessions/{agent.session}/variables")).text
        (file,) = (await client.post(f"sessions/{agent.session}/files")).json()["items"]
        download = await client.get(f"sessions/{agent.session}/download", params={"id": file["id"]})
        assert download.content == b"from the container"


async def test_the_memory_limit_is_hard_and_costs_only_the_kernel(agent):
    await agent.saved((await agent.run("kept = 1")).meta["cell"])
    before = inspected(agent)["Id"]
    answer = await agent.run("data = b'x' * 1_200_000_000")  # within limits.memory_mb
    assert answer.meta["status"] == "died" and "container runs out of memory" in answer.notices, answer
    assert (await agent.ok("kept"), inspected(agent)["Id"]) == ("1", before)


async def test_a_lost_container_is_replaced_and_its_session_resumes(agent):
    await agent.saved((await agent.run("kept = 1; open('file', 'w').write('text')")).meta["cell"])
    podman("kill", inspected(agent)["Id"])
    await until(lambda: "Lost the Podman container" in agent.log)
    assert await agent.ok("kept, open('file').read()") == "(1, 'text')"


@pytest.mark.parametrize("with_client", [False, True], ids=["gateway", "gateway-and-podman"])
async def test_the_container_ends_when_the_gateway_is_killed(tmp_path, with_client):
    async with served(tmp_path, {"sandbox": containers.setting()}) as agent:
        assert (await agent.run("while True: pass", wait=0.1)).meta["status"] == "running"
        with anyio.fail_after(60):
            while not containers.of_gateway(agent.process.pid) or not inspected(agent)["State"]["Running"]:
                await anyio.sleep(0.1)
        container, gateway = inspected(agent), agent.process
        assert psutil.Process(container["State"]["Pid"]).uids().real == 1000
        for process in (gateway, *(gateway.children() if with_client else ())):
            process.kill()
        await until(lambda: not containers.of_gateway(gateway.pid), 60)
        (volume,) = container["Mounts"]
        await until(lambda: not os.path.exists(volume["Source"]))


async def test_a_gateway_that_its_client_stops_and_kills_still_saves_from_its_container(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    sandbox = containers.setting() | {"mounts": [{"source": str(shared), "target": "/shared"}]}
    async with served(tmp_path, {"sandbox": sandbox}) as anonymous:
        agent, front, gateway = await anonymous.started(), anonymous.front, anonymous.process
        await agent.ok("""
            import os, time
            class Slow:
                def __reduce__(self):
                    while not os.path.exists("/shared/go"): time.sleep(0.01)
                    return Slow, ()
            kept = [Slow()]; open("file", "w").write("text")""")
        os.killpg(front.pid, signal.SIGINT)
        await until((agent.stored / "stopping").exists)
        os.killpg(front.pid, signal.SIGKILL)
        await until(lambda: not is_running(front))
        (shared / "go").touch()
        await until(lambda: not is_running(gateway) and not containers.of_gateway(gateway.pid), 60)
    async with served(tmp_path, {}) as local:
        assert await replace(local, session=agent.session).ok("len(kept), open('file').read()") == "(1, 'text')"


async def test_the_image_serves_http_as_an_ordinary_user(tmp_path):
    (config := tmp_path / "config.toml").write_text(f'http.tokens.ann = "{token_of("ann")}"')
    options = "--rm", "--network=host", "--cap-drop=ALL", "--ulimit=nofile=4096", "--ulimit=nproc=4096"
    command = "podman", "run", *options, f"--volume={config}:/config.toml:ro", containers.node_image()
    with open(log := tmp_path / "log", "w") as file:
        process = subprocess.Popen([*command, "serve", "--http", "0", "--config", "/config.toml"], stderr=file)
    try:
        await until(lambda: "Serving MCP" in log.read_text() or process.poll() is not None, 60)
        service = Service(process, tmp_path, re.search(r"Serving MCP at (\S+)/mcp", log.read_text())[1])
        async with service.agent("ann") as anonymous:
            agent = await anonymous.started()
            assert await agent.ok("import os; os.getuid(), 'ann@example.com'") == "(1000, '[EMAIL_1]')"
            assert "PermissionError" in await agent.fails("open('/config.toml')")
            assert await agent.ok("6 * 7", language="typescript") == "42"
    finally:
        process.terminate()
        assert process.wait(60) == 0, log.read_text()
