"""How many sessions are in the state folder. Only a folder that has changed since the last count is read again."""

import os
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio

from kernel_gateway.errors import JournalError
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.sessions.registry import SessionRegistry

RECOUNT_SECONDS = 600


class _Seen(NamedTuple):
    modified_ns: int
    state: str | None
    caller: str


class SessionCounts:
    """Counts the stored sessions, by state and by caller."""

    def __init__(self, sessions: SessionRegistry, root: Path) -> None:
        self.asleep = Counter[str | None]()  # by state: `hibernated` or `closed`
        self._unclosed = Counter[str]()  # by caller
        self._sessions = sessions
        self._root = root
        self._seen: dict[str, _Seen] = {}
        self._counting = anyio.Lock()
        self._has_counted = anyio.Event()

    def unclosed(self, caller: str) -> int:
        return self._unclosed[caller]

    async def folders_of(self, caller: str) -> set[str]:
        """Returns the names of a caller's folders that were not awake at the last count."""
        await self._has_counted.wait()
        return {name for name, seen in self._seen.items() if seen.caller == caller}

    def note_change(self, caller: str, change: int) -> None:
        """Keeps a caller's number right between counts, when it starts or closes a session."""
        self._unclosed[caller] += change

    async def run(self) -> None:
        """Counts again from time to time, to find what has expired, and what other processes have done."""
        while True:
            with suppress(OSError):
                await self.count()
            self._has_counted.set()
            await anyio.sleep(RECOUNT_SECONDS)

    async def count(self) -> None:
        async with self._counting:
            before = self._unclosed.copy()
            awake = {session.id: session.caller for session in self._sessions.awake()}
            self.asleep, hibernated = await anyio.to_thread.run_sync(self._scan, awake, abandon_on_cancel=True)
            self._unclosed.subtract(before)  # leaves the changes that were made meanwhile
            self._unclosed += hibernated + Counter(awake.values())

    def _scan(self, awake: Collection[str]) -> tuple[Counter[str | None], Counter[str]]:
        seen = {}
        for name in os.listdir(self._root):
            if name not in awake:
                with suppress(OSError):
                    seen[name] = self._look(self._root / name)
        self._seen, found = seen, seen.values()
        return Counter(it.state for it in found), Counter(it.caller for it in found if it.state == "hibernated")

    def _look(self, path: Path) -> _Seen:
        if (known := self._seen.get(path.name)) and known.modified_ns == path.stat().st_mtime_ns:
            return known
        state, caller = None, ""
        with suppress(JournalError), SessionFolder(path).read() as journal:
            if header := journal.header():
                state, caller = "closed" if header.closed else "hibernated", header.caller
        return _Seen(path.stat().st_mtime_ns, state, caller)  # afterwards, since SQLite makes files even to read
