"""Listed hosts, with the clients that cells use. Every server is the test's own, on loopback."""

import json
import ssl
import subprocess
from types import SimpleNamespace

import pytest
import trustme

from tests.support import machine
from tests.support.agent import COMMAND
from tests.support.site import running_site

pytestmark = pytest.mark.anyio
SETTINGS = 4

_CLIENTS = {
    "urllib": "import urllib.request; print(urllib.request.urlopen(url).read().decode(), end='')",
    "requests": "import requests; print(requests.get(url).text, end='')",
    "httpx": "import httpx; print(httpx.get(url).text, end='')",
    "async": "import httpx\nasync with httpx.AsyncClient() as client: print((await client.get(url)).text, end='')",
    "pandas": "import pandas; print(pandas.read_csv(url).to_csv(index=False), end='')",
    "child": "!python -c 'import requests, sys; sys.stdout.write(requests.get(sys.argv[1]).text)' {url}",
    "fetch": "console.log((await (await fetch(url)).text()).trim())",
}


@pytest.fixture(scope="module")
def sites():
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with running_site() as plain, running_site(tls) as secure, running_site() as unlisted:
        yield SimpleNamespace(plain=plain, secure=secure, unlisted=unlisted, authority=authority)


@pytest.fixture(scope="module")
async def gateway(anyio_backend, setting, sites, tmp_path_factory):
    folder = setting.folder(tmp_path_factory)
    sites.authority.cert_pem.write_to_path(bundle := folder / "authority.pem")
    machine.hand_over(bundle, setting.user)
    network = [sites.plain.address, sites.secure.address]
    async with setting.serve(folder, {"SSL_CERT_FILE": str(bundle)}, network=network) as agent:
        yield agent


async def test_clients_work_unchanged(agent, sites):
    for client, code in _CLIENTS.items():
        for site in (sites.plain, sites.secure):
            language = "typescript" if client == "fetch" else "python"
            text = await agent.ok(code, context={"url": f"{site.url}/rows.csv"}, language=language)
            assert text == "a,b\n1,2\n", (client, site.url)


async def test_a_node_client_can_address_the_proxy_itself(agent, sites):
    """As axios does, whose tunnelling agent also reads the stack to learn whether a request is secure."""
    code = """
        import http from "node:http"; import https from "node:https";
        const { hostname, port } = new URL(process.env.HTTP_PROXY);
        const reply = await new Promise((done) => http.get({ hostname, port, path: url }, done));
        let stack;
        try { https.request({ agent: { addRequest() {}, get protocol() { throw stack = Error().stack } } }) } catch {}
        console.log(reply.statusCode, stack.includes("node:https:"));
    """
    assert await agent.ok(code, context={"url": sites.plain.url}, language="typescript") == "200 true\n"


async def test_large_bodies_and_many_connections(agent, sites):
    code = """
        const body = new Uint8Array(5_000_000).map((_, index) => index % 251);
        for (const url of urls) {
          const back = await (await fetch(url, { method: "POST", body: new Blob([body]).stream() })).bytes();
          const all = await Promise.all(Array.from({ length: 40 }, (_, n) => fetch(`${url}/${n}`).then(r => r.json())));
          console.log(Buffer.compare(body, back), all.every(({ path }, n) => path === `/${n}`));
        }
    """
    context = {"urls": [sites.plain.url, sites.secure.url]}
    assert await agent.ok(code, context=context, language="typescript") == "0 true\n0 true\n"


async def test_a_refusal_names_the_host_and_is_logged(agent, sites):
    await agent.ok("import requests")
    for url in (sites.unlisted.url, f"https://{sites.unlisted.address}", f"{sites.plain.url}/to/{sites.unlisted.url}"):
        answer = await agent.run("requests.get(url).raise_for_status()", context={"url": url})
        refusal = f"{sites.unlisted.address} is not in sandbox.network"
        assert answer.is_error and refusal in answer.text and refusal in answer.notices
    assert not sites.unlisted.requests
    command = [COMMAND, "audit", "--json", "--session", agent.session, "--config", agent.folder / "config.toml"]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [json.loads(line)["outcome"] for line in lines] == ["refused", "refused", "connected", "refused"]


async def test_a_client_that_ignores_the_proxy_is_told_of_it(agent):
    code = "import socket; socket.getaddrinfo('a.invalid', 80, flags=socket.AI_NUMERICHOST)"  # asks no server
    assert "'a.invalid': the sandbox reaches hosts only through $HTTPS_PROXY" in await agent.fails(code)


async def test_there_is_no_way_round_the_proxy(blocked, sites):
    await blocked(
        [
            "socket.create_connection(listed)",
            "socket.socket().sendto(b'x', socket.MSG_FASTOPEN, listed)",
            "socket.socket(socket.AF_INET, socket.SOCK_DGRAM)",
            "socket.socket().bind(('127.0.0.1', 0))",
            "socket.socket().listen()",
            "assert socket.socket().getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) == socket.AF_INET",
        ],
        listed=sites.plain.server_address,
    )
