"""Whether a text could be quoting a tool's result, told from the result's bytes without decoding them."""

import re
from collections.abc import Callable, Collection, Container
from functools import cache

import re2

from kernel_gateway.privacy.detect import birth_dates, coordinates, numbers, phones
from kernel_gateway.privacy.detect.clipped_values import ELLIPSIS, MIN_SLICED_CHARS
from kernel_gateway.privacy.detect.mentions import POSTCODE_LABEL
from kernel_gateway.privacy.detect.person_names import FILE_NAME, LONG_WORD_CHARS, WORD_START
from kernel_gateway.privacy.text.escapes import ODD_CHARACTER
from kernel_gateway.privacy.text.folding import fold
from kernel_gateway.privacy.text.scanned import ScannedText, compiled
from kernel_gateway.privacy.text.words import PLAIN

# A short JSON key in lower case. It is never masked, even if it spells a seen value.
SHORT_KEY = rf'"[a-z]{{1,{LONG_WORD_CHARS - 1}}}":'

_MAX_CLUES, _MAX_TEXT_CHARS = 24, 20_000
_NO_CLUE = re.compile(rf"\bs_[\w-]{{20,}}|\bx\d+\b|{SHORT_KEY}|\b[a-z]{{1,2}}\b")  # a handle, a count of calls
_BETWEEN = r"[ '\x{2019}.,_+()/-]*"
_OTHER_DIGIT = r"[^\P{Nd}0-9]"
_LETTER = r"[{}\x{{C0}}-\x{{24F}}\x{{1E00}}-\x{{1EFF}}][\x{{300}}-\x{{36F}}]*"


def clues_in(scanned: ScannedText, tool_names: Container[str]) -> set[str] | None:
    """Returns a text's clues: words, digits and dates such that any personal value in it has one of them.

    Returns None if they cannot be listed.
    """
    text = scanned.text
    if len(text) > _MAX_TEXT_CHARS or not text.isascii() or scanned.has_odd_forms or ELLIPSIS.search(text):
        return None
    if scanned.has(FILE_NAME) or (scanned.digit_count and scanned.has(POSTCODE_LABEL)):
        return None
    rest = " ".join(word for word in text.split() if word.rstrip(".,:") not in tool_names)
    rest = _NO_CLUE.sub(" ", rest)
    clues = set(fold(f"{rest} {WORD_START.sub(' ', rest)}").split()) - PLAIN
    if not scanned.fields.added:
        clues = {clue for clue in clues if not clue.isdigit()}
    if scanned.digit_count >= phones.MIN_DIGITS:
        clues.update(digits[-9:] for digits in numbers.digit_runs(text))
        clues.update(coordinates.clues_in(text))
    clues.update(birth_dates.dates_in(scanned))
    return None if len(clues) > _MAX_CLUES else clues


def searcher(clues: set[str]) -> Callable[[bytes], bool]:
    """Returns a function that tells whether some JSON might have one of the clues in a value."""
    has_double_s = any("ss" in clue for clue in clues)
    search = cache(lambda is_ascii: re2.compile(_pattern(clues, "{}" if is_ascii else _LETTER)).search)

    def might_have(data: bytes) -> bool:
        if b"\\" in data and b"\\u" in data:
            return True
        is_ascii = data.isascii()
        if not is_ascii and ((has_double_s and "ß".encode() in data) or compiled(ODD_CHARACTER).search(data)):
            return True
        return search(is_ascii)(data) is not None

    return might_have


def _pattern(clues: Collection[str], letter: str) -> bytes:
    patterns = [_BETWEEN.join(clue) for clue in clues if clue.isdigit()]
    if dates := [clue for clue in clues if "-" in clue]:
        patterns += [*map(birth_dates.spellings, dates), *([_OTHER_DIGIT] if letter == _LETTER else [])]
    words = {clue: _BETWEEN.join(map(letter.format, clue)) for clue in clues if not clue.isdigit() and "-" not in clue}
    if words:
        # A whole word, in a string that is not a key.
        patterns.append(rf'(?:[^a-z0-9]|\\[nrt])(?:{"|".join(words.values())})(?:[^a-z0-9"][^"]*)?"(?:[^:]|$)')
    if starts := [pattern for clue, pattern in words.items() if len(clue) >= MIN_SLICED_CHARS]:
        patterns.append(rf"[^a-z0-9](?:{'|'.join(starts)})[\w.+-]*@")
    return f"(?i){'|'.join(patterns)}".encode()
