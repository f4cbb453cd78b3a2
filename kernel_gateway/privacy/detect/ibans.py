"""International bank account numbers."""

import re
from collections.abc import Iterator
from functools import cache

from kernel_gateway.privacy.text.scanned import ScannedText, Span

_IBAN = r"\b[A-Za-z]{2}\d\d(?:[ -]?[A-Za-z0-9]{4}){2,7}(?:[ -]?[A-Za-z0-9]{1,3})?"
_MIN_DIGITS = 8
_is_hexadecimal = re.compile("[0-9A-F]+").fullmatch
_UNLISTED = re.compile(r"(?![0-9A-F]+$)[A-Z]{2}\d\d[A-Z]{0,4}\d{12,}").fullmatch  # of a country that has no IBANs yet
_LOOSE = re.compile(r"[A-Z]{2}\d\d(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){3,7}(?: \d{1,3})?)\b")


def find(scanned: ScannedText) -> Iterator[Span]:
    if scanned.digit_count < _MIN_DIGITS:
        return
    text = scanned.text
    for start, end in scanned.scan(_IBAN):
        layout = _layout(text[start : start + 2].upper())
        # The country gives the length, which tells the number from the word after it.
        if layout and (exact := layout.match(text, start)) and _is_iban(scanned, exact):
            yield Span(start, exact.end(), "IBAN")
        elif layout and text.startswith(("...", " ..."), end) and text[start : start + 2].isupper():
            yield Span(start, text.index("...", end) + 3, "IBAN", whole=False)
        elif (loose := _LOOSE.match(text, start)) and (
            scanned.role(*loose.span()) == "IBAN" or ((layout or _UNLISTED(loose[0])) and _has_checksum(loose[0]))
        ):
            yield Span(start, loose.end(), "IBAN")


def _is_iban(scanned: ScannedText, found: re.Match[str]) -> bool:
    """Tells whether text in a country's layout is an IBAN.

    One with a wrong checksum is still someone's, unless it could be a hexadecimal digest.
    """
    is_distinct = found[0].isupper() and not _is_hexadecimal(found[0])
    return is_distinct or _has_checksum(found[0]) or scanned.role(*found.span()) == "IBAN"


def _has_checksum(number: str) -> bool:
    from stdnum.iso7064 import mod_97_10

    compact = number.replace(" ", "").replace("-", "").upper()
    return mod_97_10.is_valid(compact[4:] + compact[:4])


@cache
def _layout(country: str) -> re.Pattern[str] | None:
    from stdnum import numdb

    if not (structure := numdb.get("iban").info(country)[0][1].get("bban")):
        return None
    classes = {"n": "[0-9]", "a": "[A-Za-z]", "c": "[A-Za-z0-9]"}
    parts = (f"(?:[ -]?{classes[sort]}){{{count}}}" for count, sort in re.findall(r"(\d+)!([nac])", structure))
    return re.compile(rf"....{''.join(parts)}(?![A-Za-z0-9])")
