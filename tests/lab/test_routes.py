"""The server extension with no browser, and with no gateway but those that it starts."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kernel_gateway.jupyter.extension.routes import ROUTES
from tests.lab.server import AUTHORIZER, ROOT, TOKEN, running_lab
from tests.support.agent import COMMAND, served, until
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

EVERY = [
    (method.upper(), re.sub(r"\(.*?\)", "s_0", path))
    for path, route in ROUTES.items()
    for method in ("get", "post")
    if getattr(route, method)
]


@pytest.fixture(scope="module")
async def stored(anyio_backend, tmp_path_factory):
    """An agent whose gateway has ended."""
    async with served(tmp_path_factory.mktemp("gateway"), {"servers": {"fx": FIXTURE}}) as agent:
        handle = (await agent.run("email = 'ann@example.com'; open('a\\r\\n.html', 'w').write('<script>')")).meta[
            "session"
        ]
        for n in range(2, 13):
            await agent.run(f"tools.fx.{'echo' if n % 4 else 'fail'}(text='call {n}')")
    return agent.folder, handle


@pytest.fixture(scope="module")
async def lab(stored, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    (folder / "config").mkdir()
    (folder / "config/jupyter_server_config.py").write_text(AUTHORIZER)
    async with running_lab(folder, stored[0] / "config.toml", "--allow-private-urls") as lab:
        yield lab
    assert "Traceback" not in lab.log


@pytest.fixture
async def client(lab):
    async with lab.client() as client:
        yield client


async def refused(client, **options):
    return {each for each in EVERY if (await client.request(*each, **options)).status_code == 403}


@pytest.mark.parametrize("token", [None, "wrong"])
async def test_every_route_needs_jupyters_login(lab, token):
    async with lab.client(token) as client:
        assert await refused(client, headers={"Referer": lab.url}) == set(EVERY)


async def test_every_route_needs_the_xsrf_token_with_a_cookie(lab):
    async with lab.client(None) as client:
        await client.get(f"{lab.url}lab?token={TOKEN}")
        assert await refused(client) == set(EVERY)
        answer = await client.get("sessions", headers={"X-XSRFToken": client.cookies["_xsrf"]})
        assert answer.status_code == 200


async def test_every_route_asks_the_authorizer(client):
    assert await refused(client, headers={"X-May": "nothing"}) == set(EVERY)
    unmasked = {("GET", "approvals"), ("GET", "sessions/s_0/download"), ("GET", "sessions/s_0/delivery")}
    assert await refused(client, headers={"X-May": "read"}) == {each for each in EVERY if each[0] == "POST"} | unmasked


@pytest.mark.parametrize(
    ("method", "path", "status", "message"),
    [
        ("GET", "sessions/s_0/cells", 409, "no such session"),
        ("GET", "sessions/s_0/download?id=0", 409, "no such session"),
        ("GET", "sessions/s_0/cells?after=x", 400, "after"),
        ("GET", "sessions/s_0/calls?limit=1001", 400, "1000"),
        ("GET", "sessions/s_0/close", 405, "Not Allowed"),
        ("POST", "sessions/s_0/values", 409, "list of tokens"),
        ("POST", "sessions/s_0/upload?name=a", 409, "no such session"),
        ("GET", "sessions/s_0/delivery?id=0", 409, "no such session"),
        ("POST", "approvals/0/approve", 409, "not waiting"),
    ],
)
async def test_a_mistake_is_explained(client, method, path, status, message):
    answer = await client.request(method, path)
    assert (answer.status_code, message in answer.json()["message"]) == (status, True), answer.text


@pytest.mark.parametrize(
    ("asked", "after", "numbers", "total"),
    [
        ("cells?limit=3", 9, [10, 11, 12], 12),
        ("cells?limit=3&known=11", 9, [12], 12),
        ("cells?limit=3&known=12", 9, [], 12),
        ("cells?limit=3&known=2", 9, [10, 11, 12], 12),
        ("cells?limit=3&after=0", 0, [1, 2, 3], 12),
        ("cells?limit=3&after=4&known=6", 4, [7], 12),
        ("cells?limit=3&after=99", 12, [], 12),
        ("calls?limit=2", 9, [10, 11], 11),
        ("calls?limit=2&failed=1", 1, [7, 11], 3),
        ("calls?limit=2&failed=1&after=0", 0, [3, 7], 3),
        ("calls?query=ECHO+1", 0, [9, 10], 2),
    ],
)
async def test_pages(client, stored, asked, after, numbers, total):
    page = (await client.get(f"sessions/{stored[1]}/{asked}")).json()
    assert (page["after"], [item["number"] for item in page["items"]], page["total"]) == (after, numbers, total)


@pytest.mark.parametrize(
    ("query", "line"),
    [
        ("TEXT='call", "…ols.fx.fail(text='call 12')"),
        ("fx.fail email", "fx.fail"),
        ("call nowhere", None),
        ("ann@exa", None),  # its code has that, and a reader must not be able to find out
    ],
)
async def test_search_reads_the_masked_code_and_the_tools(client, stored, query, line):
    found = (await client.get("search", params={"query": query})).json()
    assert found.get(stored[1]) == line


async def test_the_command_for_a_client_has_labs_options(client, stored):
    command = (await client.get("sessions")).json()["serve"]
    assert command == f"{COMMAND} serve --config {stored[0]}/config.toml --allow-private-urls"


async def test_looking_starts_nothing_and_waking_does(client, stored):
    session = f"sessions/{stored[1]}"
    assert "email = '[EMAIL]'" in (await client.get(f"{session}/cells")).text
    assert (await client.get(f"{session}/variables")).json()["state"] == "hibernated"
    assert (await client.get("tools?gateway=0")).status_code == 409
    for query in ({}, {"session": stored[1]}):
        assert (await client.get("servers", params=query)).json()["gateways"] == []
    assert (await client.get("search?query=email")).json() == {stored[1]: ""}
    assert (await client.post(f"{session}/values", json=["[EMAIL_1]"])).json() == {"[EMAIL_1]": "[EMAIL_1]"}
    assert (await client.get("servers")).json()["gateways"] == []

    variables = (await client.post(f"{session}/variables")).json()["items"]
    assert [(each["name"], each["preview"]) for each in variables] == [("email", "'[EMAIL_1]'")]
    assert [server["name"] for server in (await client.get("servers")).json()["servers"]] == ["fx"]

    (file,) = (await client.post(f"{session}/files")).json()["items"]
    answer = await client.get(f"{session}/download", params={"id": file["id"]})
    assert answer.text == "<script>"
    assert answer.headers["Content-Type"] == "application/octet-stream"
    assert answer.headers["Content-Disposition"] == "attachment; filename*=utf-8''a%0D%0A.html"


async def test_an_upload_that_breaks_off_leaves_nothing_behind(client, lab, stored):
    def spools():
        held = (os.path.realpath(path) for path in Path(f"/proc/{lab.process.pid}/fd").iterdir())
        return [path for path in held if path.startswith(f"{stored[0]}/state/") and path.endswith("(deleted)")]

    async def half():
        yield b"x" * 100_000
        await until(spools)
        raise EOFError

    with pytest.raises(EOFError):
        await client.post(f"sessions/{stored[1]}/upload?name=half", content=half())
    await until(lambda: not spools())
    assert "half" not in (await client.post(f"sessions/{stored[1]}/files")).text


def test_a_wrong_config_file_stops_the_command(tmp_path):
    (config := tmp_path / "config.toml").write_text("[polcy]")
    done = subprocess.run([COMMAND, "lab", "--config", config], capture_output=True, text=True, timeout=60)
    assert (done.returncode, "polcy" in done.stderr) == (2, True)


def test_without_jupyterlab_the_command_says_how_to_install_it():
    code = "import sys; sys.modules['jupyterlab'] = None; from kernel_gateway.cli import main; sys.exit(main(['lab']))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT, timeout=60)
    assert (done.returncode, "[lab]" in done.stderr) == (2, True)
