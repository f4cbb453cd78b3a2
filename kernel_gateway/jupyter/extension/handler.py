"""The handlers that every route goes through, so that none can be without Jupyter's checks."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Annotated, Any, BinaryIO

import anyio
import msgspec
from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from tornado import web
from tornado.iostream import StreamClosedError

from kernel_gateway.control.client import Control
from kernel_gateway.control.requests import MAX_WINDOW
from kernel_gateway.errors import FileError, GatewayError, first_error
from kernel_gateway.system.files import nameless_file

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


@dataclass(frozen=True)
class DownloadedFile:
    """An answer that is sent as a file to download. `content` gives its name, and its bytes in pieces."""

    content: AbstractAsyncContextManager[tuple[str, AsyncIterator[bytes]]]


Operation = Callable[..., Awaitable[object]]


@dataclass(frozen=True)
class Route:
    """The operations for one URL.

    An operation takes the client, the query and the path's groups, and then the request's body as a file if the route
    `takes_body`. A route that is not masked needs more than Jupyter's `read` permission.
    """

    get: Operation | None = None
    post: Operation | None = None
    is_masked: bool = True
    takes_body: bool = False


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
            query = msgspec.convert(given, Query, strict=False)
        except msgspec.ValidationError as error:
            self._refuse(400, f"The query is wrong: {error}")
            return
        try:
            answer = await operation(self._control(), query, *groups, *self._body())
            if isinstance(answer, DownloadedFile):
                await self._send(answer)
            else:
                self.finish(msgspec.json.encode(answer))
        except* (GatewayError, OSError) as group:
            self._refuse(_REFUSED, str(first_error(group)))

    def _body(self) -> list[BinaryIO]:
        """Returns the operation's last arguments."""
        return []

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


@web.stream_request_body
class BodyHandler(PanelHandler):
    """Handles a route that takes a body. That may be large, so it goes to a file with no name in the state folder."""

    _file: BinaryIO | None = None
    _failure: GatewayError | None = None
    _is_received = False

    async def prepare(self) -> None:  # type: ignore[override]
        await super().prepare()
        if self.request.method == "POST" and not self._finished:
            await self._require_operator()

    @authorized("execute")  # type: ignore[untyped-decorator]
    async def _require_operator(self) -> None:
        """Refuses anyone else before their body is stored."""

    async def data_received(self, chunk: bytes) -> None:
        if self.request.method == "POST" and not (self._finished or self._failure):
            try:
                await anyio.to_thread.run_sync(self._opened().write, chunk)
            except GatewayError as error:
                self._failure = error
            except ValueError:  # the file was closed meanwhile, because the sender has gone
                pass
            except OSError as error:
                self._failure = FileError(f"It could not be received: {error.strerror} on Jupyter's disk.")

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        self.set_header("Connection", "close")  # as Tornado does after an early answer, without saying so
        super().write_error(status_code, **kwargs)

    def on_finish(self) -> None:
        self._discard()
        super().on_finish()

    def on_connection_close(self) -> None:
        if not self._is_received:
            self._discard()
        super().on_connection_close()

    def _body(self) -> list[BinaryIO]:
        self._is_received = True
        if self._failure:
            raise self._failure
        (file := self._opened()).seek(0)
        return [file]

    def _opened(self) -> BinaryIO:
        if self._file is None:
            self._file = nameless_file(self._control().state_dir)
        return self._file

    def _discard(self) -> None:
        self._failure = FileError("It broke off before its end.")
        if self._file is not None:
            with suppress(OSError):
                self._file.close()
