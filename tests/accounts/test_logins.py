"""Each caller's own OAuth login: begun from its client, or by the operator. The test plays the browser."""

import html
import re
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import anyio
import httpx2
import pytest
from mcp_types import ElicitResult

from tests.support.agent import COMMAND, write_config
from tests.support.service import ERAS, serving, token_of, tokens
from tests.support.web import Web, login

pytestmark = pytest.mark.anyio

CALLERS = ("legacy", "auto", "ann", "bob", "mallory", "victim", "declining", "expiring", "eager", "helped", "by-hand")


@pytest.fixture(scope="module")
def web():
    with Web() as web:
        yield web


@pytest.fixture(scope="module")
async def service(anyio_backend, tmp_path_factory, web):
    servers = {
        "wiki": web.server("/private", per_caller=True),
        "own": web.server("/private", per_caller=True, oauth={"client_id": "mine"}),
        "shared": web.server("/json"),
    }
    settings = {"servers": servers, "http": {"tokens": tokens(*CALLERS)}}
    async with serving(tmp_path_factory.mktemp("logins"), settings) as it:
        assert (await login(it.folder / "config.toml", "wiki"))[0] == 0  # the server's own, which nobody may borrow
        yield it


class Browser:
    def __init__(self, http, caller):
        self.http, self.password = http, ("any", token_of(caller))

    async def open(self, url):
        return await self.http.get(url, auth=self.password)

    async def begin(self, page):
        """Returns the address of the authorization server's page."""
        return html.unescape(re.search(r'href="(.*?)"', (await self.open(page)).text)[1])

    async def authorize(self, url):
        """Returns the address of the callback."""
        return (await self.http.get(url)).headers["location"]

    async def sign_in(self, page):
        return await self.open(await self.authorize(await self.begin(page)))


@asynccontextmanager
async def browser(caller):
    async with httpx2.AsyncClient(trust_env=False, verify=False) as http:
        yield Browser(http, caller)


@asynccontextmanager
async def person(service, caller, mode="auto", action="accept"):
    """An agent whose person answers each link, and then signs in at it. The second value lists the links."""
    links = []

    async def sign_in(url):
        async with browser(caller) as it:
            await it.sign_in(url)

    async def on_link(_, params):
        assert params.message.startswith("The gateway asks:")  # no server may have the gateway token
        links.append(params.url)
        if action == "accept":
            tasks.start_soon(sign_in, params.url)
        return ElicitResult(action=action)

    async with anyio.create_task_group() as tasks, service.agent(caller, mode, elicitation_callback=on_link) as agent:
        yield agent, links


async def token_used_by(agent, web, server="wiki"):
    assert await agent.ok(f"tools.{server}.act()") == "'called'"
    return [each for each in web.requests if "tools/call" in each.body][-1].headers["authorization"].split()[1]


@pytest.mark.parametrize("mode", ERAS)
async def test_a_call_asks_its_person_to_sign_in_once_and_then_goes_on(service, mode):
    async with person(service, mode, mode) as (agent, links):
        assert "wiki (not signed in)" in (await agent.call("search_tools", query="act")).text
        assert "run print(tools.wiki)" in (await agent.call("search_tools")).text
        assert await agent.ok("tools.wiki.act.map([{}] * 3)") == str(["called"] * 3)
        assert "tools.wiki.act" in (await agent.call("search_tools", query="act")).text
    assert links == [f"{service.url}/login/wiki"]


async def test_a_client_that_cannot_show_a_link_is_given_it_and_each_caller_has_its_own_token(service, web):
    used = []
    for caller in ("ann", "bob"):
        async with service.agent(caller) as agent, browser(caller) as it:
            page = re.search(r"open (\S+) and sign in", await agent.fails("print(tools.wiki)"))[1]
            assert "Signed in to wiki" in (await it.sign_in(page)).text
            used.append(await token_used_by(agent, web))
            assert "[SECRET" in await agent.ok(f"print({used[-1]!r})")
    assert used[0] != used[1] and used[0] not in service.log
    files = list((service.folder / "state/accounts").glob("*/oauth/*"))
    assert [sum(token.encode() in file.read_bytes() for file in files) for token in used] == [1, 1]
    assert {(file.stat().st_mode & 0o777, file.parent.parent.stat().st_mode & 0o777) for file in files} == {
        (0o600, 0o700)
    }


async def test_only_the_caller_and_the_browser_that_began_a_login_can_finish_it_and_only_once(service):
    page = f"{service.url}/login/wiki"
    async with browser("mallory") as first, browser("victim") as other, browser("mallory") as elsewhere:
        unsigned = await first.http.get(page)
        assert unsigned.status_code == 401 and unsigned.headers["www-authenticate"].startswith("Basic")
        assert "caller “victim”" in (await other.open(page)).text
        callback = await other.authorize(await first.begin(page))
        other.http.cookies.update(first.http.cookies)
        assert (await first.http.get(callback)).status_code == 401
        assert [(await each.open(callback)).status_code for each in (other, elsewhere)] == [400, 400]
        for caller in ("mallory", "victim"):
            async with service.agent(caller) as agent:
                assert "not signed in" in await agent.fails("tools.wiki.act()")
        elsewhere.http.cookies.update(first.http.cookies)
        assert [(await each.open(callback)).status_code for each in (first, elsewhere)] == [200, 400]
        assert (await first.open(f"{service.url}/login/shared")).status_code == 404


async def test_a_person_can_decline_in_the_client_or_at_the_authorization_server(service, web, monkeypatch):
    async with person(service, "declining", action="decline") as (agent, links):
        assert "declined to sign in" in await agent.fails("tools.wiki.act.map([{}] * 3)")
        assert len(links) == 1
    monkeypatch.setattr(web, "declines", True)
    async with person(service, "declining") as (agent, links):
        assert "that failed: OAuth failed" in await agent.fails("tools.wiki.act()")
    assert "Caller 'declining' could not sign in to 'wiki': OAuth failed" in service.log


async def test_doctor_fails_a_server_that_nobody_could_sign_in_to(tmp_path, web):
    server = web.server("/private", per_caller=True)
    servers = {"wiki": server, "barred": server | {"allowPrivateUrls": False}}
    write_config(tmp_path, {"servers": servers, "http": {"tokens": tokens("ann")}})
    done = await anyio.run_process([COMMAND, "doctor", "--config", str(tmp_path / "config.toml")], check=False)
    assert re.search(r"FAIL  Server 'barred' for 'ann' .*allowPrivateUrls", printed := done.stdout.decode())
    assert "note  Server 'wiki' for 'ann': not signed in" in printed and "Problems: 1\n" in printed


async def test_a_token_is_refreshed_and_its_person_is_asked_again_when_it_cannot_be(service, web):
    async with person(service, "expiring") as (agent, links):
        web.tokens.remove(await token_used_by(agent, web))
        web.tokens.remove(await token_used_by(agent, web))
        assert len(links) == 1
        web.refresh_tokens.clear()
        await token_used_by(agent, web)
        assert len(links) == 2


async def test_a_client_registered_by_hand_has_a_callback_that_is_known_beforehand(service, web):
    async with service.agent("by-hand") as agent, browser("by-hand") as it:
        callback = await it.authorize(await it.begin(f"{service.url}/login/own"))
        assert urlsplit(callback).path == "/login/own/callback" and (await it.open(callback)).status_code == 200
        assert await token_used_by(agent, web, "own") in web.tokens


async def test_unfinished_logins_are_limited(service):
    async with browser("eager") as it:
        statuses = [(await it.open(f"{service.url}/login/wiki")).status_code for _ in range(11)]
    assert statuses == [200] * 10 + [429]


async def test_the_operator_signs_a_caller_in_and_out(service, web):
    config = service.folder / "config.toml"
    async with service.agent("helped") as agent:
        assert (await login(config, "wiki", "--caller", "helped"))[0] == 0
        assert await token_used_by(agent, web) in web.tokens
        assert (await login(config, "wiki", "--caller", "helped", "--forget"))[0] == 0
        assert "not signed in" in await agent.fails("tools.wiki.act()")
    assert "no caller 'hepled'" in (await login(config, "wiki", "--caller", "hepled"))[1]
    assert "per_caller = true" in (await login(config, "shared", "--caller", "helped"))[1]


async def test_links_and_callbacks_start_at_the_public_url(tmp_path, web):
    http = {"tokens": tokens("ann"), "public_url": "https://gateway.example/team"}
    settings = {"servers": {"wiki": web.server("/private", per_caller=True)}, "http": http}
    async with serving(tmp_path, settings) as service, service.agent("ann") as agent, browser("ann") as it:
        assert "open https://gateway.example/team/login/wiki " in await agent.fails("tools.wiki.act()")
        page = await it.open(f"{service.url}/login/wiki")
        cookie, *attributes = page.headers["set-cookie"].split("; ")
        assert {"HttpOnly", "Secure", "Path=/team/login/wiki", "SameSite=lax"} <= set(attributes)
        callback = await it.authorize(html.unescape(re.search(r'href="(.*?)"', page.text)[1]))
        assert callback.startswith("https://gateway.example/team/login/wiki/")
        it.http.headers["Cookie"] = cookie
        assert (await it.open(callback.replace(http["public_url"], service.url))).status_code == 200  # as a proxy would
        assert await agent.ok("tools.wiki.act()") == "'called'"
