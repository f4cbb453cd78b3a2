"""Finds the start of a seen value that was cut off with an ellipsis or by a slice."""

import re
from collections.abc import Iterator

from kernel_gateway.privacy.learn.seen import SeenValues
from kernel_gateway.privacy.prose import lexicon
from kernel_gateway.privacy.text.scanned import ScannedText, Span
from kernel_gateway.privacy.text.words import ORDINARY, PLAIN

ELLIPSIS = re.compile(r"\.\.\.|…")
_ELLIPSES = re.compile(r"\.\.\."), re.compile("…")  # each alone is found many times as fast
_CELL = re.compile(r"(?:(?!  |\.\.\.)[^\"|\t\0])*")
_WORD = re.compile(r"\w+")
_REACH = 100
_WORD_PART = r"[a-z][a-z\d]*"
_NO_VERSION = r"[a-z](?:[a-z][a-z\d]*)?"  # as `v2` would be
# The start of an e-mail address with its `@`. At the end of a line, a word that is written as the start of one is. At
# the very end, any word. So is a long word that is a whole string, or has only a count beside it.
_AFTER = " \t\n\"',;|)]}"
_MAY_BE_SLICED = (
    rf"""(?im){_WORD_PART}(?:[._+-][a-z\d]+)*@[a-z\d-]*\.?(?:$|[ \t"',;|)\]])"""
    rf"""|{_NO_VERSION}(?:[._+-][a-z\d]+)+["']?$|[a-z][a-z\d._+-]{{5,}}["']?\n?\z"""
    r"""|(?-i:["'][a-z][a-z\d.]{7,}["'][,)\]}]|^[a-z][a-z\d.]{7,} +\d+$)"""
)
MIN_SLICED_CHARS = 6


def find(scanned: ScannedText, seen_values: SeenValues, folded: str) -> Iterator[Span]:
    yield from _with_ellipsis(scanned, seen_values, folded)
    for start, end in scanned.scan(_MAY_BE_SLICED) if seen_values.has_emails else ():
        start += scanned.text[start] in "\"'"
        shown = scanned.text[start:end].partition(" ")[0].rstrip(_AFTER)
        key = folded[start : start + len(shown)].replace(" ", "")
        if len(key) < MIN_SLICED_CHARS or not seen_values.starts_an_email(key):
            continue
        # A word may be a name, which has a token of its own, or the mailbox of an office such as `billing`.
        is_word = shown.rstrip(".").isalpha() and (seen_values.phrases.kinds.get(key) or lexicon.look_up(key).is_common)
        if not is_word and scanned.stands_alone(start, start + len(shown)):
            yield Span(start, start + len(shown), "EMAIL", whole=False)


def _with_ellipsis(scanned: ScannedText, seen_values: SeenValues, folded: str) -> Iterator[Span]:
    text = scanned.text
    for ellipsis in (found for pattern in _ELLIPSES for found in pattern.finditer(text)):
        stop = ellipsis.start()
        # pandas escapes a value's own line breaks.
        if not folded[max(0, stop - 3) : stop].strip() or scanned.raw[scanned.raw_offset(stop) - 1] == "\n":
            continue
        cell = _CELL.match(scanned.before(stop, _REACH)[::-1])
        words = list(_WORD.finditer(folded, stop - (cell.end() if cell else 0), stop))
        for index, first in enumerate(words):
            key = "".join(word[0] for word in words[index:])
            if seen_values.phrases.kinds.get(key):
                break
            shown = text[first.start() : stop]
            if not _gives_away(shown, key) or not (kind := seen_values.kind_starting(key)):
                continue
            if " " not in shown if kind == "EMAIL" else not shown.islower() or len(key) >= 10:
                yield Span(first.start(), ellipsis.end() + text.startswith("....", stop), kind, whole=False)
                break


def _gives_away(shown: str, key: str) -> bool:
    """Tells whether a clipped text is distinctive enough to give a value away.

    `Loading...` starts some surname, and `3.14159...` some phone number.
    """
    if key.isdigit():
        return bool(re.fullmatch(r"\d{8,}|\d{2,4}(?:(?:[ -]|\) ?)\d{2,4}){2,}[ -]?\d?", shown))
    if key in PLAIN or key in ORDINARY or shown.endswith("ing"):
        return False
    if shown.isalpha() and not shown.istitle():
        return len(key) >= 8 or (len(key) >= 5 and not lexicon.look_up(key).is_common)
    return len(key) >= (4 if shown.isalpha() else 6)
