"""An identity provider: its published keys, and the JWTs that they sign."""

import logging
import math
from contextlib import suppress
from typing import Any

import anyio
import httpx2
import jwt
import msgspec

from kernel_gateway.config.http import Jwt
from kernel_gateway.server.http.refusal import later

logger = logging.getLogger(__name__)

# None that is symmetric: with those, a published key would sign tokens too.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_SKEW_SECONDS = 5
_FETCH_SECONDS = 5
_COOLDOWN_SECONDS = 5  # anyone can send an unknown key's id
_REFRESH_SECONDS = 300
_STALE_SECONDS = 3600  # a key may have been withdrawn while the issuer could not be reached
_MAX_SET_BYTES = 2**20
_MAX_SUBJECT_CHARS = 255


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


class Issuer:
    """Verifies JWTs against an identity provider's keys, which it keeps fresh."""

    def __init__(self, settings: Jwt) -> None:
        self.settings = settings
        self._keys: list[tuple[dict[str, Any], Any]] = []
        self._fetched = self._tried = -math.inf
        self._fetching = anyio.Lock()

    async def run(self) -> None:
        while True:
            await self._refresh()
            await anyio.sleep(_REFRESH_SECONDS)

    async def subject(self, token: str) -> str:
        """Verifies a JWT and returns the name in it.

        Raises jwt.PyJWTError if it is not valid, or HttpRefusalError if there are no keys to judge by.
        """
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in _ALGORITHMS:
            raise jwt.InvalidAlgorithmError("its algorithm is not accepted")
        if not (keys := self._candidates(header)):
            await self._refresh()
            if self._is_stale:
                raise later("jwks", "The gateway cannot fetch its issuer's keys.", _COOLDOWN_SECONDS, 503)
            keys = self._candidates(header)
        for key in keys:
            with suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError):  # or it is a key for another algorithm
                return self._subject(token, jwt.Key.load(key, header["alg"]))
        raise jwt.InvalidSignatureError("none of the issuer's keys signed it")

    @property
    def _is_stale(self) -> bool:
        return anyio.current_time() - self._fetched > _STALE_SECONDS

    def _candidates(self, header: dict[str, Any]) -> list[Any]:
        return [
            key
            for about, key in (() if self._is_stale else self._keys)
            if header.get("kid") in (None, about.get("kid")) and about.get("alg") in (None, header["alg"])
        ]

    def _subject(self, token: str, key: jwt.Key) -> str:
        settings = self.settings
        claims = jwt.decode(
            token,
            key,
            _ALGORITHMS,
            {"require": ["exp", settings.claim], "verify_iat": False},
            audience=settings.audience,
            issuer=[settings.issuer],
            leeway=_SKEW_SECONDS,
        )
        subject = claims[settings.claim]
        if not (isinstance(subject, str) and 0 < len(subject) <= _MAX_SUBJECT_CHARS and subject.isprintable()):
            raise jwt.InvalidTokenError(f"its claim '{settings.claim}' is not a name")
        return subject

    async def _refresh(self) -> None:
        async with self._fetching:
            if anyio.current_time() - self._tried < _COOLDOWN_SECONDS:
                return
            try:
                with anyio.fail_after(_FETCH_SECONDS):
                    self._keys = _signing_keys(await self._fetch())
                self._fetched = anyio.current_time()
            except Exception as error:  # whatever the issuer answers, it must not end the service
                logger.error("Cannot get keys from http.jwt.jwks_url: %s", str(error) or type(error).__name__)
            self._tried = anyio.current_time()

    async def _fetch(self) -> bytes:
        body, url = bytearray(), self.settings.jwks_url
        # Plain HTTP is allowed only on this machine, so it must not leave by a proxy.
        async with httpx2.AsyncClient(trust_env=url.startswith("https")) as client, client.stream("GET", url) as answer:
            if answer.status_code != 200:
                raise ValueError(f"it answered with status {answer.status_code}")
            async for chunk in answer.aiter_bytes():
                if len(body := body + chunk) > _MAX_SET_BYTES:
                    raise ValueError("its answer is too large for a key set")
        return bytes(body)


def _signing_keys(body: bytes) -> list[tuple[dict[str, Any], Any]]:
    keys = []
    for about in msgspec.json.decode(body, type=_KeySet).keys:
        if about.get("use") in (None, "sig") and about.get("kty") != "oct":
            with suppress(Exception):  # an odd one must not spoil the rest, and PyJWT raises all kinds for those
                keys.append((about, jwt.PyJWK(about).key))
    return keys
