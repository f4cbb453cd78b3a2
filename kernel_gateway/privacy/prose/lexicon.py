"""Which words are given names, surnames or everyday English, by the lists in `mimesis` and `faker`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec

from kernel_gateway.privacy.text.folding import without_accents
from kernel_gateway.privacy.text.words import NOT_IN_NAMES, ORDINARY, PLAIN, RARELY_NAMES

_ENGLISH_LOCALES = ("en", "en-ca")
_SURNAME_LOCALES = ("en", "de-at", "es", "es-mx", "fr", "it", "pl", "pt", "sv")
_LOCALES = (*_ENGLISH_LOCALES, *"cs da de de-at de-ch el es es-mx fi fr hr it nl no pl pt ru sv tr".split())
_MANY_LANGUAGES, _LONG_NAME_CHARS = 3, 5
_ENGLISH_ENDINGS = tuple("tion tions sion ment ments ency ancy ity ness ology ware ical".split())
_Names = list[str] | dict[str, list[str]]  # some are listed by gender


class Word(NamedTuple):
    """Whether a word can be a given name, a surname or everyday English. One that is in no list is none of these."""

    is_given: bool
    is_surname: bool
    is_common: bool


NO_NAME = Word(False, False, True)


class _Lists(msgspec.Struct):
    names: _Names = []
    surnames: _Names = []
    words: list[str] = []


class _WordSet:
    """Words in one string for each pair of first letters, which takes a tenth of a set's memory."""

    def __init__(self, lists: Iterable[_Names]) -> None:
        self._groups = groups = defaultdict[str, str](str)
        for listed in lists:
            words = listed if isinstance(listed, list) else chain.from_iterable(listed.values())
            for word in set(spelling("\n".join(words)).split("\n")):
                groups[word[:2]] += f"<{word}>"

    def count(self, word: str) -> int:
        """Returns how many of the lists have the word."""
        return self._groups.get(word[:2], "").count(f"<{word}>")

    def __contains__(self, word: str) -> bool:
        return self.count(word) > 0


class _Lexicon:
    def __init__(self) -> None:
        frequent = _frequent_given_names()
        self.given = _WordSet(chain([frequent], (_read(locale, "person").names for locale in _LOCALES)))
        self.surnames = _WordSet(_read(locale, "person").surnames for locale in _SURNAME_LOCALES)
        self.english_given = _WordSet([frequent, *(_read(locale, "person").names for locale in _ENGLISH_LOCALES)])
        self.english_surnames = _WordSet([_read("en", "person").surnames])
        self.english = _WordSet([_read("en", "text").words])


@lru_cache(2048)
def look_up(word: str) -> Word:
    """Says what a word can be. The lists are read at the first call that needs them."""
    key = spelling(word)
    if key in PLAIN or key in NOT_IN_NAMES:
        return NO_NAME
    if "-" in key:
        first, last = map(look_up, key.split("-", 1))
        return Word(first.is_given and last.is_given, last.is_surname, first.is_common and last.is_common)
    lexicon = _lexicon()
    languages, is_ordinary = lexicon.given.count(key), key in ORDINARY or key in RARELY_NAMES
    if not is_ordinary and not _is_english(key):
        is_given, is_surname = languages > 0, key in lexicon.surnames
        return Word(is_given, is_surname, not (is_given or is_surname) and key.endswith(_ENGLISH_ENDINGS))
    # The list of English words has the most frequent names in it as well. A short word is a name in some language.
    is_given, is_surname = key in lexicon.english_given or languages >= _MANY_LANGUAGES, key in lexicon.english_surnames
    if is_ordinary or is_given or is_surname:
        return Word(is_given, is_surname, is_ordinary)
    is_long = len(key) >= _LONG_NAME_CHARS
    return Word(is_long and languages > 0, is_long and key in lexicon.surnames, True)


def is_given_anywhere(word: str) -> bool:
    """Tells whether any language has this given name, however common a word it is."""
    return (key := spelling(word)) not in PLAIN and key not in NOT_IN_NAMES and key in _lexicon().given


def _is_english(key: str) -> bool:
    english = _lexicon().english
    return key in english or (len(key) > 5 and key.endswith("s") and key[:-1] in english)


def spelling(text: str) -> str:
    """Returns the text in lower case and without accents, as the lists and most e-mail addresses have it."""
    if text.isascii():
        return text.lower()
    return without_accents(text.lower())


def _read(locale: str, topic: str) -> _Lists:
    return msgspec.json.decode((_folder("mimesis") / "datasets" / locale / f"{topic}.json").read_bytes(), type=_Lists)


def _frequent_given_names() -> list[str]:
    """Returns the most frequent given names in the USA. The English lists of `mimesis` lack many, such as Jane."""
    source = (_folder("faker") / "providers" / "person" / "en_US" / "__init__.py").read_text("utf-8")
    return re.findall(r'\("(\w+)", ', source[source.index("first_names_female =") : source.index("last_names =")])


def _folder(name: str) -> Path:
    """Returns a package's folder. Reading its lists as files takes far less time and memory than importing it."""
    package = find_spec(name)
    if not (package and package.origin):
        raise ModuleNotFoundError(f"{name} is not installed", name=name)
    return Path(package.origin).parent


_lexicon = cache(_Lexicon)
