"""`sandbox.network` for a node that ssh reaches. The node has no network, so only the gateway can have connected."""

import socket
import threading

import pytest

from tests.support import nodes
from tests.support.agent import served, until
from tests.support.site import running_site

pytestmark = pytest.mark.anyio

_OPEN_TUNNEL = """
import http.client, os, socket
from urllib.parse import urlsplit
proxy = http.client.HTTPConnection(urlsplit(os.environ["HTTP_PROXY"]).netloc)
proxy.set_tunnel("127.0.0.1", port)
proxy.connect()
tunnel = proxy.sock
"""


@pytest.fixture(scope="module")
def site():
    with running_site() as site:
        yield site


@pytest.fixture(scope="module")
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        yield listener


@pytest.fixture(scope="module")
async def gateway(anyio_backend, site, listener, tmp_path_factory):
    with nodes.setting("ssh") as sandbox, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        sandbox["node"][-1] = f"unshare --net {sandbox['node'][-1]}"
        sandbox["network"] = [site.address, *(f"127.0.0.1:{each.getsockname()[1]}" for each in (listener, closed))]
        async with served(tmp_path_factory.mktemp("gateway"), {"sandbox": sandbox}) as agent:
            site.closed_url = f"http://{sandbox['network'][-1]}"
            yield agent


async def test_connections_at_once_keep_their_own_bytes(agent, site):
    code = """
        import os
        from concurrent.futures import ThreadPoolExecutor
        from urllib.request import urlopen
        bodies = [os.urandom(40_000 * n) for n in range(1, 17)]
        list(ThreadPoolExecutor(16).map(lambda body: urlopen(url, body).read(), bodies)) == bodies"""
    assert await agent.ok(code, context={"url": site.url}) == "True"
    audit = await agent.command("audit", "--session", agent.session)
    assert audit.stdout.count(f'"port":{site.server_port}') == 16


async def test_a_refusal_and_a_failure_say_why(agent, site):
    await agent.ok("from urllib.request import urlopen")
    with running_site() as unlisted:
        for url, why in ((unlisted.url, "is not in sandbox.network"), (site.closed_url, "Connection refused")):
            answer = await agent.run("urlopen(url)", context={"url": url})
            assert answer.is_error and why in answer.text, answer
    assert not unlisted.requests


async def test_a_half_close_crosses_and_the_gateways_socket_ends_with_the_kernel(agent, listener):
    context = {"port": listener.getsockname()[1]}
    await agent.ok(_OPEN_TUNNEL + "tunnel.sendall(b'ask'); tunnel.shutdown(socket.SHUT_WR)", context=context)
    with listener.accept()[0] as server, server.makefile("rb") as received:
        assert received.read() == b"ask"
        server.sendall(b"answer")
    assert await agent.ok("tunnel.makefile('rb').read()") == "b'answer'"
    await agent.ok(_OPEN_TUNNEL, context=context)
    with listener.accept()[0] as server:
        (reading := threading.Thread(target=server.recv, args=(1,), daemon=True)).start()
        await agent.manage("reset")
        await until(lambda: not reading.is_alive())
