"""Tool results that have not been learned from yet.

Most are never printed, so they wait until the session is quiet, or until a text could be quoting them. Then only the
pieces that have one of the text's unusual words are read.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice

from kernel_gateway.privacy.json_pieces import PIECE_BYTES, cut
from kernel_gateway.privacy.learn.prefilter import searcher

MAX_BYTES = 64 * 2**20
_MAX_RESULTS, _MAX_SEEN = 10_000, 100_000
_BATCH_RESULTS, _BATCHED_BYTES = 50, 1000  # small results are read far faster together
# A result is learned once searching it has cost as much as learning would. These costs are in bytes learned.
_LOOK_COST, _LEAST_SEARCH_COST, _SEARCHES_PER_READ = 64, 100, 20


@dataclass(eq=False, slots=True)
class _Result:
    """A tool result, or a piece of one. `lacks` has the clues not found in it, and `spent` the cost of searching it."""

    data: bytes
    pieces: list["_Result"] | None = None  # made when a search first finds something in a large one
    lacks: frozenset[str] = frozenset()
    spent: int = 0
    is_learned: bool = False


class Backlog:
    """The tool results that wait to be learned from.

    A result stays listed until it is learned, so that another thread never masks without it.
    """

    def __init__(self, learn: Callable[[list[bytes]], None]) -> None:
        self._learn = learn
        self.results: dict[_Result, None] = {}  # oldest first
        self._bytes = 0
        self._seen: set[int] = set()
        self._lock = threading.Lock()

    @property
    def is_large(self) -> bool:
        return self._bytes >= PIECE_BYTES

    def is_large_for(self, clues: set[str] | None) -> bool:
        """Tells whether much of the backlog has yet to be searched for these clues. None stands for anything."""
        if not clues or not self.is_large:
            return clues is None and self.is_large
        results = (result for result in list(self.results) if not clues <= result.lacks)
        pieces = (piece for result in results for piece in result.pieces or [result] if not piece.is_learned)
        return sum(len(piece.data) for piece in pieces if not clues <= piece.lacks) >= PIECE_BYTES

    def has_room_for(self, data: bytes) -> bool:
        return len(self.results) < _MAX_RESULTS and self._bytes + len(data) <= MAX_BYTES

    def add(self, data: bytes) -> None:
        digest, result = hash(data), _Result(data)  # 64 bits, under a key that is random for each process
        with self._lock:
            if digest in self._seen:
                return
            if len(self._seen) >= _MAX_SEEN:
                self._seen.clear()
            self._seen.add(digest)
            self.results[result] = None
            self._bytes += len(data)
        # When the backlog is full, learn from the new result at once, so that a small one never waits for a large one.
        if len(self.results) > _MAX_RESULTS:
            with self._lock:
                latest = list(islice(reversed(self.results), _BATCH_RESULTS))
            self._take([result, *(it for it in latest if it is not result and len(it.data) < _BATCHED_BYTES)])
        elif self._bytes > MAX_BYTES:
            self._take([result])

    def learn_all(self) -> None:
        """Learns from every waiting result."""
        self._take(list(self.results))

    def learn_for(
        self, clues: set[str] | None, searcher: Callable[[set[str]], Callable[[bytes], bool]] = searcher
    ) -> None:
        """Learns from every result that might have one of these clues. None stands for anything."""
        if clues is None or (clues and not self.is_large):
            self.learn_all()
        elif clues:
            is_needed = partial(_is_needed, frozenset(clues), searcher(clues))
            self._take(list(filter(is_needed, list(self.results))), is_needed)

    def _take(self, results: list[_Result], is_needed: Callable[[_Result], bool] = bool) -> None:
        """Learns from the needed pieces of these results, and drops each result that is wholly learned.

        Threads that need the same pieces share the work, and at worst both read one.
        """
        batch, size = list[_Result](), 0
        for result in results:
            if result.pieces is None and len(result.data) > 2 * PIECE_BYTES:
                pieces = list(map(_Result, cut(result.data).pieces))
                with self._lock:
                    result.pieces = result.pieces or pieces
            for piece in filter(is_needed, result.pieces) if result.pieces else [result]:
                if not piece.is_learned:
                    batch.append(piece)
                    size += len(piece.data)
                if size >= PIECE_BYTES:
                    self._read(batch)
                    batch, size = [], 0
        self._read(batch)
        with self._lock:
            for result in results:
                if result in self.results and all(piece.is_learned for piece in result.pieces or [result]):
                    del self.results[result]
                    self._bytes -= len(result.data)

    def _read(self, pieces: list[_Result]) -> None:
        self._learn([piece.data for piece in pieces])
        for piece in pieces:
            piece.is_learned = True


def _is_needed(clues: frozenset[str], might_have: Callable[[bytes], bool], result: _Result) -> bool:
    if result.is_learned:
        return False
    if clues <= result.lacks:
        result.spent += _LOOK_COST
        return result.spent > len(result.data)
    if result.pieces:
        return True  # each piece is judged separately
    result.spent += max(_LEAST_SEARCH_COST, len(result.data) // _SEARCHES_PER_READ)
    if result.spent > len(result.data) or might_have(result.data):
        return True
    result.lacks = result.lacks | clues if result.lacks else clues
    return False
