"""The HTTP client under the SDK's transports. It alone sees enough to tell whether a failed request had an effect."""

import logging
import re
from collections.abc import AsyncIterator
from typing import Any

import anyio
import httpx2
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.shared.exceptions import SessionNotFoundError

from kernel_gateway.network.guard import ReservedAddressError
from kernel_gateway.tools.upstreams.http.endpoint import Endpoint
from kernel_gateway.tools.upstreams.relisting import RelistSchedule
from kernel_gateway.tools.upstreams.state import Fate, TransportError, TransportState

logger = logging.getLogger(__name__)

_TIMEOUT = httpx2.Timeout(None, connect=15, write=120)  # how long an answer may take is the caller's to say
_GOODBYE_SECONDS = 2
_FORGOTTEN = "it no longer knows the session, as after a restart"
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, ReservedAddressError, OAuthError)
# The specification says 404 for a session that has ended, but many servers say 400.
_NO_SESSION = re.compile(rb"session|not initiali[sz]ed", re.IGNORECASE)


class _RequestError(TransportError, OAuthError):
    """A TransportError that reaches the request's caller.

    The SDK passes on only an OAuthError. Any other error would close the transport, or be lost.
    """


class UpstreamHttpClient(httpx2.AsyncClient):
    """Sends the SDK's HTTP requests, limits the size of responses, and turns each failure into a TransportError."""

    def __init__(
        self, endpoint: Endpoint, state: TransportState, relisting: RelistSchedule, *, is_old_transport: bool = False
    ) -> None:
        super().__init__(headers=endpoint.headers, auth=endpoint.auth, timeout=_TIMEOUT, transport=endpoint.transport())
        self._endpoint = endpoint
        self._transport_state = state
        self._relisting = relisting
        self._is_old_transport = is_old_transport
        self._has_streamed = False

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if self._transport_state.reason is not None:
            raise _RequestError(self._transport_state.reason, "unsent")
        if request.method == "DELETE":
            with anyio.fail_after(_GOODBYE_SECONDS):
                return await super().send(request, **options)
        is_optional = request.method == "GET" and not self._is_old_transport  # the stream of notifications
        try:
            response = await self._bounded(await super().send(request, **options))
        except _RequestError:
            raise
        except SessionNotFoundError:
            raise self._failure(request, _FORGOTTEN, "unsent") from None
        except (httpx2.RequestError, ReservedAddressError, OAuthError) as error:
            if is_optional and not self._has_streamed:
                raise
            if isinstance(error, AuthorizationRequiredError) and _fate(error) == "unsent":
                self._transport_state.note_login_needed()
            raise self._failure(request, self._endpoint.explain(error), _fate(error)) from None
        if not is_optional:
            self._check(request, response)
        elif response.is_success != self._has_streamed:  # a change could have been missed, or the session lost
            self._has_streamed = True
            self._relisting.request()
        return response

    async def _bounded(self, response: httpx2.Response) -> httpx2.Response:
        """Returns the response with its size limited. The SDK limits an event, but would read any other body whole."""
        is_stream = response.headers.get("content-type", "").lower().startswith("text/event-stream")
        if is_stream and response.is_success:
            if self._is_old_transport:
                response.stream = _Events(response.stream, self._transport_state)
            return response
        body = bytearray()
        try:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > self._transport_state.max_bytes:
                    raise self._failure(response.request, self._transport_state.too_large, "unknown")
        finally:
            await response.aclose()
        response.headers.pop("content-encoding", None)
        whole = httpx2.Response(
            response.status_code, headers=response.headers, content=bytes(body), request=response.request
        )
        whole.next_request = response.next_request
        return whole

    def _check(self, request: httpx2.Request, response: httpx2.Response) -> None:
        status = response.status_code
        self._transport_state.note_http_error(status if response.is_error else None)
        if not response.is_error:
            return
        if status == 401:
            raise self._failure(request, "it refused its credentials (HTTP 401); check its headers and url", "unsent")
        if not self._transport_state.established and not self._is_old_transport:
            return  # a server of the older protocol may answer the SDK's probe with any status
        has_session = self._transport_state.established and (
            self._is_old_transport or "mcp-session-id" in request.headers
        )
        if has_session and (status == 404 or (status == 400 and _NO_SESSION.search(response.content))):
            raise self._failure(request, _FORGOTTEN, "unsent")
        if self._is_old_transport or b'"jsonrpc"' not in response.content:
            reason = f"it answered HTTP {status} {httpx2.codes.get_reason_phrase(status)}".rstrip()
            raise self._failure(request, reason, "unknown" if status >= 500 else "refused")

    def _failure(self, request: httpx2.Request, reason: str, fate: Fate) -> _RequestError:
        if fate == "unsent" or not self._transport_state.established:
            self._transport_state.end(reason)
        else:  # other calls may be under way, and the server may be well
            logger.warning("Server '%s': a request failed: %s.", self._endpoint.label, reason)
            self._relisting.request()
        is_continuation = b'"requestState"' in request.content  # the call's first round did arrive
        return _RequestError(reason, "unknown" if is_continuation else fate)


def _fate(error: Exception) -> Fate:
    if isinstance(error, OAuthError) and error.reason in ("insufficient_scope", "scope_not_granted", "interrupted"):
        return "refused"
    return "unsent" if isinstance(error, _UNSENT) else "unknown"


class _Events(httpx2.AsyncByteStream):
    """The old transport's one stream of events, which ends the transport with a reason if a line is too long.

    Past its own limit the SDK ends it too, but tells no caller why.
    """

    def __init__(self, stream: Any, state: TransportState) -> None:
        self._stream = stream
        self._state = state

    async def __aiter__(self) -> AsyncIterator[bytes]:
        line_bytes = 0
        async for chunk in self._stream:
            if line_bytes + len(chunk.partition(b"\n")[0]) > self._state.max_bytes:
                self._state.end(self._state.too_large)
                return
            line_bytes = len(chunk.rpartition(b"\n")[2]) + (0 if b"\n" in chunk else line_bytes)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
