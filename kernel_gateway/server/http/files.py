"""The service's `/files`: the links of delivered files, and uploads into a session's workspace."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from email.utils import formatdate
from urllib.parse import quote

import anyio
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse
from starlette.types import Message, Send

from kernel_gateway.errors import FileError, GatewayError, JournalError, NoRoomError
from kernel_gateway.gateway import Gateway
from kernel_gateway.journal import files as on_record
from kernel_gateway.journal.records import Delivery
from kernel_gateway.journal.session_folder import UnknownSessionError
from kernel_gateway.privacy.text.folding import without_accents
from kernel_gateway.server.http.auth import Auth
from kernel_gateway.server.http.caller import HttpCaller, calls
from kernel_gateway.server.http.refusal import HttpRefusalError, require_method
from kernel_gateway.sessions.live_slots import OverloadError

SESSION_HEADER = "Kernel-Gateway-Session"  # not in the address, which proxies log

_LINK = re.compile("(?P<folder>[0-9a-f]{32})(?P<id>[0-9a-f]{32})")
_SILENCE_SECONDS = 60
_NEVER_A_PAGE = {
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-store",
    "Referrer-Policy": "no-referrer",
}


class _Attachment(FileResponse):
    chunk_size = 2**20


class FileRoutes:
    """Serves a delivered file to whoever may open its link, and takes a caller's uploads."""

    def __init__(self, gateway: Gateway, auth: Auth, caller: Callable[[str], HttpCaller]) -> None:
        self._gateway = gateway
        self._auth = auth
        self._caller = caller

    async def serve(self, request: Request, name: str, send: Send) -> None:
        require_method(request, "GET", "HEAD", "PUT")
        await (self._upload if request.method == "PUT" else self._download)(request, name, send)

    async def _download(self, request: Request, link: str, send: Send) -> None:
        is_open = self._gateway.settings.files.links_open_to == "anyone"
        person = None if is_open else await self._auth.person(request)
        found = await anyio.to_thread.run_sync(self._find, link)
        if found is None or person not in (None, found[0]):
            raise HttpRefusalError(404, "link", "This link has expired, or is not yours. Ask for the file again.")
        owner, delivery = found
        made = formatdate(delivery.expires - self._gateway.settings.files.link_hours * 3600, usegmt=True)
        async with self._caller(owner).quota.admitted():
            calls.info("download", extra={"fields": {"caller": owner, "session": link[:32], "cell": delivery.cell}})
            headers = _NEVER_A_PAGE | {"Content-Disposition": _disposition(delivery.name), "Last-Modified": made}
            response = _Attachment(delivery.path, headers=headers, media_type="application/octet-stream")
            is_whole = False

            async def send_part(message: Message) -> None:
                nonlocal is_whole
                if message["type"] == "http.response.start":
                    is_whole = message["status"] == 200 and request.method == "GET"
                elif is_whole and person and not message.get("more_body") and not await request.is_disconnected():
                    self._note_fetched(owner, link[:32], delivery)  # with no person, it could be a chat's preview
                await send(message)

            await response(request.scope, request.receive, send_part)

    def _note_fetched(self, owner: str, session_id: str, delivery: Delivery) -> None:
        if folder := self._gateway.store.folder_named(session_id):
            folder.note_fetched(delivery.id)
            self._caller(owner).stored.note_use(session_id)

    def _find(self, link: str) -> tuple[str, Delivery] | None:
        """Returns a link's caller and its delivery, if the link works."""
        if (parts := _LINK.fullmatch(link)) is None:
            return None
        folder = self._gateway.store.folder_named(parts["folder"])
        if folder is None or not (folder.links / parts["id"]).exists():
            return None
        with suppress(JournalError), folder.read() as journal:
            for delivery in on_record.deliveries(journal):
                if delivery.id == parts["id"] and on_record.is_in_place(delivery) and (header := journal.header()):
                    return header.caller, delivery
        return None

    async def _upload(self, request: Request, name: str, send: Send) -> None:
        caller = self._caller(await self._auth.caller(request))
        async with caller.quota.admitted():
            if not (handle := request.headers.get(SESSION_HEADER)):
                raise HttpRefusalError(400, "upload", f"Give the session's handle in the header {SESSION_HEADER}.")
            size = int(length) if (length := request.headers.get("content-length")) else None
            try:
                session = self._gateway.sessions.get(handle, caller=caller.name)
                if caller.stored.is_due:
                    await caller.stored.update()
                caller.admit_file(size or 0)
                try:
                    stored = await session.files.put(name, _body(request, caller), size)
                finally:
                    caller.stored.note_use(session.id)
            except OverloadError as error:
                raise HttpRefusalError(429, "upload", str(error), {"Retry-After": f"{error.seconds:.0f}"}) from None
            except UnknownSessionError:
                raise HttpRefusalError(404, "upload", "You have no open session with that handle.") from None
            except GatewayError as error:
                status = 413 if isinstance(error, NoRoomError) else 400 if isinstance(error, FileError) else 409
                raise HttpRefusalError(status, "upload", str(error)) from None
            await JSONResponse({"name": stored}, 201)(request.scope, request.receive, send)


def _disposition(name: str) -> str:
    """Names an attachment, in ASCII too for clients such as curl."""
    in_ascii = re.sub(r"[^\w .()-]", "_", without_accents(name), flags=re.ASCII)
    return f"attachment; filename=\"{in_ascii}\"; filename*=utf-8''{quote(name)}"


async def _body(request: Request, caller: HttpCaller) -> AsyncIterator[bytes]:
    chunks, size = aiter(request.stream()), 0
    while True:
        with anyio.move_on_after(_SILENCE_SECONDS) as waiting:
            chunk = await anext(chunks, None)
        if waiting.cancelled_caught:
            message = f"No part of the file came for {_SILENCE_SECONDS} s."
            raise HttpRefusalError(408, "slow_body", message, {"Connection": "close"})
        if chunk is None:
            return
        if "content-length" not in request.headers:
            caller.admit_file(size := size + len(chunk))
        yield chunk
