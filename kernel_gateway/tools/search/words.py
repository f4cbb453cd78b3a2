"""Text as the terms that it is searched by."""

import re
import unicodedata

import Stemmer

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\u0e00-\u0e7f"  # Japanese, Chinese, Korean and Thai
# Slow to compile, so that is left until it is used.
_WORD = rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)"
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile("[\u0300-\u036f]")
_STEMMER = Stemmer.Stemmer("english")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|。|\n[ \t]*\n")
_STOP_WORDS = frozenset(
    """a an and any are as at be been but by can could did do does for from had has have how i if in into is it its me
    my of on or our please s should so some such t than that the their them then there these they this those to us was
    we were what when where which who will with would you your""".split()
)


def spaced(identifier: str) -> str:
    """Returns an identifier as separate words: `getUser_byID` becomes `get User by ID`."""
    return " ".join(_HUMP.sub(" ", "".join(word)) for word in re.findall(_WORD, identifier))


def first_sentence(text: str) -> str:
    return _SENTENCE_END.split(text.strip(), maxsplit=1)[0]


def terms(text: str) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    words: list[str] = []
    for unspaced, word in re.findall(_WORD, text):
        if unspaced:
            words += (unspaced[start : start + 2] for start in range(max(1, len(unspaced) - 1)))
        else:
            words.append(word.lower())
            if not word.islower() and len(parts := _HUMP.split(word)) > 1:  # GitHub is both one word and two
                words += map(str.lower, parts)
    stems: list[str] = _STEMMER.stemWords([word for word in words if word not in _STOP_WORDS])
    return stems
