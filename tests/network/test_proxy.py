"""The proxy and its list, without a kernel. Names go to a fake resolver, and connections only to loopback."""

import json
import socket
from contextlib import asynccontextmanager

import anyio
import pytest
from anyio.abc import UNIXSocketStream
from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.config.destinations import Destination
from kernel_gateway.network import proxy, tunnel
from kernel_gateway.network.allowlist import Allowlist, NotListedError
from tests.support.site import running_site

pytestmark = pytest.mark.anyio


def resolving(*addresses):
    async def resolver(host, _port):
        resolver.asked.append(host)
        return addresses

    resolver.asked = []
    return resolver


@pytest.mark.parametrize(
    ("rule", "allowed", "refused"),
    [
        ("a.test", ["a.test:1", "A.Test.:443"], ["b.a.test:1", "aa.test:1", "a.test.evil.test:1"]),
        ("*.a.test", ["b.a.test:1", "c.b.a.test:1"], ["a.test:1", "ba.test:1"]),
        ("a.test:443", ["a.test:443"], ["a.test:80"]),
        ("*:443", ["b.test:443"], ["b.test:80"]),
        ("Bücher.test", ["xn--bcher-kva.test:1"], ["bucher.test:1"]),
    ],
)
async def test_a_name_that_is_not_listed_is_not_even_looked_up(rule, allowed, refused):
    allowlist = Allowlist([rule], resolver := resolving("8.8.8.8"))
    for text in refused:
        with pytest.raises(NotListedError, match=text):
            await allowlist.addresses(*Destination.parse(text))
    assert not resolver.asked
    for text in allowed:
        assert await allowlist.addresses(*Destination.parse(text))


@pytest.mark.parametrize("address", ["127.0.0.1", "10.0.0.1", "169.254.169.254", "::1", "fd00::1"])
async def test_a_private_address_must_be_listed_as_that_address(address):
    resolver = resolving("8.8.8.8", address)
    for host in ("a.test", address):
        for rules in (["*"], ["*", "a.test", str(Destination(address, 81))]):
            with pytest.raises(NotListedError, match="does not list that address"):
                await Allowlist(rules, resolver).addresses(host, 80)
        assert await Allowlist(["a.test", address], resolver).addresses(host, 80)


@pytest.mark.parametrize(
    "text", ["", "*.", "a*", "*.1.2", "a.test/", "a b", "a:0", "a:65536", "u@a", "10.0.0.0/8", "[a]"]
)
def test_bad_rules(text):
    with pytest.raises(ValueError):
        Destination.parse_rule(text)


@given(st.lists(st.sampled_from([*"aZ1.:[]*-%é \n/@\0", "::", "80", "。"])).map("".join))
def test_whatever_parses_is_plain_and_has_one_spelling(text):
    try:
        found = Destination.parse(text)
    except ValueError:
        return
    assert set(found.host) <= set("abcdefghijklmnopqrstuvwxyz0123456789.:-_")
    assert Destination.parse(str(found)) == found


@pytest.fixture(scope="module")
def site():
    with running_site() as site:
        yield site


@asynccontextmanager
async def proxying(site):
    """Gives a function that connects as a warden would, with the reports as its attribute."""
    resolver = resolving("127.0.0.1")
    server = proxy.NetworkProxy(Allowlist(["*.a.test", "127.0.0.1"], resolver))

    async def connect(request):
        near, far = socket.socketpair()
        with far:
            socket.send_fds(warden, [b"c"], [far.fileno()])
        stream = await UNIXSocketStream.from_socket(near)
        await stream.send(request.replace("HOST", f"www.a.test:{site.server_port}").encode())
        return stream

    async def report(connection):
        connect.reports.append(connection)

    connect.reports, connect.asked = [], resolver.asked
    warden, theirs = socket.socketpair()
    with warden, anyio.fail_after(30):
        async with await UNIXSocketStream.from_socket(theirs) as stream, anyio.create_task_group() as tasks:
            tasks.start_soon(server.serve, stream, report)
            yield connect
            tasks.cancel_scope.cancel()


async def read(stream):
    async with stream:
        return b"".join([data async for data in stream]).decode()


async def test_one_request_goes_to_the_host_that_was_checked(site):
    request = "GET http://u:p@HOST?q=1 HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\nAccept: y\r\n\r\n"
    async with proxying(site) as connect:
        head, body = (await read(await connect(request * 2))).split("\r\n\r\n")
    host = f"www.a.test:{site.server_port}"
    assert json.loads(body) == {"path": "/?q=1", "host": host, "accept": "y", "connection": "close"}
    assert "Connection: close" in head and connect.asked == ["www.a.test"]
    assert [(each.host, each.outcome, each.detail) for each in connect.reports] == [
        ("www.a.test", "connected", "127.0.0.1")
    ]


async def test_a_tunnel_keeps_early_bytes_and_a_half_close(site):
    async with proxying(site) as connect:
        stream = await connect("CONNECT HOST HTTP/1.0\r\n\r\nGET /rows.csv HTTP/1.1\r\n\r\n")
        await stream.send_eof()
        assert (await read(stream)).endswith("a,b\n1,2\n")


@pytest.mark.parametrize(
    "request_",
    [
        "nonsense\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: HOST\r\n\r\n",
        "GET ftp://HOST/ HTTP/1.0\r\n\r\n",
        "CONNECT a.test:99999 HTTP/1.0\r\n\r\n",
        "GET http://HOST/ HTTP/1.0\r\nLong: " + "x" * 70_000,
    ],
    ids=range(5),
)
async def test_bad_requests(site, request_):
    async with proxying(site) as connect:
        assert (await read(await connect(request_))).startswith("HTTP/1.1 400")
    assert not connect.reports


async def test_a_server_that_is_down_or_says_nothing(site):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        request = f"GET http://127.0.0.1:{server.getsockname()[1]}/ HTTP/1.0\r\n\r\n"
        async with proxying(site) as connect:
            assert "502 Cannot connect to 127.0.0.1: Connection refused" in await read(await connect(request))
            server.listen()
            stream = await connect(request)
            await anyio.wait_readable(server)
            server.accept()[0].close()
            assert await read(stream) == ""
    assert [each.outcome for each in connect.reports] == ["failed", "connected"]


async def test_open_connections_and_waits_are_bounded(site, monkeypatch):
    monkeypatch.setattr(proxy, "MAX_OPEN_PER_KERNEL", 1)
    request = "CONNECT HOST HTTP/1.0\r\n\r\n"
    async with proxying(site) as connect, await connect(request) as first:
        assert b"200" in await first.receive()
        assert "503 Too many" in await read(await connect(request))
    for limit, request in (("IDLE_SECONDS", "CONNECT HOST HTTP/1.0\r\n\r\n"), ("HEAD_SECONDS", "CONN")):
        monkeypatch.setattr(tunnel, limit, 0.05)
        async with proxying(site) as connect:
            await read(await connect(request))
