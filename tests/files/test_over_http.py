"""Links to delivered files, and uploads."""

import re
import time

import pytest

from tests.files.conftest import audited
from tests.support.agent import until
from tests.support.service import ERAS, serving, token_of, tokens

pytestmark = pytest.mark.anyio

PAGE = "<script>ann@example.com</script>"
DELIVER = f"open('é \"a\".html', 'w').write({PAGE!r}); link = deliver('é \"a\".html')"


@pytest.fixture(scope="module")
async def service(anyio_backend, tmp_path_factory):
    settings = {"http": {"tokens": tokens("alice", "bob")}, "limits": {"disk_mb": 16}, "files": {"session_mb": 16}}
    async with serving(tmp_path_factory.mktemp("service"), settings) as service:
        yield service


async def delivered(agent):
    return re.search(r"as a link: (\S+)", (await agent.run(DELIVER)).notices)[1]


@pytest.mark.parametrize("mode", ERAS)
async def test_a_link_is_an_attachment_for_its_caller_alone(service, mode):
    async with service.agent("alice", mode) as alice, service.http() as anyone, service.http("bob") as bob:
        link = await delivered(agent := await alice.started())
        assert link.startswith(f"{service.url}/files/") and agent.session not in link
        assert await agent.ok("print(link)") == f"{link}\n"
        refused = await anyone.get(link)
        assert refused.status_code == 401 and refused.headers["www-authenticate"].startswith("Basic")
        assert (await bob.get(link)).text.startswith("This link has expired, or is not yours.")
        await agent.manage("close")
        for sign_in in (
            {"auth": ("me", token_of("alice"))},
            {"headers": {"Authorization": f"Bearer {token_of('alice')}"}},
        ):
            response = await anyone.get(link, **sign_in)
            assert (response.status_code, response.text) == (200, PAGE)
        encoded = "filename*=utf-8''%C3%A9%20_a_.html"
        assert response.headers["content-disposition"] == f'attachment; filename="e _a_.html"; {encoded}'
        assert response.headers["content-type"] == "application/octet-stream"
        for wrong in (link[:-1] + "g", link[:-32] + "0" * 32, f"{service.url}/files/..%2f..%2fconfig.toml"):
            assert (await anyone.get(wrong, **sign_in)).status_code == 404
        await agent.command("sessions", "rm", agent.session)
        assert (await anyone.get(link, **sign_in)).status_code == 404
    assert not (service.folder / "outbox").exists()


async def test_a_downloaded_link_makes_way_for_the_next_delivery(service):
    code = "print(deliver(bytes(9 * 2**20), 'a.bin'))"
    async with service.agent("alice") as alice, service.http("alice") as http:
        link = (await (agent := await alice.started()).ok(code)).strip()
        assert "files.session_mb" in (await agent.run(code)).text
        await http.get(link)
        await agent.ok(code)
        assert (await http.head(link)).status_code == 404


async def test_a_link_can_be_open_to_anyone_and_expires(tmp_path):
    settings = {
        "http": {"tokens": tokens("alice"), "public_url": "https://gateway.example.com/mcp"},
        "files": {"links_open_to": "anyone", "link_hours": 4 / 3600},
    }
    async with serving(tmp_path, settings) as service, service.agent("alice") as agent, service.http() as anyone:
        path = (await delivered(agent)).removeprefix("https://gateway.example.com")
        expired = time.time() + 4
        assert path.startswith("/files/") and (await anyone.get(path)).text == PAGE
        await until(lambda: time.time() > expired)
        assert (await anyone.get(path)).status_code == 404


async def test_a_caller_uploads_into_its_own_session(service):
    async def endless():
        for _ in range(20):
            yield bytes(2**20)

    async with (
        service.agent("alice") as gateway,
        service.http("alice") as alice,
        service.http("bob") as bob,
        service.http() as anyone,
    ):
        agent = await gateway.started()
        into = {"Kernel-Gateway-Session": agent.session}
        response = await alice.put("/files/q4 é.csv", content=b"a,b\r\n", headers=into)
        assert (response.status_code, response.json()) == (201, {"name": "q4 é.csv"})
        refusals = [
            await anyone.put("/files/a", content=b"a", headers=into),
            await anyone.put("/files/a", content=b"a", headers=into, auth=("me", token_of("alice"))),
            await bob.put("/files/a", content=b"a", headers=into),
            await alice.put("/files/a", content=b"a"),
            await alice.put("/files/..%2fa", content=b"a", headers=into),
            await alice.put("/files/a", content=endless(), headers=into),
        ]
        assert [each.status_code for each in refusals] == [401, 401, 404, 400, 400, 413]
        assert await agent.ok("import os; os.listdir(), open('q4 é.csv', 'rb').read()") == r"(['q4 é.csv'], b'a,b\r\n')"
        assert await audited(agent) == [("put", "copied")]


async def test_a_remote_cell_cannot_ask_for_the_services_files(service):
    async with service.agent("alice") as agent:
        assert "upload" in (await agent.client.list_tools()).tools[0].description
        assert f"{service.url}/files/" in await agent.fails(f"request_file({__file__!r})")
