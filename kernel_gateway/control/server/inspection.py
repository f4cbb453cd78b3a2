"""An operator's inspection of a session's variables and files. It never makes the agent wait."""

from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import anyio
from msgspec.structs import replace

from kernel_gateway.control import requests
from kernel_gateway.control.views import Listing
from kernel_gateway.errors import SessionError
from kernel_gateway.sessions.kernels.inspection import VariableRows
from kernel_gateway.sessions.session import Session
from kernel_gateway.wire.chores import Completions

_FRESH_SECONDS = 3  # while no cell runs, only a thread or a reset changes anything
_REST_PER_WORK = 10


class _CachedListing:
    """The last listing of one kind for one session, or why it failed."""

    def __init__(self) -> None:
        self._cells = -1
        self._stale_at = 0.0
        self._listing: Listing[Any] = Listing("busy")
        self._failure = ""

    def expire(self) -> None:
        self._stale_at = 0.0

    async def get(self, session: Session, request: requests.ListVariables | requests.ListFiles) -> Listing[Any]:
        activity = session.activity
        if not (activity and activity.cells == self._cells and anyio.current_time() < self._stale_at):
            await session.start_kernels()
            started = anyio.current_time()
            try:
                rows = await (
                    session.variables() if isinstance(request, requests.ListVariables) else session.list_files()
                )
                if rows is None:
                    return replace(self._listing, state="busy")
                lost = rows.lost if isinstance(rows, VariableRows) else []
                self._listing, self._failure = Listing("current", list(rows.items), rows.more, lost), ""
            except SessionError as error:
                self._failure = str(error)
            now, activity = anyio.current_time(), session.activity
            self._cells = activity.cells if activity else -1
            self._stale_at = now + max(_FRESH_SECONDS, _REST_PER_WORK * (now - started))
        if self._failure:
            raise SessionError(self._failure)
        return self._listing


class InspectionCache:
    """Lists variables and files, but not again until a cell has run or some time has passed."""

    def __init__(self) -> None:
        self._cached = WeakKeyDictionary[Session, dict[type, _CachedListing]]()

    async def listing(self, session: Session, request: requests.ListVariables | requests.ListFiles) -> Listing[Any]:
        cached = self._cached.setdefault(session, {}).setdefault(type(request), _CachedListing())
        return await cached.get(session, request)

    def expire(self, session: Session) -> None:
        """Has a session's next listings made afresh."""
        for cached in self._cached.get(session, {}).values():
            cached.expire()


async def assist(session: Session, request: requests.Complete | requests.Inspect) -> Completions | str:
    """Completes or explains the code at the cursor. It finds nothing while a cell runs, or if the kernel is slow."""
    code, cursor = request.code, max(0, min(request.cursor, len(request.code)))
    found: Completions | str | None = None
    await session.start_kernels()
    with suppress(SessionError):
        if isinstance(request, requests.Complete):
            found = await session.complete(code, cursor, reveals=request.reveal)
        else:
            found = await session.inspect(code, cursor, request.detail, reveals=request.reveal)
    return found or (Completions([], [], cursor, cursor) if isinstance(request, requests.Complete) else "")
