"""One connection through the proxy: reading a cell's request, then refusing, tunnelling or forwarding it."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from http import HTTPStatus

import anyio
import h11
from anyio import EndOfStream
from anyio.abc import ByteStream

from kernel_gateway.config.destinations import Destination

_MAX_HEAD_BYTES = 2**16
_READ_BYTES = 2**18


HEAD_SECONDS = 30
IDLE_SECONDS = 600

_URL = re.compile(rb"http://(?:[^/?#]*@)?(?P<authority>[^/?#@]+)(?P<rest>[^#]*)", re.IGNORECASE)
_HOP_BY_HOP = frozenset(b"connection keep-alive proxy-connection proxy-authorization te upgrade host".split())
_CLOSE = b"Connection", b"close"


class HttpSide:
    """One side of a proxied connection: a cell's HTTP client, or the server that it asked for."""

    def __init__(self, stream: ByteStream, role: type[h11.CLIENT | h11.SERVER], on_data: Callable[[], None]) -> None:
        """Wraps a stream in an HTTP parser. `role` is the proxy's own, towards this side."""
        self.stream = stream
        self.http = h11.Connection(role, _MAX_HEAD_BYTES)
        self.on_data = on_data

    async def read(self) -> bytes:
        """Returns the next bytes, or none at the end of the stream."""
        try:
            data = await self.stream.receive(_READ_BYTES)
        except EndOfStream:
            return b""
        self.on_data()
        return data

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.read())
        return event

    async def send(self, *events: h11.Event) -> None:
        if data := b"".join(self.http.send(event) or b"" for event in events):
            await self.stream.send(data)

    async def copy_body(self, other: "HttpSide") -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await other.send(event)
        await other.send(h11.EndOfMessage())

    async def copy_bytes(self, other: "HttpSide") -> None:
        """Copies raw bytes to the other side once HTTP is over, starting with what the parser has read ahead."""
        if ahead := self.http.trailing_data[0]:
            await other.stream.send(ahead)
        while data := await self.read():
            await other.stream.send(data)
        await other.stream.send_eof()


class ProxiedConnection:
    """A cell's connection to the proxy, which carries one HTTP request or one CONNECT tunnel."""

    def __init__(self, stream: ByteStream) -> None:
        self.scope = anyio.CancelScope(deadline=anyio.current_time() + HEAD_SECONDS)
        self._client = HttpSide(stream, h11.SERVER, lambda: None)
        self._request: h11.Request
        self._url: re.Match[bytes] | None = None

    async def destination(self) -> tuple[str, int]:
        """Reads the request's head, and returns the host and port that it names. Raises ValueError if it names none."""
        try:
            request = await self._client.receive()
        except h11.RemoteProtocolError:
            request = None
        if not isinstance(request, h11.Request):
            raise ValueError("not HTTP")
        self._request = request
        self._put_off_deadline()
        self._client.on_data = self._put_off_deadline
        if request.method == b"CONNECT":
            host, port = Destination.parse(request.target.decode())
            return host, port or 443
        if not (url := _URL.match(request.target)):
            raise ValueError("not an http:// URL")
        self._url = url
        host, port = Destination.parse(url["authority"].decode())
        return host, port or 80

    async def refuse(self, status: HTTPStatus, reason: str) -> None:
        """Answers with an error.

        The reason is in the status line too, which is all that clients show of a tunnel that failed.
        """
        body = reason.encode("ascii", "replace")
        headers = [_CLOSE, (b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body))]
        await self._client.send(h11.Response(status_code=status, headers=headers, reason=body))
        with suppress(h11.LocalProtocolError):  # the answer to HEAD has no body
            await self._client.send(h11.Data(body), h11.EndOfMessage())
        await self._linger()

    async def relay(self, stream: ByteStream) -> None:
        server = HttpSide(stream, h11.CLIENT, self._put_off_deadline)
        await (self._tunnel(server) if self._url is None else self._forward(server, self._url))

    async def _tunnel(self, server: HttpSide) -> None:
        await self._client.send(h11.Response(status_code=200, headers=[], reason=b"Connection established"))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._client.copy_bytes, server)
            await server.copy_bytes(self._client)

    async def _forward(self, server: HttpSide, url: re.Match[bytes]) -> None:
        # Host comes from the URL that was checked, or one listed name could front for every site at its address.
        headers = [(b"Host", url["authority"]), *_end_to_end(self._request), _CLOSE]
        target = url["rest"] if url["rest"].startswith(b"/") else b"/" + url["rest"]
        await server.send(h11.Request(method=self._request.method, target=target, headers=headers))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._upload, server)
            await self._download(server)
            tasks.cancel_scope.cancel()
        await self._linger()

    async def _upload(self, server: HttpSide) -> None:
        with suppress(anyio.BrokenResourceError):  # a server may answer without reading it all
            await self._client.copy_body(server)
            while await self._client.read():
                pass
            self.scope.cancel()  # the client has given up

    async def _download(self, server: HttpSide) -> None:
        while isinstance(head := await server.receive(), h11.InformationalResponse):
            if head.status_code == HTTPStatus.CONTINUE:
                await self._client.send(h11.InformationalResponse(status_code=head.status_code, headers=[]))
        if not isinstance(head, h11.Response):
            raise ConnectionError("The server sent no HTTP response.")
        headers = [*_end_to_end(head), _CLOSE]
        await self._client.send(h11.Response(status_code=head.status_code, headers=headers, reason=head.reason))
        await server.copy_body(self._client)

    async def _linger(self) -> None:
        """Reads until the client closes.

        One that is still sending would otherwise meet a broken pipe, and never read the answer.
        """
        await self._client.stream.send_eof()
        self._client.on_data = lambda: None
        self.scope.deadline = anyio.current_time() + HEAD_SECONDS
        while await self._client.read():
            pass

    def _put_off_deadline(self) -> None:
        self.scope.deadline = anyio.current_time() + IDLE_SECONDS


def _end_to_end(head: h11.Request | h11.Response) -> Iterator[tuple[bytes, bytes]]:
    # With both, the next parser could disagree with this one about where the body ends.
    is_chunked = any(name == b"transfer-encoding" for name, _ in head.headers)
    dropped = _HOP_BY_HOP | {b"content-length"} if is_chunked else _HOP_BY_HOP
    return ((name, value) for name, value in head.headers.raw_items() if name.lower() not in dropped)
