"""JWTs, against a key set that is served on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import anyio
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from kernel_gateway.config.http import Jwt
from kernel_gateway.server.http import issuer
from kernel_gateway.server.http.refusal import HttpRefusalError
from tests.support.service import INITIALIZE, serving, tokens
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

ISSUER, AUDIENCE = "https://id.example/realm", "gateway"
KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}
STRANGERS_KEY = ec.generate_private_key(ec.SECP256R1())
SHARED = b"a symmetric key that was published by mistake"


def published(algorithm, key):
    return jwt.get_algorithm_by_name(algorithm).to_jwk(key, as_dict=True) | {"kid": algorithm}


def signed(algorithm="ES256", key=None, header=None, **changes):
    claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": "ann", "exp": time.time() + 600} | changes
    claims = {name: value for name, value in claims.items() if value is not None}
    key = key or KEYS.get(algorithm)
    key = jwt.Key.from_secret(key, algorithm) if isinstance(key, bytes) else key and jwt.Key.load(key, algorithm)
    return jwt.encode(claims, key, algorithm, {"kid": algorithm} if header is None else header)


class Provider(HTTPServer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.fetches += 1
            self.send_response(self.server.status)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": self.server.keys}).encode())

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.fetches, self.status = 0, 200
        self.keys = [{"kty": "novel"}, {"kty": "RSA", "alg": "none"}, published("HS256", SHARED)]
        self.keys += [published(algorithm, key.public_key()) for algorithm, key in KEYS.items()]
        self.settings = {"issuer": ISSUER, "audience": AUDIENCE, "jwks_url": f"http://127.0.0.1:{self.server_port}/"}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.fixture(scope="module")
async def service(anyio_backend, tmp_path_factory):
    with Provider() as provider:
        callers = {"jwt:ann": {"policy": {}}, "*": {"policy": {"deny": ["fx.echo"]}}}
        http = {"jwt": provider.settings, "tokens": tokens("ann"), "callers": callers}
        async with serving(tmp_path_factory.mktemp("jwt"), {"http": http, "servers": {"fx": FIXTURE}}) as service:
            yield service


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_subject_is_one_caller_whatever_its_jwt(service, mode):
    async with service.agent(token=signed(), mode=mode) as ann:
        handle = (await ann.run("x = tools.fx.echo(text='hi')")).meta["session"]
    for token in (*map(signed, KEYS), signed(header={}), signed(aud=["other", AUDIENCE])):
        async with service.agent(token=token, mode=mode) as ann:
            assert await ann.ok("x", session=handle) == "'hi'"
    for token in (signed(sub="bob"), signed(sub="local"), tokens("ann")["ann"]):
        async with service.agent(token=token, mode=mode) as other:
            assert "Unknown session" in (await other.run("x", session=handle)).text


@pytest.mark.parametrize("subject", ["bob", "local"])
async def test_the_entry_for_others_covers_any_subject(service, subject):
    async with service.agent(token=signed(sub=subject)) as agent:
        assert "denied" in await agent.fails("tools.fx.echo(text='hi')")


BAD = {
    "expired": signed(exp=time.time() - 60),
    "endless": signed(exp=None),
    "early": signed(nbf=time.time() + 86_400),
    "audience": signed(aud="other"),
    "no audience": signed(aud=None),
    "issuer": signed(iss="https://id.example"),
    "no issuer": signed(iss=None),
    "no subject": signed(sub=None),
    "empty subject": signed(sub=""),
    "subject of two lines": signed(sub="ann\nbob"),
    "stranger's key": signed(key=STRANGERS_KEY),
    "unknown key": signed(key=STRANGERS_KEY, header={"kid": "new"}),
    "key of another kind": signed(header={"kid": "RS256"}),
    "key of a third kind": signed("EdDSA", header={"kid": "ES256"}),
    "its own key": signed(key=STRANGERS_KEY, header={"jwk": published("ES256", STRANGERS_KEY.public_key())}),
    "unsigned": signed("none"),
    "symmetric": signed("HS256", SHARED),
    "garbage": "e30.e30.e30",
}


@pytest.mark.parametrize("fault", BAD)
async def test_a_faulty_jwt_is_refused(service, fault):
    async with service.http(token=BAD[fault]) as http:
        response = await http.post("/mcp", json=INITIALIZE)
    assert response.status_code == 401 and 'error="invalid_token"' in response.headers["WWW-Authenticate"]


async def test_a_client_is_told_where_to_sign_in(service):
    async with service.http() as http:
        challenge = (await http.post("/mcp", json=INITIALIZE)).headers["WWW-Authenticate"]
        metadata = (await http.get(challenge.partition('resource_metadata="')[2].rstrip('"'))).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (f"{service.url}/mcp", [ISSUER])


async def test_keys_rotate_and_outlast_a_short_outage(monkeypatch):
    with Provider() as provider:
        checker, rotated = issuer.Issuer(Jwt(**provider.settings)), signed(key=STRANGERS_KEY, header={"kid": "new"})
        monkeypatch.setattr(issuer, "_COOLDOWN_SECONDS", 600)
        for _ in range(20):
            with pytest.raises(jwt.InvalidTokenError):
                await checker.subject(rotated)
        assert provider.fetches == 1
        monkeypatch.setattr(issuer, "_COOLDOWN_SECONDS", 0)
        provider.keys = [published("ES256", STRANGERS_KEY.public_key()) | {"kid": "new"}]
        assert await checker.subject(rotated) == "ann"
        provider.status = 500
        with pytest.raises(jwt.InvalidTokenError):
            await checker.subject(signed())
        assert await checker.subject(rotated) == "ann"
        monkeypatch.setattr(issuer, "_STALE_SECONDS", 0)
        await anyio.sleep(0.001)
        with pytest.raises(HttpRefusalError, match="cannot fetch") as raised:
            await checker.subject(rotated)
        assert raised.value.status == 503
