"""The latitude and longitude of an address that the session has seen, where a text shows the two together."""

import re
from collections.abc import Collection, Container, Iterator

from kernel_gateway.privacy.text.scanned import ScannedText, Span

_DEGREES = r"\d{1,3}\.\d{3,17}"
_ANY = re.compile(rf"(?<![\d.]){_DEGREES}(?![\d.])")
_PAIR = re.compile(rf"(?<![\d.])({_DEGREES})(?=\D{{1,24}}({_DEGREES})(?![\d.]))")
_KEPT_DIGITS = 4  # after the point: about ten metres, so that a rounded form matches too


def keys(values: Collection[str]) -> list[str]:
    """Returns the latitudes and longitudes in some values, rounded to the form in which they are remembered."""
    return [_key(degrees) for degrees in _ANY.findall(" ".join(values))]


def find(scanned: ScannedText, seen: Container[str]) -> Iterator[Span]:
    for pair in _PAIR.finditer(scanned.text):
        if _key(pair[1]) in seen and _key(pair[2]) in seen:
            yield from (Span(*pair.span(group), "ADDRESS") for group in (1, 2))


def clues_in(text: str) -> set[str]:
    """Returns digits that the result which a pair came from must have."""
    return {first[: first.index(".") + _KEPT_DIGITS].replace(".", "") for first, _ in _PAIR.findall(text)}


def _key(degrees: str) -> str:
    return f"{float(degrees):.{_KEPT_DIGITS}f}"
