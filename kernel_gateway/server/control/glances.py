"""An operator's looks at a session's variables and files. None but a download makes the agent wait."""

import secrets
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import anyio

from kernel_gateway.control import requests
from kernel_gateway.control.connection import Connection
from kernel_gateway.control.views import Listing
from kernel_gateway.errors import SessionError
from kernel_gateway.sessions import looks
from kernel_gateway.sessions.chores import ChoreError, Download
from kernel_gateway.sessions.session import Session
from kernel_gateway.sessions.streaming import Lens
from kernel_gateway.wire.chores import Chore, Completions

_FRESH_SECONDS = 3  # while no cell runs, only a thread or a reset changes anything
_REST_PER_WORK = 10
_LISTING_PATIENCE, _TYPING_PATIENCE = 0.3, 2


class _Seen:
    def __init__(self) -> None:
        self.cells = -1
        self.stale_at = 0.0
        self.listing: Listing[Any] = Listing("busy")


class Glances:
    def __init__(self) -> None:
        self._seen = WeakKeyDictionary[Session, dict[type, _Seen]]()

    async def listing(self, session: Session, request: requests.ListVariables | requests.ListFiles) -> Listing[Any]:
        seen = self._seen.setdefault(session, {}).setdefault(type(request), _Seen())
        if session.live and session.live.cells == seen.cells and anyio.current_time() < seen.stale_at:
            return seen.listing
        look = looks.variables if isinstance(request, requests.ListVariables) else looks.files
        async with session.glance(0 if session.live and session.live.running else _LISTING_PATIENCE) as live:
            if live is not None:
                started = anyio.current_time()
                rows = await look(live.interpreter("python"), live.recorder.vault.mask)
                live.recorder.commit()
                now = anyio.current_time()
                seen.cells, seen.stale_at = live.cells, now + max(_FRESH_SECONDS, _REST_PER_WORK * (now - started))
                seen.listing = Listing("current", list(rows.items), rows.more)
                return seen.listing
        return Listing("busy", seen.listing.items, seen.listing.more)

    async def assist(self, session: Session, request: requests.Complete | requests.Inspect) -> Completions | str:
        """Nothing is found while a cell runs, or if the kernel takes too long."""
        code, cursor = request.code, max(0, min(request.cursor, len(request.code)))
        found = Completions([], [], cursor, cursor) if isinstance(request, requests.Complete) else ""
        async with session.glance(_TYPING_PATIENCE) as live:
            if live is not None:
                kernel, show = live.interpreter("python"), Lens(live.recorder.vault, reveals=request.reveal).show
                with suppress(SessionError):
                    if isinstance(request, requests.Complete):
                        found = await looks.complete(kernel, show, code, cursor)
                    else:
                        found = await looks.inspect(kernel, show, code, cursor, request.detail)
                live.recorder.commit()
        return found


async def download(session: Session, file_id: str, connection: Connection) -> None:
    """By way of a file, so that a slow browser does not hold the session."""
    path = session.folder.path / f"download-{secrets.token_hex(4)}"
    try:
        async with session.turn() as live:
            kernel = await live.ready("python")
            try:
                await kernel.upload(Chore("read", subject=file_id), path, kernel.spec.quota.disk_mb)
            except ChoreError as error:
                reason = "it is no longer there" if "FileNotFoundError" in str(error) else str(error)
                raise SessionError(live.recorder.mask(f"The file could not be read, because {reason}.")) from None
        with Download(path) as file:
            path.unlink()
            while not (chunk := file.read()).is_last:
                await connection.answer(chunk.data)
    finally:
        path.unlink(missing_ok=True)
