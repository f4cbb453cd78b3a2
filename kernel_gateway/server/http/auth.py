"""Authentication: finds the name of a request's caller from its bearer token."""

import base64
import hashlib
import logging
from contextlib import suppress

import jwt
from starlette.requests import Request

from kernel_gateway.config.http import ANONYMOUS_CALLER, GENERATED_CALLER, JWT_PREFIX
from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import ConfigError
from kernel_gateway.server.http import tokens
from kernel_gateway.server.http.address import ListenAddress
from kernel_gateway.server.http.issuer import Issuer
from kernel_gateway.server.http.refusal import HttpRefusalError

logger = logging.getLogger(__name__)

METADATA_PATH = "/.well-known/oauth-protected-resource"
TOKEN_OF = "kernel_gateway.token_of"  # in the scope of a request that has a named token: its caller

_ASK_FOR_PASSWORD = 'Basic realm="Kernel Gateway: the password is your token", charset="UTF-8"'


class Auth:
    """Identifies callers by named tokens or JWTs, or with --no-auth lets everyone in as one caller."""

    def __init__(self, settings: Settings, address: ListenAddress, *, is_off: bool) -> None:
        http = settings.http
        self._is_off = is_off
        self.issuer = Issuer(http.jwt) if http.jwt and not is_off else None
        self._is_loopback = address.is_loopback
        if is_off and not address.is_loopback:
            raise ConfigError(f"--no-auth is for loopback only, and {address.host} can be reached from elsewhere.")
        if is_off:
            logger.warning("NO AUTHENTICATION (--no-auth): any user or program on this machine can call your tools.")
        self._callers: dict[bytes, str] = {}
        self.use_tokens(self.read_tokens(settings))

    def read_tokens(self, settings: Settings) -> dict[str, str]:
        """Returns the caller of each token that these settings accept. Raises ConfigError."""
        if self._is_off:
            return {}
        if settings.http.tokens or settings.http.jwt:
            return tokens.configured(settings.http.tokens, is_loopback=self._is_loopback)
        return {tokens.generated(settings.state_dir): GENERATED_CALLER}

    def use_tokens(self, callers: dict[str, str]) -> tuple[set[str], set[str]]:
        """Accepts these tokens and no others. Returns the callers that have a new one, and those that lost one."""
        self.secrets = [token for token in callers if len(token) >= tokens.MIN_CHARS]
        before, self._callers = self._callers.items(), {_digest(token): name for token, name in callers.items()}
        now = self._callers.items()
        return {name for _, name in now - before}, {name for _, name in before - now}

    async def caller(self, request: Request) -> str:
        return await self._caller(request, " ".join(request.headers.getlist("authorization")))

    async def person(self, request: Request) -> str:
        """Returns the caller of a request that a browser may have made, which has the token as its password.

        A browser sends a password again unasked, so this is only for requests that change nothing.
        """
        scheme, _, given = (header := request.headers.get("authorization", "")).partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                name, _, password = base64.b64decode(given).decode().partition(":")
                header = f"Bearer {password.strip() or name}"
        try:
            return await self._caller(request, header)
        except HttpRefusalError as refusal:
            if refusal.status != 401:
                raise
            message = "Sign in with your gateway token as the password, and any name; or send it as a bearer token."
            raise HttpRefusalError(401, "auth", message, {"WWW-Authenticate": _ASK_FOR_PASSWORD}) from None

    async def _caller(self, request: Request, authorization: str) -> str:
        if self._is_off:
            return ANONYMOUS_CALLER
        match authorization.split():
            case [scheme, token] if scheme.lower() == "bearer":
                if name := self._callers.get(_digest(token)):
                    request.scope[TOKEN_OF] = name
                    return name
                if self.issuer is None or token.count(".") != 2:
                    raise self._challenge(request, "The bearer token is not valid.", 'error="invalid_token"')
                try:
                    return JWT_PREFIX + await self.issuer.subject(token)
                except jwt.PyJWTError as error:
                    raise self._challenge(request, f"The JWT is not valid: {error}.", 'error="invalid_token"') from None
        raise self._challenge(request, "This gateway needs the header 'Authorization: Bearer TOKEN'.")

    def metadata(self, request: Request) -> dict[str, object] | None:
        """Returns the RFC 9728 metadata that tells an OAuth client where to get a JWT, or None with no issuer."""
        if self.issuer is None:
            return None
        audience = self.issuer.settings.audience
        return {
            "resource": audience if audience.startswith(str(request.base_url)[:-1]) else f"{request.base_url}mcp",
            "authorization_servers": [self.issuer.settings.issuer],
            "bearer_methods_supported": ["header"],
        }

    def _challenge(self, request: Request, message: str, *details: str) -> HttpRefusalError:
        if self.issuer is not None:
            details += (f'resource_metadata="{str(request.base_url)[:-1]}{METADATA_PATH}/mcp"',)
        challenge = ", ".join(('Bearer realm="kernel-gateway"', *details))
        return HttpRefusalError(401, "auth", message, {"WWW-Authenticate": challenge})


def _digest(token: str) -> bytes:
    """Hashes a token, so that the time taken to look it up says nothing of how close a guess was."""
    return hashlib.sha256(token.encode()).digest()
