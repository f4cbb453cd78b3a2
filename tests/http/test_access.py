"""Who gets in: tokens, the names that the service goes by, and what stops it from starting."""

import json
import shutil
import socket
import subprocess
import sys

import pytest

from kernel_gateway.config.file import load_settings
from kernel_gateway.errors import ConfigError
from kernel_gateway.server.http.address import ListenAddress
from kernel_gateway.server.http.auth import Auth
from tests.support.agent import COMMAND, served, write_config
from tests.support.service import INITIALIZE, serving, token_of, tokens

pytestmark = pytest.mark.anyio

JWT = {"issuer": "https://id.example", "audience": "gateway", "jwks_url": "https://id.example/keys"}


@pytest.mark.parametrize(
    "credential",
    [None, "Bearer", "Bearer wrong", "Bearer a.b.c", f"Basic {token_of('bob')}", token_of("bob"), b"Bearer \xff\xfe"],
)
async def test_nothing_but_health_is_open(service, credential):
    async with service.http() as http:
        headers = {"Authorization": credential} if credential else {}
        for method, path in (("POST", "/mcp"), ("GET", "/mcp"), ("DELETE", "/mcp/"), ("GET", "/metrics")):
            response = await http.request(method, path, json=INITIALIZE, headers=headers)
            assert response.status_code == 401 and response.headers["WWW-Authenticate"].startswith("Bearer")
        assert (await http.get("/health", headers=headers)).json() == {"status": "ok"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        *(({"Host": host}, 200) for host in ("localhost:1", "[::1]:2", "gateway.EXAMPLE", "gateway.example:443")),
        ({"Host": "pinned.example:8443"}, 200),
        *(({"Host": host}, 421) for host in ("evil.example", "localhost.evil.example", "192.0.2.7", "pinned.example")),
        *(({"Host": host}, 421) for host in ("gateway.example.evil.example", "localhost:1@evil.example", "")),
        *(({"Origin": origin}, 200) for origin in ("https://app.example", "http://localhost:6274")),
        ({"Host": "gateway.example", "Origin": "https://gateway.example"}, 200),
        *(({"Origin": origin}, 403) for origin in ("null", "http://app.example", "https://app.example:1")),
        *(({"Origin": origin}, 403) for origin in ("https://app.example.evil.example", "http://127.0.0.1:1")),
    ],
)
async def test_host_and_origin_are_checked(service, headers, status):
    async with service.http("bob") as http:
        assert (await http.post("/mcp", json=INITIALIZE, headers=headers)).status_code == status


async def test_a_page_of_an_allowed_origin_can_read_replies(service):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    async with service.http() as http:
        allowed = await http.options("/mcp", headers=asking | {"Origin": "https://app.example"})
        assert allowed.headers["Access-Control-Allow-Origin"] == "https://app.example"
        other = await http.options("/mcp", headers=asking | {"Origin": "https://evil.example"})
        assert other.status_code == 403 and "Access-Control-Allow-Origin" not in other.headers


_INSIDE = """
import fcntl, http.client, json, socket, struct, subprocess, sys

with socket.socket() as control:
    fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 1))  # up
    fcntl.ioctl(control, 0x8916, struct.pack("16sHH4s16x", b"lo:1", socket.AF_INET, 0, socket.inet_aton("192.0.2.1")))
with subprocess.Popen(sys.argv[2:], stderr=subprocess.PIPE, text=True) as gateway:
    try:
        next(line for line in gateway.stderr if "Serving" in line)
        for headers in json.loads(sys.argv[1]):
            connection = http.client.HTTPConnection("192.0.2.1", 8000)
            connection.request("GET", "/metrics", headers=headers)
            print(connection.getresponse().status)
    finally:
        gateway.terminate()
"""


def test_the_checks_hold_on_every_address(tmp_path):
    """In a network namespace of its own, whose only interface is loopback."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-Urn", "true"], capture_output=True).returncode:
        pytest.skip("network namespaces are not available")
    config = write_config(tmp_path, {"http": {"tokens": tokens("bob")}})
    bob = {"Authorization": f"Bearer {token_of('bob')}"}
    cases = [bob, {}, bob | {"Host": "evil.example:8000"}, bob | {"Origin": "http://evil.example"}]
    gateway = [COMMAND, "serve", "--config", config, "--http", "0.0.0.0:8000", "--no-sandbox"]
    command = ["unshare", "-Urn", sys.executable, "-c", _INSIDE, json.dumps(cases), *gateway]
    assert subprocess.check_output(command, text=True).split() == ["200", "401", "421", "403"]


async def test_with_nothing_configured_a_token_is_made_and_kept(tmp_path):
    path = tmp_path / "state/http-token"
    async with serving(tmp_path) as service, service.http() as stranger:
        token = path.read_text().strip()
        assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
        assert str(path) in service.log and token not in service.log
        assert (await stranger.post("/mcp", json=INITIALIZE)).status_code == 401
        async with service.agent(token=token) as agent:
            handle = (await agent.run("x = 5")).meta["session"]
            assert (await agent.run(f"open({str(path)!r}).read()")).is_error
    path.chmod(0o644)
    async with serving(tmp_path) as service, service.agent(token=token) as agent:
        assert await agent.ok("x", session=handle) == "5" and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("http", "address", "is_off", "message"),
    [
        ({}, "0.0.0.0:1", True, "loopback only"),
        ({}, "[::]:1", True, "loopback only"),
        ({}, "192.0.2.1:1", True, "loopback only"),
        ({}, "70000", False, r"takes \[HOST:\]PORT"),
        ({}, "localhost", False, r"takes \[HOST:\]PORT"),
        ({"tokens": {"ann": "hush"}}, "0.0.0.0:1", False, "can be guessed"),
        ({"tokens": {"ann": ""}}, "1", False, "http.tokens.ann"),
        ({"tokens": {"ann": "$HUSH_NOT_IN_BRACES"}}, "1", False, r"a variable is \$\{NAME\}"),
        ({"tokens": {"ann": "${NO_SUCH_VARIABLE}"}}, "1", False, "NO_SUCH_VARIABLE is not set"),
        ({"tokens": {"ann": "hush" * 5, "bob": "hush" * 5}}, "1", False, "ann and bob have the same token"),
        ({"tokens": {"local": "hush" * 5}}, "1", False, "the gateway's own"),
        ({"tokens": {"jwt:ann": "hush" * 5}}, "1", False, "a name has"),
        ({"tokens": tokens("ann"), "callers": {"anne": {}}}, "1", False, "nobody can call by that name"),
        ({"jwt": JWT, "callers": {"ann": {}}}, "1", False, "jwt:SUBJECT"),
        ({"jwt": JWT | {"jwks_url": "http://id.example/keys"}}, "1", False, "must be an https URL"),
        ({"jwt": {"issuer": "a", "jwks_url": "https://id.example"}}, "1", False, "'http.jwt.audience' is required"),
        ({"allowed_origins": ["*"]}, "1", False, "is not an origin"),
        ({"allowed_hosts": ["https://gateway.example"]}, "1", False, "is not a host"),
        ({"callers": {"*": {"policy": {"denny": []}}}}, "1", False, "nearest valid key is 'deny'"),
    ],
)
def test_an_unsafe_or_mistaken_set_up_is_refused(tmp_path, http, address, is_off, message):
    """Nothing is bound here."""
    with pytest.raises(ConfigError, match=message) as raised:
        Auth(load_settings(write_config(tmp_path, {"http": http})), ListenAddress.of(address), is_off=is_off)
    assert "hush" not in str(raised.value).lower()


def test_a_port_that_is_taken_gets_one_message(tmp_path):
    config = write_config(tmp_path, {"http": {"tokens": tokens("bob")}})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [COMMAND, "serve", "--config", config, "--http", str(taken.getsockname()[1]), "--log-format", "json"]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "Address already in use" in json.loads(done.stderr)["message"]


async def test_stdio_loads_none_of_this_and_needs_no_token(tmp_path):
    settings = {"http": {"tokens": {"ann": "${NO_SUCH_VARIABLE}"}, "callers": {"*": {"limits": {"live_sessions": 1}}}}}
    async with served(tmp_path, settings, env={"PYTHONPROFILEIMPORTTIME": "1"}) as agent:
        assert await agent.ok("1") == "1"
        assert "kernel_gateway.server.app" in agent.log
        assert "kernel_gateway.server.http" not in agent.log and "prometheus" not in agent.log
