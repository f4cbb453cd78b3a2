"""The strings of records that a text shows, as in `{'name': 'Ann Lee'}`.

Their words, such as `Street`, are all over a large result, but the strings themselves lead to the few pieces that the
records came from. Once those are read, a string that is masked from end to end needs nothing from the other pieces.
"""

import re
from collections.abc import Callable

import re2

from kernel_gateway.privacy.text.folding import fold
from kernel_gateway.privacy.text.scanned import ScannedText, Span
from kernel_gateway.privacy.text.words import PLAIN

_MAX_TEXT_CHARS, _MAX_QUOTES = 20_000, 200
_STRING = re.compile(r"""(?:': |": ?)(['"])([^'"\\\n]{1,200})\1(?=[,}\n])""")


def quotes_in(scanned: ScannedText) -> set[str]:
    """Returns the records' strings in a text, written as JSON. Only those that are likely to be rare are returned."""
    if len(scanned.raw) > _MAX_TEXT_CHARS or scanned.text != scanned.raw:
        return set()
    strings = (match[2].encode(errors="replace").decode() for match in _STRING.finditer(scanned.text))
    quotes = {f'"{it}"' for it in strings if len(words := fold(it).split()) > 1 and not PLAIN.issuperset(words)}
    return quotes if len(quotes) <= _MAX_QUOTES else set()


def finder(quotes: set[str]) -> Callable[[bytes], bool]:
    """Returns a function that tells whether some JSON has one of these strings."""
    search = re2.compile(b"|".join(re2.escape(quote.encode()) for quote in quotes)).search
    return lambda data: search(data) is not None


def without_masked(scanned: ScannedText, spans: list[Span]) -> ScannedText:
    """Returns the text without the records' strings that are masked from end to end."""
    masked = {(span.start, span.end) for span in spans if span.whole}
    rest = _STRING.sub(lambda it: it[0].replace(it[2], "") if it.span(2) in masked else it[0], scanned.text)
    return ScannedText(rest, scanned.fields)
