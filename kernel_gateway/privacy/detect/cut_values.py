"""Finds the pieces that a cell's code has cut from seen values, as `name[:8]`, `phone[-4:]` and `split("@")[0]` do.

Many an ordinary word starts some name, so only a piece of the length that the code asks for counts.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

import re2

from kernel_gateway.privacy.learn.seen import SeenValues, is_telling_match
from kernel_gateway.privacy.prose import lexicon
from kernel_gateway.privacy.text.field_roles import CITY, OTHER
from kernel_gateway.privacy.text.scanned import ScannedText, Span
from kernel_gateway.privacy.text.words import ALSO_NAMES, NOT_IN_NAMES, PLAIN

_MIN_KEY_CHARS, _MAX_CLUES = 4, 200
_DIGITS_END = re.compile(r"\d(?!\w|[.,:/-]\d)")
_PLAIN_WORDS = re.compile(r"\w+(?:(?:[ '\u2019._+/-]|[.,] )\w+)*").fullmatch
_PHONE_DIGITS = re.compile(r"\d+(?:(?:[ .-]|\) ?)\d+)*").fullmatch
_MAILBOX = re.compile(r"(?<![\w@.+/-])[^\W\d_]\w*+(?:[.+-]\w++)*+(?![@(=])")
_DATE_OR_AMOUNT = re.compile(r"\d+\.\d\d?|(?:19|20)\d\d(?:-\d\d){0,2}").fullmatch
_PADDING = " .,-_'"


class Piece(NamedTuple):
    """A stretch of a text that could be one side of a value. `key` has its letters and digits, folded."""

    start: int
    end: int
    key: str
    side: Literal["start", "end", "mailbox"]


def pieces_in(scanned: ScannedText) -> Iterator[Piece]:
    """Yields what the code that printed a text could have cut from a personal value. Everyday words are left out."""
    text, asked = scanned.text, scanned.asked
    for size in asked.starts:
        for found in _starts(size, asked.takes_emails).finditer(text):
            start, shown = found.start(), found[1].rstrip(_PADDING)
            end = start + len(shown)
            if len(shown) >= size - 2 and _PLAIN_WORDS(shown) and not _is_everyday(scanned.folded[start:end].split()):
                yield Piece(start, end, scanned.folded[start:end].replace(" ", ""), "start")
    for end in map(re.Match.end, _DIGITS_END.finditer(text)) if asked.ends else ():
        for size in (size for size in asked.ends if size <= end):
            shown = text[end - size : end].lstrip(" .-()")
            start, key = end - len(shown), "".join(filter(str.isdigit, shown))
            is_whole = len(shown) >= size - 2 and _PHONE_DIGITS(shown) and not _DATE_OR_AMOUNT(shown)
            if is_whole and len(key) >= _MIN_KEY_CHARS and key.strip("0") and not _continues_a_number(text, start):
                yield Piece(start, end, key, "end")
    for word in _MAILBOX.finditer(text) if asked.has_mailboxes else ():
        is_a_name = word[0].isalpha() and not word[0].islower()  # it is judged as one
        if not is_a_name and not _is_everyday(words := scanned.folded[word.start() : word.end()].split()):
            yield Piece(*word.span(), "".join(words), "mailbox")


def find(scanned: ScannedText, seen_values: SeenValues) -> Iterator[Span]:
    """Yields the pieces that are of a seen value. One that is a whole value itself has been judged as that."""
    for piece in pieces_in(scanned):
        is_whole = seen_values.phrases.kinds.get(piece.key) and not scanned.text[piece.start].islower()
        kind = None if is_whole else _kind_of(piece, scanned, seen_values)
        if kind and scanned.role(piece.start, piece.end) not in (OTHER, CITY):
            yield Span(piece.start, piece.end, kind, whole=False)


def clues_in(scanned: ScannedText) -> set[str] | None:
    """Returns the pieces as clues for `finder`, or None if they cannot be searched for in a result's bytes."""
    clues = {f"{piece.key}*" for piece in pieces_in(scanned)}
    return clues if len(clues) <= _MAX_CLUES and all(map(str.isascii, clues)) else None


def finder(clues: set[str]) -> Callable[[bytes], bool]:
    """Returns a function that tells whether some JSON might have a value with one of these pieces."""
    search = re2.compile(("(?i)" + "|".join("[^a-z0-9]{0,2}".join(clue[:-1]) for clue in clues)).encode()).search
    return lambda data: search(data) is not None


@lru_cache(64)
def _starts(size: int, is_any_case: bool) -> re.Pattern[str]:
    """Returns a pattern for each stretch of that length that starts as a name or an address does and splits no word."""
    first = r"[^\W\d_]" if is_any_case else r"[^\W\d_a-z]"
    stretch = rf"(?=(?:\d{{1,5}},? )?{first})[\w '\u2019.+/,-]{{{size}}}"
    return re.compile(rf"(?<![\w@.-])(?=({stretch})(?:(?<![^\W_])|(?![^\W_])))")


def _kind_of(piece: Piece, scanned: ScannedText, seen_values: SeenValues) -> str | None:
    key, first = piece.key, scanned.text[piece.start]
    if piece.side == "end":
        kind, count = seen_values.number_ending(key)
        return kind if is_telling_match(key, count) else None
    if first.islower() or piece.side == "mailbox":
        return "EMAIL" if seen_values.starts_an_email(key) else None
    if (kind := seen_values.kind_starting(key)) in ("NAME", "ADDRESS"):
        return kind
    # The code may have joined a given name and a surname before it cut them.
    *whole, last = scanned.folded[piece.start : piece.end].split()
    is_joined = whole and all(seen_values.phrases.kinds.get(word) == "NAME" for word in whole)
    is_joined = is_joined and scanned.text[piece.start : piece.end].istitle() and not _is_everyday(whole, 0)
    return "NAME" if is_joined and not seen_values.phrases.kinds.get(last) and seen_values.kind_starting(last) else None


def _is_everyday(words: list[str], least: int = _MIN_KEY_CHARS) -> bool:
    """Tells whether these words could give nothing away: they are too short, a number, or plain English."""
    letters = [word for word in words if not word.isdigit()]
    if sum(map(len, words)) < least or PLAIN.issuperset(letters):
        return True
    if len(words) > 1:
        return all(word in PLAIN or word in NOT_IN_NAMES for word in letters)
    return words[0] in ALSO_NAMES or lexicon.look_up(words[0]).is_common


def _continues_a_number(text: str, start: int) -> bool:
    before = text[max(0, start - 2) : start]
    return before[-1:].isdigit() or before[-1:] == "_" or (before[:1].isdigit() and before[1:] in (".", "-", ":", "/"))
