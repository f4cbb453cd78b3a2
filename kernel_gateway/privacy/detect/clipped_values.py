"""Finds the start of a seen value that was cut off with an ellipsis or by a slice."""

import re
from collections.abc import Iterator

from kernel_gateway.privacy.learn.seen import SeenValues
from kernel_gateway.privacy.prose import lexicon
from kernel_gateway.privacy.prose.candidates import merged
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
_IS_GROUPED = re.compile(r"\d+|\d{1,4}(?:(?:[ -]|\) ?| \()\d{1,8}){2,}[ )-]*|\d\d \d{4,}[ -]?").fullmatch
_STARTS_ADDRESS = re.compile(r"\b[^\W_a-z]")
_STEM_REACH = 24
_ENDS_CELL = re.compile(r"  |[\"|\t\n\0]|'(?!\w)|$")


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


def sliced_addresses(scanned: ScannedText, seen_values: SeenValues, found: list[Span]) -> Iterator[Span]:
    """Yields the starts of seen addresses that stand near other personal values, as `address[:15]` gives in a row."""
    text, folded, has_stem, done = scanned.text, scanned.folded, seen_values.phrases.has_stem, 0
    taken = bytearray(len(text))
    for start, end, _, _ in found:
        taken[start:end] = b"\1" * (end - start)
    for low, high in merged(sorted((span.start - _REACH, span.end + _REACH) for span in found), 0):
        for start in map(re.Match.start, _STARTS_ADDRESS.finditer(text, max(0, low), high)):
            if not taken[start] and start >= done and has_stem(folded[start : start + _STEM_REACH].replace(" ", "")):
                done = _end_of_slice(scanned, seen_values, start)
                if done > start:
                    yield Span(start, done, "ADDRESS", whole=False)


def _end_of_slice(scanned: ScannedText, seen_values: SeenValues, start: int) -> int:
    """Returns the end of the words that spell a telling start of a seen address, or `start` if there are none."""
    text, key, longest, end = scanned.text, "", "", start
    cell_end = _ENDS_CELL.search(text, start, start + _REACH)
    for word in _WORD.finditer(scanned.folded, start, cell_end.start() if cell_end else start):
        key += word[0]
        if seen_values.kind_starting(key) == "ADDRESS" and scanned.ends_alone(word.end()):
            longest, end = key, word.end()
    if not seen_values.phrases.has_stem(longest) or seen_values.phrases.kinds.get(longest):  # it was judged already
        return start
    words = scanned.folded[start:end].split()
    is_everyday = all(word.isalpha() and lexicon.look_up(word).is_common for word in words)
    return start if is_everyday or longest.isdigit() else end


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
            if shown.islower() and " " not in shown and seen_values.starts_an_email(key):
                kind = "EMAIL"  # a name starts the same way, but is written with a capital
            if " " not in shown if kind == "EMAIL" else not shown.islower() or len(key) >= 10:
                yield Span(first.start(), ellipsis.end() + text.startswith("....", stop), kind, whole=False)
                break


def _gives_away(shown: str, key: str) -> bool:
    """Tells whether a clipped text is distinctive enough to give a value away.

    `Loading...` starts some surname, and `3.14159...` some phone number.
    """
    if key.isdigit():
        return bool(_IS_GROUPED(shown)) and len(key) >= (8 if shown.isdigit() else 6)
    if key in PLAIN or key in ORDINARY or shown.endswith("ing"):
        return False
    if shown.isalpha() and not shown.istitle():
        return len(key) >= 8 or (len(key) >= 5 and not lexicon.look_up(key).is_common)
    return len(key) >= (4 if shown.isalpha() else 6)
