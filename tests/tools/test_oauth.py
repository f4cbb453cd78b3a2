"""`login` and client credentials, against an OAuth server on loopback. The test plays the browser."""

import socket
import stat
import time
from urllib.parse import parse_qsl

import pytest

from kernel_gateway.privacy.credentials import Credentials
from tests.support.agent import served, until, write_config
from tests.support.direct import act, running
from tests.support.sloppy import SLOPPY
from tests.support.web import Web, login

pytestmark = pytest.mark.anyio


@pytest.fixture
def web():
    with Web() as web:
        yield web


def robot(web, **oauth):
    client = {"client_id": "robot", "client_secret": web.secret, "issuer": web.url("")}
    return web.server("/private", oauth={"grant": "client_credentials", **client, **oauth})


def token_requests(web):
    return [dict(parse_qsl(request.body)) for request in web.requests if request.path == "/token"]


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
        def add(self, value, *_, **__):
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
        ("robot", "needs no login"),
        ("anywhere", "the issuer that alone may receive it"),
    ],
)
async def test_a_login_that_fails_says_why(web, tmp_path, name, message):
    web.declines = True
    servers = {"it": web.server("/private"), "local": SLOPPY, "guarded": {"url": web.url("/private")}}
    servers["robot"] = robot(web)
    servers["anywhere"] = robot(web, grant="authorization_code", issuer="${NOT_SET:-}")
    status, printed = await login(write_config(tmp_path, {"servers": servers}), name)
    assert status == 2 and message in printed
    assert bool(web.requests) == (name == "it")


@pytest.mark.parametrize("is_supported", [True, False])
async def test_a_metadata_document_is_the_client_id_where_it_can_be(web, tmp_path, is_supported):
    document = "https://127.0.0.1/client.json"  # only an authorization server would fetch it
    web.metadata = {
        "client_id_metadata_document_supported": is_supported,
        "authorization_response_iss_parameter_supported": True,
    }
    server = web.server("/private", oauth={"client_metadata_url": document})
    assert (await login(write_config(tmp_path, {"servers": {"it": server}})))[0] == 0
    (asked,) = web.codes.values()
    assert asked["redirect_uri"].endswith("/cimd/callback") == is_supported
    web.tokens.clear()
    async with running(server, tmp_path / "state") as upstream:
        assert await act(upstream) == "called"
    assert [form["client_id"] for form in token_requests(web)] == [document if is_supported else "registered"] * 2


async def test_client_credentials_need_no_login_and_are_masked_and_not_stored(web, tmp_path):
    async with served(tmp_path, {"servers": {"it": robot(web, scopes=["read"])}}) as agent:
        assert await agent.ok("tools.it.act()") == "'called'"
        first = web.tokens.pop()
        assert await agent.ok("tools.it.act.map([{}] * 4)") == str(["called"] * 4)
        hidden = (first, *web.tokens, web.secret)
        shown = await agent.ok(f"print(*[text[::-1] for text in {[text[::-1] for text in hidden]}])")
    assert not [text for text in hidden if text in shown + agent.log]
    asked = {"grant_type": "client_credentials", "scope": "read", "resource": web.url("/private")}
    assert token_requests(web) == [asked, asked] and len(web.calls) == 5
    assert not (tmp_path / "state/oauth").exists()


async def test_a_token_from_client_credentials_is_renewed_when_it_expires(web, tmp_path, monkeypatch):
    web.lifetime = 3600
    async with running(robot(web), tmp_path) as upstream:
        await act(upstream)
        (first,) = web.tokens
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + web.lifetime)
        assert await act(upstream) == "called"
    (second,) = web.tokens - {first}
    used = [request.headers["authorization"] for request in web.requests if "tools/call" in request.body]
    assert used == [f"Bearer {first}", f"Bearer {second}"]


async def test_the_secret_goes_to_the_named_issuer_and_not_to_the_one_that_the_server_names(web, tmp_path):
    with Web() as issuer:
        issuer.tokens = web.tokens
        async with running(robot(web, issuer=issuer.url("")), tmp_path) as upstream:
            assert await act(upstream) == "called"
    assert token_requests(issuer) and not token_requests(web)
    assert not [r for r in web.requests if "Basic" in r.headers.get("authorization", "") or web.secret in r.body]


async def test_the_issuer_is_guarded_like_the_server(web, tmp_path):
    async with running({**robot(web), "allowPrivateUrls": False}, tmp_path) as upstream:
        assert "allowPrivateUrls" in upstream.health.reason
    assert not web.requests


async def test_client_credentials_that_fail_say_which_setting_to_change(web, tmp_path):
    async def reason(**oauth):
        async with running(robot(web, **oauth), tmp_path) as upstream:
            return upstream.health.reason

    assert "check its oauth.client_id and oauth.client_secret" in await reason(client_secret="wrong-secret")
    web.resource = ""
    assert "name it in oauth.resource" in await reason()
    assert not await reason(resource=web.url(""))
    web.scope = "write"
    assert "add them to its oauth.scopes" in await reason(resource=web.url(""))


@pytest.mark.parametrize(
    ("oauth", "message"),
    [
        ({"grant": "client_credentials", "client_id": "robot"}, "needs client_id, client_secret and issuer"),
        ({"client_id": "mine", "client_metadata_url": "https://127.0.0.1/c.json"}, "either client_id or"),
        ({"client_metadata_url": "http://127.0.0.1/c.json"}, "client_metadata_url must be HTTPS"),
    ],
)
async def test_settings_that_cannot_work_are_refused(web, tmp_path, oauth, message):
    status, printed = await login(write_config(tmp_path, {"servers": {"it": web.server("/private", oauth=oauth)}}))
    assert status == 2 and message in printed and not web.requests
