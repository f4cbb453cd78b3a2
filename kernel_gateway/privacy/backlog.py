"""Tool results that have not been learned from yet.

Most are never printed, so a result is read only when a text could be quoting it. For a large one, a single search of
its bytes for the text's unusual words settles that.
"""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import re2

from kernel_gateway.privacy import births, phones
from kernel_gateway.privacy.clipped import ELLIPSIS
from kernel_gateway.privacy.folding import fold
from kernel_gateway.privacy.mentions import POSTCODE_LABEL
from kernel_gateway.privacy.names import LONG_WORD_CHARS
from kernel_gateway.privacy.spans import Subject
from kernel_gateway.privacy.words import PLAIN

MAX_BYTES = 64 * 2**20
_MAX_RESULTS = 2000
_SEARCHED_BYTES = 2**17
_MAX_SEARCHES, _MAX_CLUES, _MAX_TEXT_CHARS, _MAX_TOOL_WORDS = 3, 24, 20_000, 10_000

# A session's handle, a count of calls, and short JSON keys.
_NO_CLUE = re.compile(rf'\bs_[\w-]{{20,}}|\bx\d+\b|"[a-z]{{1,{LONG_WORD_CHARS - 1}}}":|\b[a-z]{{1,2}}\b')
_NUMBER = re.compile(rf"(?<![\d.])(?!\d+\.\d+(?![\d.]))\d(?:[ ().-]{{0,2}}\d){{{phones.MIN_DIGITS - 1},}}")
_BETWEEN = r"[ '\x{2019}.,_+()/-]*"


@dataclass(eq=False)
class _Result:
    data: bytes
    lacks: set[str] = field(default_factory=set)
    searches: int = 0


class Backlog:
    def __init__(self, learn: Callable[[list[bytes]], None]) -> None:
        self._learn = learn
        self.results: list[_Result] = []
        self._bytes = 0
        self._tool_words: set[str] = set()
        self._lock = threading.Lock()
        self._learning_much = threading.Lock()

    def add(self, data: bytes) -> None:
        with self._lock:
            self.results.append(_Result(data))
            self._bytes += len(data)
        if self._bytes > MAX_BYTES or len(self.results) > _MAX_RESULTS:
            self.clear()

    @property
    def is_large(self) -> bool:
        return self._bytes >= _SEARCHED_BYTES

    def expect_tool(self, name: str) -> None:
        """Notices name the tools that were called, which is no sign of anything personal."""
        if name not in self._tool_words and len(self._tool_words) < _MAX_TOOL_WORDS:
            self._tool_words.add(name)

    def clear(self) -> None:
        self._take(self.results[:])

    def clear_for(self, subject: Subject) -> None:
        """Learns from every result that this text might quote."""
        clues = self._clues(subject)
        if clues is None:
            self.clear()
        elif clues:
            self._take([result for result in self.results[:] if _might_have(result, clues)])

    def _take(self, results: list[_Result]) -> None:
        """A result stays listed until it is learned, so that another thread never masks without it."""
        if small := [result for result in results if len(result.data) < _SEARCHED_BYTES]:
            self._take_now(small)
        for result in results:
            if len(result.data) >= _SEARCHED_BYTES:
                with self._learning_much:
                    if result in self.results:
                        self._take_now([result])

    def _take_now(self, results: list[_Result]) -> None:
        self._learn([result.data for result in results])
        taken = set(results)
        with self._lock:
            self.results = [result for result in self.results if result not in taken]
            self._bytes = sum(len(result.data) for result in self.results)

    def _clues(self, subject: Subject) -> set[str] | None:
        """Any seen value in the text has one of these in it. None if they cannot be listed."""
        text = subject.text
        if len(text) > _MAX_TEXT_CHARS or not text.isascii() or ELLIPSIS.search(text):
            return None
        if births.could_be_in(subject) or (subject.digit_count and subject.has(POSTCODE_LABEL)):
            return None
        rest = " ".join(word for word in text.split() if word.rstrip(".,:") not in self._tool_words)
        clues = set(fold(_NO_CLUE.sub(" ", rest)).split()) - PLAIN
        if not subject.fields.added:
            clues = {clue for clue in clues if not clue.isdigit()}
        if subject.digit_count >= phones.MIN_DIGITS:
            clues.update(phones.digits_of(number).lstrip("0")[-9:] for number in _NUMBER.findall(text))
            clues.update(number[-9:] for number in re.findall(r"(?<![\d.])\d{7,}", text))
        return None if len(clues) > _MAX_CLUES else clues


def _might_have(result: _Result, clues: set[str]) -> bool:
    data = result.data
    if len(data) < _SEARCHED_BYTES:
        return True
    if not (clues := clues - result.lacks):
        return False
    result.searches += 1
    if result.searches > _MAX_SEARCHES or (b"\\" in data and b"\\u" in data):
        return True
    if any("ss" in clue for clue in clues) and "ß".encode() in data:
        return True
    letter = "{}" if data.isascii() else r"[{}\x{{C0}}-\x{{24F}}\x{{1E00}}-\x{{1EFF}}][\x{{300}}-\x{{36F}}]*"
    patterns = [_BETWEEN.join(clue) for clue in clues if clue.isdigit()]
    if words := [_BETWEEN.join(map(letter.format, clue)) for clue in clues if not clue.isdigit()]:
        # A whole word, in a string that is not a key.
        patterns.append(rf'(?:[^a-z0-9]|\\[nrt])(?:{"|".join(words)})(?:[^a-z0-9"][^"]*)?"(?:[^:]|$)')
    if re2.search(f"(?i){'|'.join(patterns)}".encode(), data):
        return True
    result.lacks |= clues
    return False
