"""The service's `/login`: the pages at which a remote caller signs in to a `per_caller` server with OAuth.

Both ends of a login need the caller's gateway token, and its end needs the cookie that its start set. So a link that
is passed to somebody else cannot put their account under the sender's name.
"""

import html
import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

import anyio
from mcp.client.oauth import UserAuth
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.types import Send

from kernel_gateway.config.http import is_loopback
from kernel_gateway.errors import ConfigError, GatewayError
from kernel_gateway.gateway import Gateway
from kernel_gateway.server.http.auth import Auth
from kernel_gateway.server.http.caller import HttpCaller, calls
from kernel_gateway.server.http.refusal import HttpRefusalError, later, require_method
from kernel_gateway.tools.accounts.own_upstream import OwnUpstream
from kernel_gateway.tools.upstreams.http.endpoint import Endpoint
from kernel_gateway.tools.upstreams.http.login import explaining

logger = logging.getLogger(__name__)

_LOGIN_SECONDS = 600
_MAX_UNFINISHED = 10  # for each caller
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
}


@dataclass(eq=False)
class _Login:
    """A login that has begun. `secret` is in the cookie of the browser that began it."""

    caller: str
    upstream: OwnUpstream
    endpoint: Endpoint
    expires: float
    cookie: str
    secret: str
    started: tuple[UserAuth, str] | None = None  # with OAuth's `state`


class LoginRoutes:
    """Begins a caller's login at `/login/SERVER`, and finishes it at a callback below that."""

    def __init__(self, gateway: Gateway, auth: Auth, caller: Callable[[str], HttpCaller]) -> None:
        self._gateway = gateway
        self._auth = auth
        self._caller = caller
        self._unfinished: list[_Login] = []

    async def serve(self, request: Request, path: str, send: Send) -> None:
        require_method(request, "GET")
        name = await self._auth.person(request)
        async with self._caller(name).quota.admitted():
            self._unfinished = [each for each in self._unfinished if each.expires > anyio.current_time()]
            service = self._gateway.settings.http.public_url or str(request.base_url).removesuffix("/")
            if path.endswith("/callback"):
                response = await self._finish(request, name, service)
            else:
                response = await self._begin(name, self._upstream(name, path), service)
            await response(request.scope, request.receive, send)

    def _upstream(self, caller: str, server: str) -> OwnUpstream:
        catalog = self._gateway.broker.view(caller).catalog
        if not isinstance(upstream := catalog.upstreams.get(catalog.original(server)), OwnUpstream):
            raise HttpRefusalError(404, "login", "There is no server of that name that you can sign in to.")
        return upstream

    async def _begin(self, caller: str, upstream: OwnUpstream, service: str) -> Response:
        own = [each.expires for each in self._unfinished if each.caller == caller]
        if len(own) >= _MAX_UNFINISHED:
            raise later(
                "login", f"You have begun {len(own)} logins and not finished them.", own[0] - anyio.current_time()
            )
        page = urlsplit(address := upstream.login_address(service))
        try:
            if page.scheme != "https" and not is_loopback(page.hostname or ""):
                raise ConfigError("a login needs HTTPS. The gateway's operator must set http.public_url")
            endpoint, expires = upstream.login_endpoint(), anyio.current_time() + _LOGIN_SECONDS
            login = _Login(caller, upstream, endpoint, expires, f"login-{secrets.token_hex(4)}", secrets.token_hex(32))
            self._unfinished.append(login)
            with explaining(endpoint, address):
                auth = await endpoint.logins.for_login(address)
                started = await auth.start_authorization(session_id=login.secret)
        except GatewayError as error:
            raise self._failure(caller, upstream, error) from None
        login.started = auth, started.state
        response = _page(
            f"Sign in to {upstream.name}",
            f"The account that you sign in with will be used by the gateway's caller “{caller}”. "
            "If that is not you, close this page.",
            f'<p><a href="{html.escape(started.url)}">Continue to {html.escape(urlsplit(started.url).netloc)}</a>',
        )
        response.set_cookie(
            login.cookie, login.secret, _LOGIN_SECONDS, path=page.path, secure=page.scheme == "https", httponly=True
        )
        return response

    async def _finish(self, request: Request, caller: str, service: str) -> Response:
        login, auth = self._take(request, caller)
        try:
            with explaining(login.endpoint):
                query = request.scope["query_string"].decode("latin-1")
                path = request.scope["raw_path"].decode("latin-1")
                await auth.finish_authorization(f"{service}{path}?{query}", session_id=login.secret)
        except GatewayError as error:
            raise self._failure(caller, login.upstream, error) from None
        login.upstream.note_login_ended()
        calls.info("login", extra={"fields": {"caller": caller, "server": login.upstream.name}})
        response = _page(f"Signed in to {login.upstream.name}", "You can close this page and go back to your agent.")
        response.delete_cookie(login.cookie, path=urlsplit(login.upstream.login_address(service)).path)
        return response

    def _take(self, request: Request, caller: str) -> tuple[_Login, UserAuth]:
        """Returns the login that a callback is for, once, and only to the caller and the browser that began it."""
        for login in self._unfinished:
            if login.caller != caller or login.started is None:
                continue
            (auth, state), cookie = login.started, request.cookies.get(login.cookie, "").encode()
            if state == request.query_params.get("state") and secrets.compare_digest(cookie, login.secret.encode()):
                self._unfinished.remove(login)
                return login, auth
        message = "This login has ended, or was begun by another caller or in another browser. Begin it again."
        raise HttpRefusalError(400, "login", message)

    def _failure(self, caller: str, upstream: OwnUpstream, error: GatewayError) -> HttpRefusalError:
        upstream.note_login_ended(str(error))
        logger.warning("Caller '%s' could not sign in to '%s': %s.", caller, upstream.name, error)
        message = f"Cannot sign in to '{upstream.name}': {error}."
        return HttpRefusalError(409 if isinstance(error, ConfigError) else 502, "login", message, _HEADERS)


def _page(title: str, text: str, more_html: str = "") -> Response:
    title, text = html.escape(title), html.escape(text)
    head = f'<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>{title}</title>'
    return HTMLResponse(f"{head}<h1>{title}</h1><p>{text}{more_html}".encode(errors="replace"), headers=_HEADERS)
