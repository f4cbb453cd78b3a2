"""The service, set up from the text of docs/service.md. `qemu.py service` runs these in order, as root, under systemd.

They change the machine's users, units and /etc, so they run only in that guest.
"""

import json
import os
import re
import ssl
import subprocess
import textwrap
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import httpx2
import psutil
import pytest
import trustme
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from benchmarks import cpu_shares
from tests.support.agent import Agent, until
from tests.support.service import ACCEPT, ERAS, INITIALIZE, modern_call

pytestmark = pytest.mark.anyio

_PAGE = (Path(__file__).parents[2] / "docs/service.md").read_text()
_HOST = "gateway.example.com"
_URL = f"https://{_HOST}"
_AUTHORITY = "/etc/ssl/authority.pem"
_CONFIG, _ENV = Path("/etc/kernel-gateway/config.toml"), Path("/etc/kernel-gateway/env")


def shown(language, holding):
    """The one block of the page that has this text."""
    blocks = map(textwrap.dedent, re.findall(rf"```{language}\n(.*?) *```", _PAGE, re.DOTALL))
    (block,) = [block for block in blocks if holding in block]
    return block


def shell(script, check=True):
    done = subprocess.run(["sh", "-ec", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert not (check and done.returncode), f"{done.stdout}\n{journal()}"
    return done


def journal():
    return shell("journalctl --sync; journalctl -u kernel-gateway -o cat", check=False).stdout


def token(name):
    return re.findall(rf"^{name}_TOKEN=(.*)", _ENV.read_text(), re.MULTILINE)[-1]


def http(bearer):
    headers = ACCEPT | {"Authorization": f"Bearer {bearer}"}
    trust = ssl.create_default_context(cafile=_AUTHORITY)
    return httpx2.AsyncClient(base_url=_URL, headers=headers, timeout=300, trust_env=False, verify=trust)


async def status(bearer):
    async with http(bearer) as client:
        return (await client.post("/mcp", json=INITIALIZE)).status_code


@asynccontextmanager
async def agent(name="ALICE", mode="auto"):
    async with (
        http(token(name)) as client,
        Client(streamable_http_client(f"{_URL}/mcp", http_client=client), mode=mode) as it,
    ):
        yield Agent(it, Path())


async def healthy():
    async with http("none") as client:
        with anyio.fail_after(300):
            while (await client.get("/health")).status_code != 200:
                assert shell("systemctl is-active kernel-gateway").stdout == "active\n"
                await anyio.sleep(0.2)


def gateway_process():
    return psutil.Process(int(shell("systemctl show --value --property=MainPID kernel-gateway").stdout))


@pytest.fixture(scope="module", autouse=True)
async def service(anyio_backend):
    assert Path("/etc/systemd/system/tests.service").exists(), "This is only for the guest of qemu.py."
    # The unit makes systemd finish booting, which would empty pytest's temp folder.
    shell("mkdir -p /opt /etc/tmpfiles.d; ln -s /dev/null /etc/tmpfiles.d/tmp.conf")
    os.symlink("/venv", "/opt/kernel-gateway")  # in place of the line that installs it, since there is no network
    shell(re.sub(r".*pip install.*\n", "", shown("sh", "useradd")))
    _CONFIG.write_text(shown("toml", "allowed_hosts"))
    Path("/etc/systemd/system/kernel-gateway.service").write_text(shown("ini", "ExecStart"))
    Path("/etc/nginx/conf.d/gateway.conf").write_text(shown("nginx", "server_name"))
    (authority := trustme.CA()).cert_pem.write_to_path(_AUTHORITY)
    (certificate := authority.issue_cert(_HOST)).cert_chain_pems[0].write_to_path("/etc/ssl/gateway.pem")
    certificate.private_key_pem.write_to_path("/etc/ssl/private/gateway.key")
    shell(f"echo 127.0.0.1 {_HOST} >> /etc/hosts; useradd --system --user-group www-data")
    shell("systemd-analyze verify kernel-gateway.service; systemctl enable --now kernel-gateway; systemctl start nginx")
    await healthy()
    yield
    shell("systemctl stop kernel-gateway")
    print(log := journal())
    assert "Traceback" not in log and token("ALICE") not in log


def test_health_and_doctor():
    assert shell(f"curl -sS --cacert {_AUTHORITY} {_URL}/health").stdout == '{"status":"ok"}'
    doctor = shell(f"runuser -u kernel-gateway -- /opt/kernel-gateway/bin/kernel-gateway doctor --config {_CONFIG}")
    assert "Kernel: ran a cell" in doctor.stdout


@pytest.mark.parametrize("mode", ERAS)
async def test_a_confined_cell_runs_through_tls(mode):
    assert await status("not-a-token") == 401
    async with agent(mode=mode) as alice:
        assert await alice.ok("6 * 7") == "42"
        await alice.fails(f"open({str(_CONFIG)!r})")
        assert await alice.ok("len(text)", context={"text": "x" * 3_000_000}) == "3000000"


async def test_a_cell_outlasts_the_proxys_read_timeout():
    async with agent() as alice:
        assert await alice.ok("import time; time.sleep(70); 'done'", timeout=100, wait=100) == "'done'"


async def test_a_file_goes_each_way(tmp_path):
    """It is larger than nginx lets a request to /mcp be."""
    (file := tmp_path / "in.bin").write_bytes(data := os.urandom(2**20) * 17)
    curl = f"curl -fsS --cacert {_AUTHORITY} -H 'Authorization: Bearer {token('ALICE')}'"
    async with agent() as unnamed:
        alice = await unnamed.started()
        answer = shell(f"{curl} -T {file} -H 'Kernel-Gateway-Session: {alice.session}' {_URL}/files/")
        assert json.loads(answer.stdout) == {"name": "in.bin"}
        link = (await alice.ok("print(deliver('in.bin'))", timeout=300, wait=300)).strip()
    assert link.startswith(f"{_URL}/files/")
    shell(f"{curl} -o {tmp_path}/out.bin {link}")
    assert (tmp_path / "out.bin").read_bytes() == data


async def test_a_token_is_added_and_revoked_without_a_restart():
    process, before = gateway_process(), _CONFIG.read_text()
    shell(shown("sh", "BOB"))
    bob = token("BOB")
    assert await status(bob) == 200

    _CONFIG.write_text("[http")
    assert shell("systemctl reload kernel-gateway", check=False).returncode
    assert "Nothing was reloaded" in journal() and await status(bob) == 200

    async def is_cut_off(session):
        arguments = {"code": "open('began', 'w'); import time; time.sleep(200)", "timeout": 300, "wait": 300}
        async with http(bob) as client:
            try:
                answer = await modern_call(client, "execute_code", arguments | {"session": session})
            except httpx2.RemoteProtocolError:
                return
        assert answer.status_code == 502

    async with agent("BOB") as unnamed:
        workspace = await (started := await unnamed.started()).workspace()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(is_cut_off, started.session)
        await until((workspace / "began").exists, 120)
        _CONFIG.write_text(before)
        shell("systemctl reload kernel-gateway")
    assert await status(bob) == 401 and await status(token("ALICE")) == 200
    assert "Revoked tokens: bob" in journal() and gateway_process() == process


async def test_stopping_and_starting_keeps_a_session():
    async with agent() as unnamed:
        await (alice := await unnamed.started()).ok("x = 41; open('kept', 'w').write('text')")
    shell("systemctl stop kernel-gateway")
    assert shell("systemctl show --value --property=Result kernel-gateway").stdout == "success\n"
    assert not [it for it in psutil.process_iter(["username"]) if it.info["username"] == "kernel-gateway"]
    shell("systemctl start kernel-gateway")
    await healthy()
    async with agent() as again:
        assert await again.ok("x + 1, open('kept').read()", session=alice.session) == "(42, 'text')"


def test_two_callers_get_equal_shares_of_the_cpu():
    tokens = {"many": token("ALICE"), "one": token("CI")}
    cores = cpu_shares.measure("http://127.0.0.1:8000/mcp", tokens, settle_seconds=18)  # emulated cells start slowly
    print(cpu_shares.describe(cores))
    assert list(Path("/sys/fs/cgroup/system.slice/kernel-gateway.service").glob("kernel-[0-9]*/cpu.weight"))
    assert 0.4 < cores["one"] / sum(cores.values()) < 0.6
