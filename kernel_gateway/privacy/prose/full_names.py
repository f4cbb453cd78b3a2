"""The rest of a name of which a part was found. Half a name gives its bearer away, and matches nothing."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from kernel_gateway.privacy.detect.person_names import names_a_thing
from kernel_gateway.privacy.prose import signs
from kernel_gateway.privacy.prose.candidates import Candidates, NameWord, name_from
from kernel_gateway.privacy.prose.lexicon import NO_NAME, look_up
from kernel_gateway.privacy.records.values import is_written_as_name
from kernel_gateway.privacy.text import labels
from kernel_gateway.privacy.text.scanned import ScannedText, Span

_REACH = 40
_GOES_ON = re.compile(r"(?:-| (?:[a-z]{2,5} ){0,2})[^\W\d_a-z]").match
_WORD_BEFORE = re.compile(r"(?<![\w@./-])[^\W\d_a-z][^\W\d_]+(?:-[^\W\d_]+)?(?=[ -]$)").search
_WORD_AND_COMMA = re.compile(r"(?<![\w@./-])[^\W\d_a-z][^\W\d_]+(?:-[^\W\d_]+)?(?=, $)").search
_TWO_MORE = re.compile(r"(?: [A-Z][a-z]+){2}").match
_IN_A_SENTENCE = re.compile(r"[a-z,] $").search
_INTRODUCES = re.compile(rf"(?:{signs.GREETING}|{signs.TITLE}|{signs.NAMING}|{signs.POINTER})(?!(?<=\w)\w)").match
_ENDS_VALUE = re.compile(r"""["']|\n\n|\Z""").match


def completed(scanned: ScannedText, spans: list[Span]) -> list[Span]:
    """Returns the full names that some of these spans are a part of."""
    text = scanned.text
    halves = [
        span
        for span in spans
        if span.kind == "NAME"
        and (text.startswith((" ", "-"), span.end) or text.endswith((" ", "-"), 0, span.start))
        and span.whole
        and text[span.start : span.end].istitle()
    ]
    if not halves:
        return []
    candidates, starts, names = Candidates(text, spans), sorted(span.start for span in spans), []
    for start, end, kind, _ in halves:
        low, high, is_one_word = start, end, " " not in text[start:end]
        if _GOES_ON(text, end) and (is_one_word or text[end] == "-"):
            following = next(iter(starts[(at := bisect_right(starts, start)) : at + 1]), len(text))
            name = name_from([word for word in candidates.at(start) if word.end <= max(end, following)])
            high = max(end, name[-1].end) if name and not _is_in_a_title(text, name[-1].end) else end
        before = (is_one_word or text.endswith("-", 0, start)) and _WORD_BEFORE(text, max(0, start - _REACH), start)
        if before and candidates.is_new(*before.span()):
            low = before.start() if _is_given_name(text, NameWord(*before.span(), before[0])) else start
        elif is_one_word and (surname := _surname_before(text, start, high)) and candidates.is_new(*surname):
            names += [] if names_a_thing(scanned, start, end) else [Span(*surname, kind)]
        if (low, high) != (start, end) and not names_a_thing(scanned, start, end):
            names.append(Span(low, high, kind))
    return names


def whole_values(scanned: ScannedText, spans: list[Span]) -> Iterator[Span]:
    """Yields the short strings that are written as a name, and that have one of these spans in them."""
    text = scanned.text
    for start, end, kind, is_whole in spans:
        cell = kind == "NAME" and is_whole and labels.cell_around(text, start, end)
        if cell and cell != (start, end) and _ENDS_VALUE(text, cell[1]) and not names_a_thing(scanned, start, end):
            value = text[slice(*cell)]
            if is_written_as_name(value) and not _INTRODUCES(value) and look_up(value.split()[0]) != NO_NAME:
                yield Span(*cell, kind)


def _surname_before(text: str, start: int, end: int) -> tuple[int, int] | None:
    """Returns the place of the surname in a value such as `Adams, Andrew`, from that of the given name."""
    found = _WORD_AND_COMMA(text, max(0, start - _REACH), start)
    if not found or _INTRODUCES(text, found.start()) or not look_up(text[start:end].split()[0]).is_given:
        return None
    is_in_a_list = text.endswith(", ", 0, found.start()) or text.startswith(",", end)
    if is_in_a_list or not labels.is_cell(text, found.start(), end):
        return None
    word = look_up(found[0])
    return found.span() if word.is_surname or not word.is_common else None


def _is_in_a_title(text: str, end: int) -> bool:
    """Tells whether more capitalised words follow, so that a capital is no sign of a surname."""
    return bool(_TWO_MORE(text, end))


def _is_given_name(text: str, word: NameWord) -> bool:
    """Tells whether the word before a surname belongs to it. Any word has a capital at the start of a sentence."""
    if _INTRODUCES(text, word.start) or not word.text.istitle():
        return False
    is_placed = _IN_A_SENTENCE(text, max(0, word.start - 2), word.start) or text.endswith(("'", '"'), 0, word.start)
    return word.word.is_given or bool(is_placed and not word.word.is_common)
