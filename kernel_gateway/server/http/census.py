"""How many sessions are in the state folder. Only a folder that has changed since the last count is read again."""

import os
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio

from kernel_gateway.errors import JournalError
from kernel_gateway.journal.store import SessionFolder
from kernel_gateway.sessions.registry import SessionRegistry

RECOUNT_SECONDS = 600


class _Seen(NamedTuple):
    modified_ns: int
    state: str | None
    caller: str


class Census:
    def __init__(self, sessions: SessionRegistry) -> None:
        self.asleep = Counter[str | None]()  # by state: `hibernated` or `closed`
        self.unclosed = Counter[str]()  # by caller. Between counts, whoever starts or closes one keeps this true.
        self._sessions = sessions
        self._root = sessions.services.store.root
        self._seen: dict[str, _Seen] = {}
        self._counting = anyio.Lock()

    async def run(self) -> None:
        """Finds what has expired, and what other processes have done."""
        while True:
            with suppress(OSError):
                await self.count()
            await anyio.sleep(RECOUNT_SECONDS)

    async def count(self) -> None:
        async with self._counting:
            before = self.unclosed.copy()
            awake = {session.folder.path.name: session.header.caller for session in self._sessions.awake()}
            self.asleep, hibernated = await anyio.to_thread.run_sync(self._scan, awake, abandon_on_cancel=True)
            self.unclosed.subtract(before)  # leaves the changes that were made meanwhile
            self.unclosed += hibernated + Counter(awake.values())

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
