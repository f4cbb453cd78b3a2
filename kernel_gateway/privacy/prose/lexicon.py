"""Which words are given names, surnames or everyday English, by the lists in the `mimesis` package."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import msgspec

from kernel_gateway.privacy.words import NOT_IN_NAMES, ORDINARY, PLAIN

_LOCALES = "en en-ca cs da de de-at de-ch el es es-mx fi fr hr it nl no pl pt ru sv tr".split()
_NO_ACCENTS = dict.fromkeys(range(0x300, 0x370))
_Names = list[str] | dict[str, list[str]]  # some are listed by gender


class Word(NamedTuple):
    """What a word can be. One that is in no list is none of these."""

    is_given: bool
    is_surname: bool
    is_common: bool


class _Lists(msgspec.Struct):
    names: _Names = []
    surnames: _Names = []
    words: list[str] = []


class _WordSet:
    """Words in one string for each pair of first letters, which takes a tenth of a set's memory."""

    def __init__(self) -> None:
        self._groups = defaultdict[str, str](lambda: "\n")

    def add(self, listed: _Names) -> None:
        words: Iterable[str] = listed if isinstance(listed, list) else map("\n".join, listed.values())
        groups = self._groups
        for word in spelling("\n".join(words)).split("\n"):
            groups[word[:2]] += word + "\n"

    def __contains__(self, word: str) -> bool:
        return f"\n{word}\n" in self._groups.get(word[:2], "")


class _Lexicon:
    def __init__(self) -> None:
        self.given, self.surnames, self.english_names, self.english = _WordSet(), _WordSet(), _WordSet(), _WordSet()
        self.english_surnames = _WordSet()
        for locale in _LOCALES:
            people = _read(locale, "person")
            self.given.add(people.names)
            self.surnames.add(people.surnames)
            if locale == "en":
                self.english_names.add(people.names)
                self.english_surnames.add(people.surnames)
        self.english.add(_read("en", "text").words)


@lru_cache(2048)
def look_up(word: str) -> Word:
    """Says what a word can be. The lists are read at the first call that needs them."""
    key = spelling(word)
    if key in PLAIN or key in NOT_IN_NAMES:
        return Word(False, False, True)
    lexicon = _lexicon()
    is_given, is_surname = key in lexicon.english_names, key in lexicon.english_surnames
    # The English list has the most frequent names in it as well.
    if key in ORDINARY or (not (is_given or is_surname) and _is_english(key)):
        return Word(is_given, is_surname, True)
    return Word(key.partition("-")[0] in lexicon.given, key.rpartition("-")[2] in lexicon.surnames, False)


def _is_english(key: str) -> bool:
    english = _lexicon().english
    return key in english or (len(key) > 5 and key.endswith("s") and key[:-1] in english)


def spelling(text: str) -> str:
    """The text in lower case and without accents, as the lists and most e-mail addresses have it."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFD", text.lower()).translate(_NO_ACCENTS)


def _read(locale: str, topic: str) -> _Lists:
    """Importing the package would take many times as long as reading its files."""
    package = find_spec("mimesis")
    if not (package and package.origin):
        raise ModuleNotFoundError("mimesis is not installed", name="mimesis")
    path = Path(package.origin).parent / "datasets" / locale / f"{topic}.json"
    return msgspec.json.decode(path.read_bytes(), type=_Lists)


_lexicon = cache(_Lexicon)
