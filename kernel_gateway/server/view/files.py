"""Moves files between the view and a session, in messages that are small enough for a host to carry."""

from collections.abc import AsyncIterator

import anyio
from msgspec import Struct

from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import FileError
from kernel_gateway.server.view.cells import audit
from kernel_gateway.server.view.requests import Download, Upload
from kernel_gateway.sessions.session import Session
from kernel_gateway.tools.context import LOCAL_CALLER

PIECE_BYTES = 600_000  # some hosts refuse a result over 1 MB. A multiple of 3, so that pieces of base64 can be joined.

_REQUEST_BYTES = 2**14  # of an upload's request, beside the file


class Piece(Struct, frozen=True, omit_defaults=True):
    """A piece of a delivered file, and where the next starts. A file that the view cannot carry has only a `link`."""

    name: str
    data: bytes = b""
    next: int | None = None
    link: str | None = None


class ViewFiles:
    """One caller's downloads and uploads. Its methods raise GatewayError, worded for the person."""

    def __init__(self, settings: Settings, caller: str) -> None:
        self._file_mb = settings.view.file_mb
        self._is_local = caller == LOCAL_CALLER
        self._downloading = ""  # the delivery that was last put on record
        self.upload_bytes = self._file_mb * 2**20
        if not self._is_local:
            request_bytes = settings.http.limits_for(caller).request_mb * 2**20
            self.upload_bytes = min(self.upload_bytes, (request_bytes - _REQUEST_BYTES) // 4 * 3)

    def for_larger(self, session: Session) -> str:
        """Says how to add a file that is too large for the view."""
        if self._is_local:
            return f"For a larger one, run: kernel-gateway put {session.handle} FILE"
        return f"Send a larger one to the gateway with PUT /files/NAME, for the session {session.handle}."

    async def download(self, session: Session, request: Download) -> Piece:
        delivery, file = await session.files.open_delivery(request.id)
        with file:
            is_carried = request.can_save and delivery.size <= self._file_mb * 2**20
            if not is_carried and not delivery.expires:
                too_large = f"The view carries files of up to {self._file_mb} MB (view.file_mb)."
                cause = too_large if request.can_save else "This chat cannot save files."
                raise FileError(f"{cause} The file is already on your disk, at {delivery.location}")
            if request.offset == 0 or self._downloading != delivery.id:
                details = {"delivered_by_cell": delivery.cell, "bytes": delivery.size}
                await audit(session, request.tool, request.cell, details, "copied" if is_carried else "linked")
                self._downloading = delivery.id
            if not is_carried:
                return Piece(delivery.name, link=delivery.location)
            file.seek(start := min(request.offset, delivery.size))
            data, end = await anyio.to_thread.run_sync(file.read, PIECE_BYTES), start + PIECE_BYTES
        return Piece(delivery.name, data, end if end < delivery.size else None)

    async def upload(self, session: Session, request: Upload) -> str:
        """Returns the name that the file got, as the view gave it. The session records it, and tells the model."""
        if len(request.data) > self.upload_bytes:
            raise FileError(f"The view takes files of up to {self.upload_bytes:,} bytes. {self.for_larger(session)}")

        async def chunks() -> AsyncIterator[bytes]:
            yield request.data

        return await session.files.put(request.name, chunks(), len(request.data))
