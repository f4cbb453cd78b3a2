"""The one handler of every route, so that none can be without Jupyter's checks."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Annotated

import msgspec
from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from tornado import web
from tornado.iostream import StreamClosedError

from kernel_gateway.control.client import Control
from kernel_gateway.control.requests import MAX_WINDOW
from kernel_gateway.errors import GatewayError, first_error

RESOURCE = "kernel_gateway"

_REFUSED = 409

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Query(msgspec.Struct, frozen=True):
    """What a URL may ask. Each route reads the fields that concern it."""

    after: Count | None = None
    known: Count = 0
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_WINDOW)] = 50
    query: str = ""
    failed: bool = False
    server: str | None = None
    session: str | None = None
    gateway: str | None = None
    cell: Count | None = None
    id: str = ""
    name: str = ""
    title: str = ""
    body: bytes = b""  # the request's own, whatever the URL says


@dataclass(frozen=True)
class DownloadedFile:
    """An answer that is sent as a file to download. `content` gives its name, and its bytes in pieces."""

    content: AbstractAsyncContextManager[tuple[str, AsyncIterator[bytes]]]


Operation = Callable[..., Awaitable[object]]


@dataclass(frozen=True)
class Route:
    """The operations for one URL.

    An operation takes the client, the query and the path's groups. A route that is not masked needs more than Jupyter's
    `read` permission.
    """

    get: Operation | None = None
    post: Operation | None = None
    is_masked: bool = True


class PanelHandler(APIHandler):
    """Checks a request's login and permission, runs its route's operation, and sends the answer."""

    auth_resource = RESOURCE

    def initialize(self, route: Route, control: Callable[[], Control]) -> None:
        self._route, self._control = route, control
        self._track_activity = self.request.method != "GET"  # an open tab must not keep an idle server from ending

    @web.authenticated
    async def get(self, *groups: str) -> None:
        self.check_xsrf_cookie()  # Jupyter checks only other methods by itself
        await (self._as_reader if self._route.is_masked else self._as_operator)(self._route.get, groups)

    @web.authenticated
    async def post(self, *groups: str) -> None:
        await self._as_operator(self._route.post, groups)

    @authorized  # for a GET, this asks for the `read` permission
    async def _as_reader(self, operation: Operation | None, groups: tuple[str, ...]) -> None:
        await self._answer(operation, groups)

    @authorized("execute")  # type: ignore[untyped-decorator]
    async def _as_operator(self, operation: Operation | None, groups: tuple[str, ...]) -> None:
        await self._answer(operation, groups)

    async def _answer(self, operation: Operation | None, groups: tuple[str, ...]) -> None:
        if operation is None:
            raise web.HTTPError(405)
        self.set_header("Cache-Control", "no-store")
        given = {name: self.get_query_argument(name) for name in self.request.query_arguments}
        try:
            query = msgspec.convert(given | {"body": self.request.body}, Query, strict=False)
        except msgspec.ValidationError as error:
            self._refuse(400, f"The query is wrong: {error}")
            return
        try:
            answer = await operation(self._control(), query, *groups)
            if isinstance(answer, DownloadedFile):
                await self._send(answer)
            else:
                self.finish(msgspec.json.encode(answer))
        except* (GatewayError, OSError) as group:
            self._refuse(_REFUSED, str(first_error(group)))

    async def _send(self, attachment: DownloadedFile) -> None:
        async with attachment.content as (name, pieces):
            first = await anext(pieces, b"")
            self.set_attachment_header(name)
            self.set_header("Content-Type", "application/octet-stream")
            self.set_header("Content-Security-Policy", "sandbox; default-src 'none'")
            with suppress(StreamClosedError):
                self.write(first)
                await self.flush()
                async for piece in pieces:
                    self.write(piece)
                    await self.flush()

    def _refuse(self, status: int, message: str) -> None:
        if self._headers_written:
            self.detach().close()  # so that the browser does not take half a file for the whole
        else:
            self.set_status(status)
            self.finish(msgspec.json.encode({"message": message}))
