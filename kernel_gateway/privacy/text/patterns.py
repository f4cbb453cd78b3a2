"""Building and running patterns over text without its accents, so that RE2 can search one byte for each character."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from kernel_gateway.privacy.text.scanned import ScannedText, compiled

_UNDECOMPOSED = dict(zip("ßøØæÆðÐþÞº°ª", "soOaAdDtTooa", strict=True))
_PLAIN_LETTERS = "".join(
    _UNDECOMPOSED.get(character) or unicodedata.normalize("NFD", character)[0] for character in map(chr, range(256))
).encode("ascii", "replace")


def unaccented(scanned: ScannedText) -> bytes:
    """Returns the text as ASCII with the same offsets: é is e, ß is one s, and a character outside Latin-1 is `?`."""
    if scanned.text.isascii():
        return scanned.ascii
    return scanned.text.replace("\u2019", "'").encode("latin-1", "replace").translate(_PLAIN_LETTERS)


def any_of(words: str, *, capitals: bool = False) -> str:
    """Returns a pattern for any of these words, longest first. With `capitals`, each may also start with a capital."""
    listed = words.split()
    listed += [word.capitalize() for word in listed] if capitals else []
    return f"(?:{'|'.join(map(re.escape, sorted(listed, key=len, reverse=True)))})"


def scan(pattern: str, letters: bytes) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each match, in time linear in the text."""
    return (match.span() for match in compiled(pattern).finditer(letters))


@cache
def local(pattern: str) -> re.Pattern[bytes]:
    """Compiles a pattern for Python's `re`, to look closely at one place. That is done when it is first needed."""
    return re.compile(pattern.encode())
