"""The address guard. Names resolve through a fake, and nothing but a test's own loopback server is connected to."""

import socket
import ssl
from ipaddress import IPv6Address, ip_address

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from mcp.client.oauth import OAuthError

from kernel_gateway.config.servers import Server
from kernel_gateway.network import guard, pinned
from kernel_gateway.network.guard import ReservedAddressError, checked_addresses, is_public
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools.upstreams.http.endpoint import Endpoint
from tests.support.direct import act, running
from tests.support.web import Web

pytestmark = pytest.mark.anyio
RESERVED = """0.0.0.0 0.1.2.3 127.0.0.1 127.9.9.9 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 192.0.0.192
    198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 168.63.129.16 :: ::1 fe80::1%eth0 fc00::1 fd00:ec2::254 fec0::1
    ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::7f00:1 64:ff9b:1::1 2002:a9fe:a9fe:: 2001::1 2001:db8::1""".split()
PUBLIC = ["93.184.216.34", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]


def resolving_to(*addresses):
    async def resolver(host, port):
        resolver.asked.append(host)
        return addresses

    resolver.asked = []
    return resolver


@pytest.mark.parametrize("address", RESERVED)
async def test_a_reserved_address_is_refused_even_among_public_ones(address):
    with pytest.raises(ReservedAddressError, match=r"a\.example resolves to"):
        await checked_addresses("a.example", 443, resolver=resolving_to(PUBLIC[0], address))
    with pytest.raises(ReservedAddressError):
        await checked_addresses(address, 443, resolver=resolving_to(*PUBLIC))


async def test_a_name_is_judged_by_its_addresses_alone():
    found = await checked_addresses("fcbarcelona.example", 443, resolver=resolving_to(*PUBLIC))
    assert found == list(map(ip_address, PUBLIC))


async def test_a_caller_can_allow_some_addresses():
    options = {"allow": lambda address: address.is_loopback}
    assert await checked_addresses("a", 1, resolver=resolving_to("::1"), **options) == [ip_address("::1")]
    with pytest.raises(ReservedAddressError):
        await checked_addresses("a", 1, resolver=resolving_to("::1", "10.0.0.1"), **options)


@given(st.ip_addresses(v=4))
def test_an_address_inside_an_ipv6_one_is_judged_as_itself(address):
    forms = f"::ffff:{address}", f"64:ff9b::{address}", 0x2002 << 112 | int(address) << 80
    assert {is_public(IPv6Address(form)) for form in forms} == {is_public(address)}


@pytest.fixture
def secure(monkeypatch):
    authority = trustme.CA()
    server, client = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
    authority.issue_cert("mcp.example").configure_cert(server)
    authority.configure_trust(client)
    monkeypatch.setattr(pinned, "_tls", lambda: client)
    monkeypatch.setattr(guard, "system_resolver", resolving_to("127.0.0.1"))
    with Web(tls=server) as web:
        yield web


async def test_the_checked_address_is_the_one_connected_to_and_tls_checks_the_name(secure, tmp_path):
    async with running({"url": f"https://mcp.example:{secure.port}/json", "allowPrivateUrls": True}, tmp_path) as it:
        assert await act(it) == "called"
    assert {request.headers["host"] for request in secure.requests} == {f"mcp.example:{secure.port}"}
    async with running({"url": f"https://other.example:{secure.port}/json", "allowPrivateUrls": True}, tmp_path) as it:
        assert "certificate of other.example" in it.health.reason


async def test_a_name_that_resolves_to_this_machine_is_refused(secure, tmp_path):
    async with running({"url": f"https://mcp.example:{secure.port}/json"}, tmp_path) as it:
        assert "mcp.example resolves to 127.0.0.1, a loopback address" in it.health.reason
    assert not secure.requests


async def test_a_redirect_to_another_server_is_not_followed(tmp_path):
    with Web() as first, Web() as second:
        async with running(first.server(f"/moved?to={second.url('/json')}"), tmp_path) as it:
            assert "not followed" in it.health.reason
        assert not second.requests


async def test_a_name_that_is_not_found_is_tried_again(monkeypatch, tmp_path):
    async def nothing_at_first(host, port):
        if not is_known:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return ["127.0.0.1"]

    is_known = False
    monkeypatch.setattr(guard, "system_resolver", nothing_at_first)
    with Web() as web:
        async with running({"url": f"http://mcp.example:{web.port}/json", "allowPrivateUrls": True}, tmp_path) as it:
            assert "was not found" in it.health.reason
            is_known = True
            assert await act(it) == "called"


async def test_an_oauth_endpoint_that_a_server_names_is_guarded_too(monkeypatch, tmp_path):
    monkeypatch.setattr(guard, "is_public", lambda address: str(address) == "127.0.0.1")
    monkeypatch.setattr(guard, "system_resolver", resolving_to("127.0.0.2"))
    with Web() as web:
        web.metadata = {"registration_endpoint": f"https://auth.example:{web.port}/register"}
        endpoint = Endpoint("it", Server(url=web.url("/private")), tmp_path, Credentials())
        with pytest.raises(OAuthError) as caught:
            await endpoint.auth.start_authorization(
                session_id="s", redirect_uri="http://127.0.0.1:1/{issuer_hash}/back"
            )
    assert "auth.example resolves to 127.0.0.2, a loopback address" in endpoint.explain(caught.value)
