"""A server's URL, with how to reach it and sign in to it."""

import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, OAuthError

from kernel_gateway.config.servers import Server
from kernel_gateway.config.settings import APP_NAME
from kernel_gateway.errors import ConfigError
from kernel_gateway.network import guard
from kernel_gateway.network.pinned import PinnedTransport
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.system.terminal import command_line
from kernel_gateway.tools.upstreams.http.oauth import Logins
from kernel_gateway.tools.upstreams.state import label_of

_ALLOW = "if you trust it, set allowPrivateUrls to true on the server, or pass --allow-private-urls"
_TRUST = "for a private authority, set SSL_CERT_FILE"
# By OAuth's error code, or the SDK's reason.
_OAUTH_FIXES = {
    "invalid_client": "check its oauth.client_id and oauth.client_secret",
    "unauthorized_client": "allow its oauth.grant for that client at the authorization server",
    "invalid_scope": "check its oauth.scopes",
    "insufficient_scope": "add them to its oauth.scopes",
    "invalid_target": "set its oauth.resource to the name by which the authorization server knows it",
    "new_token_rejected": "check its oauth.issuer, oauth.resource and oauth.scopes",
}
_OTHER_RESOURCE = "its OAuth metadata is for another URL; if a token for that one is right, name it in oauth.resource"


class Endpoint:
    """A server's URL, headers and sign-in. Making one raises ConfigError if the server's settings cannot work.

    With a `caller`, the sign-in is that remote caller's own.
    """

    def __init__(
        self, name: str, server: Server, state_dir: Path, credentials: Credentials, caller: str | None = None
    ) -> None:
        self.label = label_of(name, caller)
        self._login = login_command(name, caller)
        self.url = server.url or ""
        self.headers = server.headers
        self._allow_private = server.allow_private_urls
        parsed = _parse(self.url)
        self.host = parsed.netloc.decode()
        self.looks_like_sse = parsed.path.rstrip("/").endswith("/sse")
        self.logins = Logins(self.url, server.oauth, state_dir, credentials, self._plain_client, caller)
        has_own = parsed.userinfo or any(header.lower() == "authorization" for header in self.headers)
        self.auth = None if has_own else self.logins.auth()

    def transport(self) -> PinnedTransport:
        """Returns an HTTP transport that refuses private addresses, unless this server is allowed them."""
        return PinnedTransport(allow_private=self._allow_private, resolver=guard.system_resolver)

    def explain(self, error: BaseException) -> str:
        """Says why a request failed and what to do about it.

        It quotes neither the URL nor a library's message, since they can hold a credential.
        """
        causes = list(_causes(error))
        if isinstance(error, AuthorizationRequiredError):
            return self._how_to_sign_in(error)
        for cause in causes:
            match cause:
                case guard.ReservedAddressError():
                    return f"{cause}; {_ALLOW}"
                case ssl.SSLCertVerificationError():
                    return f"the certificate of {self.host} is not trusted ({cause.verify_message}); {_TRUST}"
                case ssl.SSLError():
                    return f"TLS with {self.host} failed ({cause.reason}); check its url"
                case socket.gaierror():
                    return f"the name in {self.host} was not found; check its url and your network"
        if isinstance(error, OAuthError):
            return _oauth_failure(error)
        if isinstance(error, httpx2.TimeoutException):
            return f"the connection to {self.host} timed out"
        detail = next(
            (os.strerror(cause.errno) for cause in causes if isinstance(cause, OSError) and cause.errno), None
        )
        if isinstance(error, httpx2.ConnectError):
            return f"cannot connect to {self.host} ({detail or 'no route'}); check that it is running, and its url"
        return f"the connection to {self.host} broke ({detail or type(error).__name__})"

    def _how_to_sign_in(self, error: AuthorizationRequiredError) -> str:
        login = f"run `{self._login}` with this gateway's --config and --servers"
        if error.challenge and error.challenge.insufficient_scope:
            return f"it wants more OAuth scopes; add {list(error.challenge.scopes)} to its oauth.scopes and {login}"
        return f"it needs you to sign in; {login}, or give it a token in its headers"

    def _plain_client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(transport=self.transport())


def login_command(server: str, caller: str | None) -> str:
    return command_line([APP_NAME, "login", server, *(() if caller is None else ("--caller", caller))])


def _oauth_failure(error: OAuthError) -> str:
    if error.reason == "resource_mismatch":
        return _OTHER_RESOURCE
    fix = _OAUTH_FIXES.get(error.error_code or error.reason)
    return f"OAuth failed: {error}".rstrip(".") + (f"; {fix}" if fix else "")


def _parse(url: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        parsed = httpx2.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and 0 < (parsed.port or 1) < 2**16:
            return parsed
    raise ConfigError("its url is not a valid http:// or https:// address")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__ or error.__context__
