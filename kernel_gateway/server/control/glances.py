"""An operator's looks at a session's variables and files. None but a download makes the agent wait."""

import tempfile
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import anyio

from kernel_gateway.control import requests
from kernel_gateway.control.connection import Connection
from kernel_gateway.control.views import Listing
from kernel_gateway.errors import SessionError
from kernel_gateway.sessions.kernels import inspection
from kernel_gateway.sessions.output.stream import Redactor
from kernel_gateway.sessions.session import Session
from kernel_gateway.wire.chores import CHUNK_BYTES, Completions

_FRESH_SECONDS = 3  # while no cell runs, only a thread or a reset changes anything
_REST_PER_WORK = 10
_LISTING_PATIENCE, _TYPING_PATIENCE = 0.3, 2


class _Seen:
    def __init__(self) -> None:
        self.cells = -1
        self.stale_at = 0.0
        self.listing: Listing[Any] = Listing("busy")
        self.failure = ""

    def again(self) -> Listing[Any]:
        if self.failure:
            raise SessionError(self.failure)
        return self.listing


class Glances:
    def __init__(self) -> None:
        self._seen = WeakKeyDictionary[Session, dict[type, _Seen]]()

    async def listing(self, session: Session, request: requests.ListVariables | requests.ListFiles) -> Listing[Any]:
        seen = self._seen.setdefault(session, {}).setdefault(type(request), _Seen())
        if session.awake and session.awake.cells == seen.cells and anyio.current_time() < seen.stale_at:
            return seen.again()
        look = inspection.variables if isinstance(request, requests.ListVariables) else inspection.files
        async with session.glance(0 if session.awake and session.awake.running else _LISTING_PATIENCE) as live:
            if live is not None:
                started = anyio.current_time()
                try:
                    rows = await look(live)
                    seen.listing, seen.failure = Listing("current", list(rows.items), rows.more), ""
                except SessionError as error:
                    seen.failure = str(error)
                live.recorder.commit()
                now = anyio.current_time()
                seen.cells, seen.stale_at = live.cells, now + max(_FRESH_SECONDS, _REST_PER_WORK * (now - started))
                return seen.again()
        return Listing("busy", seen.listing.items, seen.listing.more)

    async def assist(self, session: Session, request: requests.Complete | requests.Inspect) -> Completions | str:
        """Nothing is found while a cell runs, or if the kernel takes too long."""
        code, cursor = request.code, max(0, min(request.cursor, len(request.code)))
        found = Completions([], [], cursor, cursor) if isinstance(request, requests.Complete) else ""
        async with session.glance(_TYPING_PATIENCE) as live:
            if live is not None:
                kernel, show = (
                    live.kernels.kernel("python"),
                    Redactor(live.recorder.vault, reveals=request.reveal).show,
                )
                with suppress(SessionError):
                    if isinstance(request, requests.Complete):
                        found = await inspection.complete(kernel, show, code, cursor)
                    else:
                        found = await inspection.inspect(kernel, show, code, cursor, request.detail)
                live.recorder.commit()
        return found


async def download(session: Session, file_id: str, connection: Connection) -> None:
    """By way of a file, so that a slow browser does not hold the session."""
    with tempfile.TemporaryFile(dir=session.folder.path) as spool:
        async with session.turn() as live:
            await inspection.read(live, file_id, spool)
        spool.seek(0)
        while data := spool.read(CHUNK_BYTES):
            await connection.answer(data)
