"""Ranks entries for a query."""

from collections.abc import Sequence
from pathlib import Path

import anyio

from kernel_gateway.config.search import Search
from kernel_gateway.tools.search.entry import Entry
from kernel_gateway.tools.search.lexical import Lexical, weigh


class Searcher:
    def __init__(self, settings: Search, state_dir: Path) -> None:
        self._entries: dict[Entry, int] = {}
        self._lexical = Lexical()

    async def run(self) -> None:
        await anyio.sleep_forever()

    async def rank(self, entries: Sequence[Entry], query: str, limit: int, server: str | None = None) -> list[Entry]:
        for entry in entries:
            if entry not in self._entries:
                self._lexical.add(self._entries.setdefault(entry, len(self._entries)), weigh(entry))
        among = {self._entries[entry]: entry for entry in entries if server in (None, entry.server)}
        scores = self._lexical.scores(query, among.keys())
        return [among[number] for number in sorted(scores, key=lambda number: -scores[number])[:limit]]
