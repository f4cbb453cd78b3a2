"""Ranks entries for a query: exact names first, then by their words and, with a model, their meaning."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

import anyio
import anyio.lowlevel

from kernel_gateway.config.tables import SearchSettings
from kernel_gateway.errors import ConfigError
from kernel_gateway.tools.search.entry import MAX_INDEXED, Entry
from kernel_gateway.tools.search.lexical import Lexical
from kernel_gateway.tools.search.semantic import Semantic

_EXTRA = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_MAX_QUERY_CHARS = 1000
_WORDS_WEIGHT = 0.2  # what the best match of words adds to a cosine similarity
_SERVER_WEIGHT = 0.3
_CROWDING = 0.92  # for each better match on the same server
_MAX_CROWDED = 5
_MIN_SIMILARITY = 0.2  # for an entry that shares no word with the query


class Searcher:
    """Ranks tools and skills for a query, by their words and, if a model is available, their meaning."""

    def __init__(self, settings: SearchSettings, state_dir: Path) -> None:
        missing = [] if settings.ranking == "lexical" else [name for name in _EXTRA if not find_spec(name)]
        if missing and settings.ranking == "semantic":
            raise ConfigError(
                f'search.ranking is "semantic", but {missing[0]} is not installed. '
                'Install "mcp-kernel-gateway[semantic]", or set it to "lexical".'
            )
        self._semantic = None if missing or settings.ranking == "lexical" else Semantic(settings, state_dir)
        self._lexical = Lexical()

    async def run(self) -> None:
        """Serves the model, if there is one, until it is cancelled."""
        if self._semantic:
            await self._semantic.run()

    def expect(self, entries: Iterable[Entry]) -> None:
        """Starts the model on entries that are likely to be searched. Without a model they are not even read."""
        if self._semantic:
            self._semantic.want(list(entries))

    async def prepare(self, entries: Sequence[Entry]) -> bool:
        """Waits until the entries are fully indexed, and says whether they will be ranked by meaning."""
        await self._indexed(entries)
        return bool(entries and self._semantic and await self._semantic.similarities(entries, "", wait=True))

    async def rank(self, entries: Sequence[Entry], query: str, limit: int) -> list[Entry]:
        """Returns the entries that best match a query, best first.

        `entries` may differ from call to call; only new ones are indexed.
        """
        query = query[:_MAX_QUERY_CHARS].strip().encode(errors="replace").decode()
        if not query or not entries:
            return list(entries[:limit])
        lexical = await self._indexed(entries)
        numbers = [lexical.numbers[entry] for entry in entries]
        among = dict(zip(numbers, entries, strict=True))
        scores = lexical.scores(query, among.keys())
        if self._semantic and (similarities := await self._semantic.similarities(entries, query)):
            scale = _WORDS_WEIGHT / max(scores.values(), default=1)
            scores = {
                number: similarity + scale * scores.get(number, 0)
                for number, similarity in zip(numbers, similarities, strict=True)
                if similarity >= _MIN_SIMILARITY or number in scores
            }
        else:
            scores = _weighed_by_server(scores, among)
        name = query.strip("`'\"").removesuffix("()")
        named = lexical.named(name, among.keys())
        named.sort(key=lambda n: (name != among[n].name, name not in among[n].names(), -scores.get(n, 0)))
        best = heapq.nlargest(limit, filter(scores.__contains__, among), key=scores.__getitem__)
        return [among[number] for number in dict.fromkeys(named + best)][:limit]

    async def _indexed(self, entries: Sequence[Entry]) -> Lexical:
        if len(self._lexical.numbers) > max(MAX_INDEXED, 2 * len(entries)):
            self._lexical = Lexical()
        lexical = self._lexical
        for entry in [entry for entry in entries if entry not in lexical.numbers]:
            lexical.add(entry)
            # Other sessions wait for one entry at most. A thread would hold the GIL for far longer at a time.
            await anyio.lowlevel.checkpoint()
        return lexical


def _weighed_by_server(scores: dict[int, float], among: dict[int, Entry]) -> dict[int, float]:
    """Returns the scores, raised by how well each entry's server matches and lowered for its better matches.

    Words alone miss the topic, which a server's other tools supply. Yet no one server should fill the list.
    """
    sizes = Counter(entry.server for entry in among.values())
    matches: defaultdict[str, list[int]] = defaultdict(list)
    for number, entry in among.items():
        if number in scores:
            matches[entry.server].append(number)
    weighed = {}
    for server, numbers in matches.items():
        topic = _SERVER_WEIGHT * sum(map(scores.__getitem__, numbers)) / sizes[server]
        for place, number in enumerate(sorted(numbers, key=scores.__getitem__, reverse=True)):
            weighed[number] = (scores[number] + topic) * _CROWDING ** min(place, _MAX_CROWDED)
    return weighed
