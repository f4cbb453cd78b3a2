"""The bytes that one caller has in the state folder, and the cap on them."""

import logging
import math
import re
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from kernel_gateway.errors import JournalError, NoRoomError
from kernel_gateway.gateway import Gateway
from kernel_gateway.journal.folder_size import Part, parts_of, size_of
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.server.http.session_counts import RECOUNT_SECONDS, SessionCounts
from kernel_gateway.wire.files import readable_size

logger = logging.getLogger(__name__)

_MB = 2**20
_NEAR = 1024 * _MB  # with less room than this, a request waits for what has changed to be measured
_FASTEST_GROWTH = 1024 * _MB  # bytes a second
_PAUSE_PER_WORK = 10
_WAIT_SECONDS, _SAVE_SECONDS = 5, 4
_MAX_NAMED = 5
_FREES_ROOM = re.compile(r"\s*(#|//) *free room\b", re.IGNORECASE)
_BY_CELL = "To delete files, variables or skills, send a cell whose first line is `# free room`."
_BY_ACTION = (
    "manage_session's reset deletes a session's variables, and close its files too. Its purge also deletes the links "
    "and recorded outputs of a session, open or closed."
)
_BY_OPERATOR = (
    "Each of these works on the session whose handle you pass. If you lack the handle, the user must ask the gateway's "
    "operator to erase the session or raise the cap."
)


class _Measured(NamedTuple):
    parts: Counter[Part]
    stamp: tuple[float, float] | None  # None if it was awake, and so could change without a sign
    handle: str  # known only where a refusal may name it


class StoredBytes:
    """Keeps count of one caller's stored bytes, and refuses new work past its cap. It never stops a save.

    Folders are measured in a thread: more often the nearer the cap is, and only those that can have changed.
    """

    def __init__(self, gateway: Gateway, caller: str, counts: SessionCounts, tasks: TaskGroup) -> None:
        self._gateway = gateway
        self._caller = caller
        self._counts = counts
        self._tasks = tasks
        self._folders: dict[str, _Measured] = {}
        self._touched: set[str] = set()
        self._parts = Counter[Part]()
        self._used = self._cap = 0
        self._awake_due = self._all_due = -math.inf
        self._least_while_freeing: int | None = None
        self._has_freed = False  # whether a cell that frees room has been let in since the last measurement
        self._measuring = anyio.Lock()
        self._next: anyio.Event | None = None  # the end of a measurement that has not begun
        self.reload()

    def reload(self) -> None:
        self._cap = self._gateway.settings.http.limits_for(self._caller).stored_mb * _MB
        self._awake_due = -math.inf

    def note_use(self, session_id: str) -> None:
        """Has a session's folder measured next time."""
        self._touched.add(session_id)

    @property
    def is_due(self) -> bool:
        return self._cap - self._used < _NEAR or time.monotonic() >= self._awake_due

    async def update(self) -> None:
        """Measures what may have changed. It waits for that, a few seconds at most, only if the cap is near."""
        if (done := self._next) is None:
            done = self._next = anyio.Event()
            self._tasks.start_soon(self._measure, done)
        if self._cap - self._used < _NEAR:
            with anyio.move_on_after(_WAIT_SECONDS):
                await done.wait()

    def require_room(self, size: int = 0) -> None:
        """Raises NoRoomError if the caller is past its cap, or would be with that many more bytes."""
        if self._used + size > self._cap:
            raise self._refusal("The file does not fit" if size else "Nothing was done", _BY_CELL)

    def admit_code(self, code: str) -> None:
        """Raises NoRoomError past the cap, unless the cell says that it frees room and those before it have."""
        if self._used <= self._cap:
            return
        least = min(self._used, self._least_while_freeing or self._used)
        if self._used > least + max(_MB, self._cap // 100):
            raise self._refusal("Nothing was run", "A cell that was to free room took more, so no further one runs.")
        if not _FREES_ROOM.match(code):
            raise self._refusal("Nothing was run", _BY_CELL)
        self._least_while_freeing, self._has_freed = least, True

    def _refusal(self, outcome: str, about_cells: str) -> NoRoomError:
        parts = ", ".join(f"{part} {readable_size(size)}" for part, size in self._parts.most_common() if size)
        largest = ", ".join(
            f"{it.handle} ({readable_size(it.parts.total())})" for it in self._largest().values() if it.handle
        )
        where = f"The largest sessions: {largest}." if largest else _BY_OPERATOR
        return NoRoomError(
            f"{outcome}: you have {readable_size(self._used)} stored ({parts}), and may have "
            f"{readable_size(self._cap)} (stored_mb = {self._cap // _MB}). Nothing is lost. {about_cells} {_BY_ACTION} "
            f"{where}"
        )

    def _largest(self) -> dict[str, _Measured]:
        return dict(sorted(self._folders.items(), key=lambda pair: -pair[1].parts.total())[:_MAX_NAMED])

    async def _measure(self, done: anyio.Event) -> None:
        try:
            async with self._measuring:
                self._next = None
                if self._has_freed and self._used > self._cap:
                    await self._save_what_was_freed()
                await self._measure_now()
        except Exception:  # it must not end the service
            logger.exception("Measuring what caller '%s' has stored failed", self._caller)
        finally:
            done.set()

    async def _save_what_was_freed(self) -> None:
        """Saves the sessions in which a cell may have deleted variables, which take their room until the next save."""
        sessions = [session for session in self._gateway.sessions.awake() if session.caller == self._caller]
        self._has_freed = any(session.is_busy for session in sessions)
        with anyio.move_on_after(_SAVE_SECONDS):
            for session in sessions:
                if not session.is_busy:
                    self._touched.add(session.id)
                    await session.save_now()

    async def _measure_now(self) -> None:
        started, was_over = time.monotonic(), self._used > self._cap
        is_wide = started >= self._awake_due
        # Past the cap, what an operator has erased and what has expired must count at once.
        is_whole = is_wide and (was_over or started >= self._all_due)
        stored = self._folders.keys() | await self._counts.folders_of(self._caller) if is_whole else set()
        awake = {session.id for session in self._gateway.sessions.awake() if session.caller == self._caller}
        changed, self._touched = self._touched, set()
        if is_wide:
            changed |= awake | {name for name, it in self._folders.items() if it.stamp is None}
        if not (changed or is_wide):
            return
        self._folders, self._parts = await anyio.to_thread.run_sync(
            self._read, changed, stored, awake, abandon_on_cancel=True
        )
        self._used, now = self._parts.total(), time.monotonic()
        if is_wide:
            room = self._cap - self._used - _NEAR
            self._awake_due = now + max(min(room / _FASTEST_GROWTH, RECOUNT_SECONDS), (now - started) * _PAUSE_PER_WORK)
        if is_whole:
            self._all_due = now + RECOUNT_SECONDS
        if self._used <= self._cap:
            self._least_while_freeing = None
        elif not was_over:
            largest = ", ".join(f"{name} ({readable_size(it.parts.total())})" for name, it in self._largest().items())
            message = "Caller '%s' has %s stored, past its stored_mb. Its largest folders, for `sessions rm`: %s"
            logger.warning(message, self._caller, readable_size(self._used), largest)

    def _read(
        self, changed: set[str], stored: set[str], awake: Collection[str]
    ) -> tuple[dict[str, _Measured], Counter[Part]]:
        """Measures the `changed` folders, and those of the `stored` ones that show a sign of change.

        Past the cap, it erases the links that have been downloaded.
        """
        settings, store, folders = self._gateway.settings, self._gateway.store, dict(self._folders)
        for name in changed | stored:
            known = folders.pop(name, None)
            if (folder := store.folder_named(name)) is None:
                continue
            folder.erase_expired_links()
            handle = known.handle if known else _handle_of(folder) if settings.sessions.listable else ""
            stamp = None if name in awake else (folder.changed("."), folder.changed(folder.links.name))
            if known is None or name in changed or known.stamp != stamp:
                known = _Measured(parts_of(folder, settings.limits.disk_mb * _MB), stamp, handle)
            folders[name] = known
        if self._total(folders).total() > self._cap:
            for name, known in folders.items():
                if known.parts["links"] and (folder := store.folder_named(name)) and folder.erase_fetched_links():
                    folders[name] = known._replace(parts=parts_of(folder, settings.limits.disk_mb * _MB))
        return folders, self._total(folders)

    def _total(self, folders: dict[str, _Measured]) -> Counter[Part]:
        total = Counter[Part]()
        for measured in folders.values():
            total.update(measured.parts)
        with suppress(OSError):
            total["skills"] = size_of(self._gateway.broker.skills(self._caller).folder)
        return total


def _handle_of(folder: SessionFolder) -> str:
    with suppress(JournalError), folder.read() as journal:
        return header.handle if (header := journal.header()) else ""
    return ""
