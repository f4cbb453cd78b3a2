"""How many sessions are in the state folder. Only a folder that has changed since the last count is read again."""

import os
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from kernel_gateway.errors import JournalError
from kernel_gateway.journal.store import Folder, Store


class Census:
    def __init__(self, store: Store) -> None:
        self._root = store.root
        self._seen: dict[str, tuple[int, str | None]] = {}

    def count(self, awake: Collection[str]) -> Counter[str | None]:
        """Of those that are `hibernated` or `closed`, apart from the folders named. It blocks."""
        seen = {}
        for name in os.listdir(self._root):
            if name not in awake:
                with suppress(OSError):
                    seen[name] = self._look(self._root / name)
        self._seen = seen
        return Counter(state for _, state in seen.values())

    def _look(self, path: Path) -> tuple[int, str | None]:
        if (known := self._seen.get(path.name)) and known[0] == path.stat().st_mtime_ns:
            return known
        state = None
        with suppress(JournalError), Folder(path).read() as journal:
            if header := journal.header():
                state = "closed" if header.closed else "hibernated"
        return path.stat().st_mtime_ns, state  # afterwards, since SQLite makes files even to read
