"""One caller's own MCP server. No protocol session, default session or waiting approval is shared with another."""

import anyio
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from kernel_gateway.gateway import Gateway
from kernel_gateway.server.app import create_server
from kernel_gateway.server.descriptions import instructions
from kernel_gateway.server.http.caller import ENDED, HttpCaller

MAX_PROTOCOL_SESSIONS = 1000


class CallerServer:
    """Serves one caller's requests within its quota, and bounds the number of its protocol sessions."""

    def __init__(self, gateway: Gateway, caller: HttpCaller) -> None:
        self.caller = caller
        self.last_used = anyio.current_time()
        self.started = anyio.Event()
        self.scope = anyio.CancelScope()
        self._gateway = gateway
        self._server = create_server(gateway, caller)
        # The SDK's limits would refuse a client that never ends its sessions, and end that of a person at lunch.
        self._manager = StreamableHTTPSessionManager(
            self._server, session_idle_timeout=None, max_sessions=None, max_request_body_size=2**31
        )
        self._open: dict[str, int] = {}  # each protocol session's open requests, least recently used first

    def reload(self) -> None:
        """Takes the caller's limits and servers from the gateway's new settings."""
        settings = self._gateway.settings
        self.caller.quota.reload(settings.http.limits_for(self.caller.name))
        self.caller.stored.reload()
        self._server.instructions = instructions(self.caller.view, settings.sessions.listable)

    async def run(self) -> None:
        with self.scope:
            async with self._manager.run():
                self.started.set()
                await anyio.sleep_forever()

    async def serve(self, request: Request, send: Send) -> None:
        self.last_used = anyio.current_time()
        async with self.caller.quota.request(request) as body:
            if not self.started.is_set():
                await self.started.wait()
            if self.caller.stored.is_due:
                await self.caller.stored.update()
            key = request.headers.get(MCP_SESSION_ID_HEADER, "")
            if is_known := key in self._open:
                self._open[key] = self._open.pop(key) + 1

            async def watch(message: Message) -> None:
                if message["type"] == "http.response.start" and message["status"] == 200:
                    if request.method == "DELETE":
                        self._forget(key)
                    elif not key and (opened := Headers(raw=message["headers"]).get(MCP_SESSION_ID_HEADER)):
                        self._open[opened] = 0
                await send(message)

            try:
                await self._manager.handle_request(request.scope, _replaying(body, request.receive), watch)
            finally:
                request.scope[ENDED] = True
                if is_known and key in self._open:
                    self._open[key] -= 1
        if len(self._open) > MAX_PROTOCOL_SESSIONS:
            await self._end_oldest(request.scope)

    async def _end_oldest(self, like: Scope) -> None:
        """Ends the least recently used idle protocol session, as its client should have.

        The kernel's session stays, for whoever has its handle.
        """
        if key := next((key for key, requests in self._open.items() if not requests), None):
            self._forget(key)
            scope = {**like, "method": "DELETE", "headers": [(MCP_SESSION_ID_HEADER.encode(), key.encode())]}
            await self._manager.handle_request(scope, _replaying(b"", _never), _discard)

    def _forget(self, key: str) -> None:
        self._open.pop(key, None)
        self.caller.defaults.pop(key, None)


def _replaying(body: bytes, then: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await then()

    return receive


async def _never() -> Message:
    await anyio.sleep_forever()
    raise AssertionError


async def _discard(_: Message) -> None:
    pass
