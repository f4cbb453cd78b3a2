"""`login`, against an OAuth server on loopback. The test plays the browser."""

import re
import socket
import stat

import anyio
import httpx2
import pytest

from kernel_gateway.privacy.credentials import Credentials
from tests.support.agent import COMMAND, served, until, write_config
from tests.support.direct import act, running
from tests.support.sloppy import SLOPPY
from tests.support.web import Web

pytestmark = pytest.mark.anyio


@pytest.fixture
def web():
    with Web() as web:
        yield web


async def login(config, name="it"):
    printed = ""
    async with await anyio.open_process([COMMAND, "login", name, "--no-browser", "--config", config]) as process:
        async for chunk in process.stderr:
            printed += chunk.decode()
            if address := re.search(r"\n(http://127\.0\.0\.1:\S+)\n$", printed):
                async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
                    await browser.get(address[1])
        await process.wait()
    assert "Traceback" not in printed
    return process.returncode, printed


async def test_a_running_gateway_picks_up_a_login_and_refreshes_it(web, tmp_path):
    servers = {"it": web.server("/private"), "other": web.server("/json")}
    async with served(tmp_path, {"servers": servers}) as agent:
        assert "run `kernel-gateway login it`" in await agent.fails("tools.it.act()")
        assert (await login(tmp_path / "config.toml"))[0] == 0
        await until(lambda: "Server 'it' is connected again" in agent.log)
        assert await agent.ok("tools.it.act(), tools.other.act()") == "('called', 'called')"

        first = web.tokens.pop()
        assert await agent.ok("tools.it.act.map([{}] * 4)") == str(["called"] * 4)
        second = web.tokens.pop()
        web.refresh_tokens.clear()
        assert "run `kernel-gateway login it`" in await agent.fails("tools.it.act()")

    assert len(web.calls) == 6
    assert first not in agent.log and second not in agent.log
    assert {r.path for r in web.requests if first in r.headers.get("authorization", "")} == {"/private"}
    folder = tmp_path / "state/oauth"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder.parent, folder, *folder.iterdir())] == [
        0o700,
        0o700,
        0o600,
    ]


async def test_tokens_are_masked_and_belong_to_one_url(web, tmp_path):
    class Noted(Credentials):
        def add(self, value):
            noted.add(value)

    noted = set()
    await login(write_config(tmp_path, {"servers": {"it": web.server("/private")}}))
    async with running(web.server("/private"), tmp_path / "state", Noted()) as upstream:
        assert await act(upstream) == "called"
    assert noted == web.tokens | web.refresh_tokens
    async with running(web.server("/private?another"), tmp_path / "state") as upstream:
        assert "sign in" in upstream.health.reason


async def test_a_client_registered_by_hand(web, tmp_path):
    web.metadata = {"registration_endpoint": None}
    status, printed = await login(write_config(tmp_path, {"servers": {"it": web.server("/private")}}))
    assert status == 2 and "oauth.client_id" in printed

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = web.server("/private", oauth={"client_id": "mine", "callback_port": port, "scopes": ["read"]})
    assert (await login(write_config(tmp_path, {"servers": {"it": server}})))[0] == 0
    (asked,) = web.codes.values()
    assert (asked["client_id"], asked["scope"]) == ("mine", "read")
    assert asked["redirect_uri"] == f"http://localhost:{port}/callback"
    web.tokens.clear()
    async with running(server, tmp_path / "state") as upstream:
        assert await act(upstream) == "called"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("it", "access_denied"),
        ("ti", "no server 'ti'"),
        ("local", "a local program"),
        ("guarded", "allowPrivateUrls"),
    ],
)
async def test_a_login_that_fails_says_why(web, tmp_path, name, message):
    web.declines = True
    servers = {"it": web.server("/private"), "local": SLOPPY, "guarded": {"url": web.url("/private")}}
    status, printed = await login(write_config(tmp_path, {"servers": servers}), name)
    assert status == 2 and message in printed
    assert bool(web.requests) == (name == "it")
