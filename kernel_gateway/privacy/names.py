"""Whether a word that is someone's name is being used as one."""

import re
from collections.abc import Container, Iterator

from kernel_gateway.privacy import labels
from kernel_gateway.privacy.fields import BARE_NAME, CITY, OTHER, PERSON
from kernel_gateway.privacy.spans import Span, Subject
from kernel_gateway.privacy.words import ALSO_NAMES, ORDINARY, PLAIN

SURE, LIKELY, UNLIKELY = 2, 1, 0
LONG_WORD_CHARS = 7

Found = tuple[int, int, int]  # a start, an end and a likelihood

_PHRASE = re.compile(r"[^\W_]+(?:(?:[ _+'\u2019.-]|[.,] |\.? ?\r?\n *|[^\x00-\x7f]{1,2} ?)[^\W_]+)+")
_TITLE = re.compile(r"\b(?:Mrs?|Ms|Miss|Dr|Prof|Dear|Hi|Hello|Herr|Frau|Mme)\.? $")
_IN_SENTENCE = re.compile(r"(?<=[a-z] )\w+\b(?! [A-Z])|\w+['\u2019]s\b")
_BESIDE = re.compile(r"""[ \t,'"|_.+-]*|</td>\s*<td>""")
_BELOW = re.compile(r"""[\d\s,'"|:.()\[\]]*""")
_IS_KEY = re.compile(r"""["']:|=""")
_DATED = re.compile(r",? \d")
_ENCODED = re.compile(r"[A-Za-z0-9+/_-]*")
_ENCODED_CHARS = 60


def likelihood(word: str, shown: str) -> int:
    """By the word and its case alone."""
    if word in ORDINARY:
        return UNLIKELY
    if shown.islower():
        return UNLIKELY if word in ALSO_NAMES or len(word) < 5 else SURE if len(word) >= LONG_WORD_CHARS else LIKELY
    size = len(word) - shown.isupper()
    return UNLIKELY if size < 2 else LIKELY if size < 3 or word in ALSO_NAMES else SURE


def is_phrase(subject: Subject, start: int, end: int, words: list[str]) -> bool:
    """A first name in one column and a surname in the next are two values, and `to ny` is not Tony."""
    shown = subject.text[start:end]
    if not _PHRASE.fullmatch(shown) or PLAIN.issuperset(words) or max(map(len, words)) < 2:
        return False
    if shown.istitle() or shown.isupper() or labels.is_cell(subject.text, start, end):
        return True
    return any(
        len(word) > 2 and word not in ORDINARY and word not in ALSO_NAMES and word not in PLAIN for word in words
    )


def is_encoded(text: str, start: int, end: int) -> bool:
    """Base64 spells every short name sooner or later."""
    if text[start - 1 : start] not in "+/_-" or text[end : end + 1] not in "+/_-":
        return False
    sides = _ENCODED.match(text[max(0, start - _ENCODED_CHARS) : start][::-1]), _ENCODED.match(text, end, end + 200)
    run = "".join(side[0] for side in sides if side)
    return len(run) >= _ENCODED_CHARS and sum(map(str.isupper, run)) > len(run) / 4


def resolve(subject: Subject, found: list[Found], personal_lines: Container[int]) -> Iterator[Span]:
    """`found` is in the order of the text."""
    verdicts = [_verdict(subject, *item, personal_lines) for item in found]
    if None in verdicts:
        forwards = [(index, index - 1) for index in range(1, len(found))]
        for index, other in forwards + [(other, index) for index, other in reversed(forwards)]:
            if verdicts[index] is None and _vouches(
                subject, found[other], verdicts[other], found[index], personal_lines
            ):
                verdicts[index] = True
    return (Span(start, end, "NAME") for (start, end, _), verdict in zip(found, verdicts, strict=True) if verdict)


def _verdict(subject: Subject, start: int, end: int, level: int, personal_lines: Container[int]) -> bool | None:
    """None leaves it to the neighbours."""
    if level == SURE:
        return True
    text = subject.text
    is_cell, is_lower = labels.is_cell(text, start, end), text[start:end].islower()
    if is_lower and (not is_cell or text.startswith(('":', "':"), end)):
        return None
    role = subject.role(start, end)
    if role in ("NAME", PERSON) and is_cell:
        return True
    if role in (OTHER, CITY) and is_cell:
        return False
    if level == LIKELY and (is_cell or _IN_SENTENCE.match(text, start)):
        return True
    if is_lower:
        return None
    is_in_record = is_cell and (role == BARE_NAME or not subject.heading(start, end))
    return (
        bool((is_in_record and subject.line(start) in personal_lines) or _TITLE.search(subject.before(start, 8)))
        or None
    )


def _vouches(
    subject: Subject, other: Found, is_name: bool | None, doubtful: Found, personal_lines: Container[int]
) -> bool:
    text, (start, end, level) = subject.text, doubtful
    shown, neighbour = text[start:end], text[other[0] : other[1]]
    gap = text[other[1] : start] if other[0] < start else text[end : other[0]]
    if len(gap) > 60 or (shown.islower(), shown.isupper()) != (neighbour.islower(), neighbour.isupper()):
        return False
    if _IS_KEY.match(text, end) and not _IS_KEY.match(text, other[1]):
        return False
    if level == UNLIKELY and _DATED.match(text, end) and other[0] < start and gap != " ":
        return False
    if not is_name:  # as in Will Brown
        is_pair = is_name is None and gap in (" ", "+") and not shown.islower()
        return is_pair and (LIKELY in (level, other[2]) or subject.line(start) in personal_lines)
    return bool(_BESIDE.fullmatch(gap) or (labels.is_cell(text, start, end) and _is_listed(gap, other[0] < start)))


def _is_listed(gap: str, is_later: bool) -> bool:
    """The word above a column of names may be its heading, so only those below count."""
    return is_later and bool(_BELOW.fullmatch(gap))
