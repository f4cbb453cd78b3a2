"""Runs of capitalised words, and the part of one that could be a person's name."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from kernel_gateway.privacy.prose.lexicon import Word, look_up
from kernel_gateway.privacy.text.patterns import any_of
from kernel_gateway.privacy.text.scanned import Span
from kernel_gateway.privacy.text.words import NOT_A_PERSON, ORDINARY

_CAPITAL = f"[{''.join(filter(str.isupper, map(chr, range(0x460))))}]"
_SMALL = rf"[^\W\d_{_CAPITAL[1:-1]}]"
# These are what follows a word's first letter. `re` skips quickly to a pattern that starts with a set of characters.
_PART = rf"(?:(?:['\u2019]|(?<=M)a?c|(?<=[DL])[aei]){_CAPITAL})?{_SMALL}++"
_WORD_END = r"(?![\w@(]|\.\w|-\d|['\u2019]t\b)"
_WORD = rf"(?:(?:{_PART}(?:-{_CAPITAL}{_PART}){{0,2}}|{_CAPITAL}{{2,}}+){_WORD_END}|\.|(?= {_CAPITAL}))"
_PARTICLES = any_of("van von der den de del della di da das do dos du la le ter ten bin ibn al el zu")
_MAX_WORDS, _MAX_RUN_WORDS, _MAX_RUN_CHARS = 4, 8, 100
_NAME, _OTHER_VALUE = b"\1", b"\2"
_RUN = rf"{_CAPITAL}(?<![\w@].){_WORD}(?: (?:{_PARTICLES} ){{0,2}}{_CAPITAL}{_WORD}){{0,{_MAX_RUN_WORDS - 1}}}"
_INFLECTED = re.compile(r"(?:[dgklmnprt]s|.{4}ing)$")
_INITIAL = Word(False, False, False)
_MIN_CAPITALS = 4  # a shorter word in capitals is an abbreviation


class NameWord(NamedTuple):
    """One word of a possible name, and its place in the text."""

    start: int
    end: int
    text: str

    @property
    def is_initial(self) -> bool:
        return len(self.text.rstrip(".")) == 1

    @property
    def word(self) -> Word:
        return _INITIAL if self.is_initial else look_up(self.text)


class Candidates:
    """The runs of capitalised words in one text, but for those that are masked already."""

    def __init__(self, text: str, found: list[Span]) -> None:
        self.text = text
        self._taken = bytearray(len(text))
        for start, end, kind, _ in found:
            self._taken[start:end] = (_NAME if kind == "NAME" else _OTHER_VALUE) * (end - start)

    def between(self, start: int, end: int) -> Iterator[list[NameWord]]:
        """Yields the runs that begin between these offsets."""
        for run in _compiled(_RUN).finditer(self.text, max(0, start), end + _MAX_RUN_CHARS):
            if run.start() >= end:
                return
            if self.is_new(*run.span()) and (" " in run[0] or not run[0].isupper()):
                yield _parts(run)

    def at(self, start: int) -> list[NameWord]:
        run = _compiled(_RUN).match(self.text, start)
        return _parts(run) if run else []

    def is_new(self, start: int, end: int) -> bool:
        """Tells whether a run is not yet masked, or extends a masked name.

        It is false within another value, such as a street that is called after someone.
        """
        return not self._taken[start] or (self._taken[start] == _NAME[0] and not self._taken[end - 1])


def is_organisation(run: list[NameWord]) -> bool:
    return any(part.text.lower() in NOT_A_PERSON for part in run)


def name_from(run: list[NameWord]) -> list[NameWord]:
    """Returns a run's first word and those after it that could continue a name, or nothing if it is an organisation."""
    name = run[:1]
    for part in run[1:]:
        if is_organisation([part]):
            return []
        if len(name) == _MAX_WORDS or not _continues(name, part):
            break
        name.append(part)
    while name and name[-1].is_initial:
        name.pop()
    return name


def is_listed(name: list[NameWord]) -> bool:
    """Tells whether the lists of names alone make it likely that these words are a name."""
    first, last = name[0].word, name[-1].word
    if len(name) == 1:
        return first.is_given and not first.is_common and name[0].text.istitle() and len(name[0].text) > 2
    if first.is_common:
        second = name[1].word
        return first.is_given and (second.is_surname or not second.is_common)
    return first.is_given or (last.is_surname and not last.is_common)


def is_unusual(name: list[NameWord]) -> bool:
    """Tells whether these are several words and none is everyday English, as with a name that no list has."""
    words = [part for part in name if not part.is_initial]
    is_english = any(part.word.is_common or part.text.isupper() or _INFLECTED.search(part.text) for part in words)
    return len(name) > 1 and not is_english


def merged(places: list[tuple[int, int]], gap: int) -> list[tuple[int, int]]:
    """Joins sorted stretches of text that are at most `gap` apart, so that nothing is searched twice."""
    joined = places[:1]
    for start, end in places:
        if start > joined[-1][1] + gap:
            joined.append((start, end))
        elif end > joined[-1][1]:
            joined[-1] = joined[-1][0], end
    return joined


def _continues(name: list[NameWord], part: NameWord) -> bool:
    if part.is_initial:
        return True
    if part.text.isupper() and len(part.text) < _MIN_CAPITALS and not name[0].text.isupper():
        return False
    word, last = part.word, name[-1]
    return (
        not word.is_common
        or word.is_surname
        or (part.text.lower() in ORDINARY and (last.is_initial or last.word.is_given))
    )


def _parts(run: re.Match[str]) -> list[NameWord]:
    parts, start = [], run.start()
    for word in run[0].split(" "):
        if word[0].isupper():
            parts.append(NameWord(start, start + len(word), word))
        start += len(word) + 1
    return parts


_compiled = cache(re.compile)
