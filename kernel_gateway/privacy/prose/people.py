"""People's names in running text, by what introduces them and by the signs of a private person near them."""

import re
from collections.abc import Iterator

from kernel_gateway.privacy import labels
from kernel_gateway.privacy.fields import BARE_NAME, PERSON
from kernel_gateway.privacy.patterns import local, scan, unaccented
from kernel_gateway.privacy.prose import correspondents, signs
from kernel_gateway.privacy.prose.candidates import Part, is_listed, merged, name_from, run_at, runs
from kernel_gateway.privacy.spans import Span, Subject

_PERSONAL_KINDS = frozenset(
    "EMAIL PHONE SSN CREDIT_CARD IBAN ADDRESS PASSPORT NATIONAL_ID BANK_ACCOUNT CARD_CODE".split()
)
_VALUE_REACH, _SIGN_REACH = 160, 80

_INTRODUCTIONS = {
    "naming": rf"(?:{signs.NAMING}) |{signs.TITLE}",
    "greeting": rf"(?:{signs.GREETING}),? ",
    "farewell": rf"{signs.FAREWELL}(?:[,!.]?[ \r]*\n\s{{0,12}}|, )(?:- ?)?",
    "pointer": rf"(?:{signs.POINTER}) ",
}
_NAME_START = r"\*{0,2}[A-Z?]"
_ANY = rf"\b(?:(?:{'|'.join(_INTRODUCTIONS.values())}){_NAME_START}|{signs.SIGN})|{signs.AGE}"
_INTRODUCTION = (
    rf"(?:{'|'.join(f'(?P<{sort}>{pattern})' for sort, pattern in _INTRODUCTIONS.items())})"
    rf"(?={_NAME_START})\**(?P<titles>(?:{signs.TITLE})*)"
)
_ENDS_PHRASE = re.compile(r"\**(?:[,!:;\"')]|\.(?!\w)| ?[-\u2014]|[ \r]*(?:\n|$))")
_ENDS_GREETING = re.compile(r"\**,")
_ENDS_LINE = re.compile(r"\**[ \r]*(?:\n|$)")
_BEFORE_A_THING = re.compile(
    r"(?:\b(?:[Tt]he|[Aa]n?|[Ii]n|near|San|Santa|Saint|St\.?|São|Lake|Port|Fort|Mount|New|North|South|East|West) |\w[./-])$"
)
_PARAGRAPH_BREAK = re.compile(r"\n[ \r]*\n")
_SENTENCE_BREAK = re.compile(r"\n|(?<=[a-z]{3})[.!?] ")


def find(subject: Subject, found: list[Span]) -> list[Span]:
    text, letters = subject.text, unaccented(subject)
    names: list[list[Part]] = []
    windows: list[tuple[int, int]] = []
    for start, end in scan(_ANY, letters):
        if letters[end - 1] in b"?ABCDEFGHIJKLMNOPQRSTUVWXYZ" and (words := local(_INTRODUCTION).match(letters, start)):
            names.append(_introduced(text, words))
        else:
            windows.append(_around(text, start, end, _SIGN_REACH, _SENTENCE_BREAK))
    values = sorted(span for span in found if span.kind in _PERSONAL_KINDS)
    if not (names or windows or values):
        return []
    names += correspondents.find(subject, [span for span in values if span.kind == "EMAIL"])
    for start, end in merged([(span.start, span.end) for span in values], _VALUE_REACH // 2):
        windows.append(_around(text, start, end, _VALUE_REACH, _PARAGRAPH_BREAK))
    for start, end in merged(sorted(windows), 0):
        for run in runs(text, start, end):
            names += _listed(subject, letters, run)
    return _spans([name for name in names if name], found, len(text))


def _introduced(text: str, introduction: re.Match[bytes]) -> list[Part]:
    """The name after a title, a greeting or a farewell. The more those say, the less the name itself has to."""
    if not (name := name_from(run_at(text, introduction.end()))):
        return []
    first, end = next(part for part in name if not part.is_initial), name[-1].end
    word = first.word
    if first.text.isupper() and len(name) == 1:
        return name if word.is_given and not word.is_common and not introduction["pointer"] else []
    if introduction["naming"] or introduction["titles"]:
        return name if word.is_given or word.is_surname or not word.is_common else []
    if introduction["pointer"]:
        return name if is_listed(name) else []
    if word.is_given and (is_listed(name) or _ENDS_PHRASE.match(text, end)):
        return name if introduction["greeting"] or _ENDS_PHRASE.match(text, end) else []
    if introduction["greeting"]:
        is_set_apart = introduction["greeting"][:1].isupper() and _ENDS_GREETING.match(text, end)
    else:
        is_set_apart = b"," in introduction["farewell"] and _ENDS_LINE.match(text, end)
    return name if is_set_apart and not word.is_common else []


def _listed(subject: Subject, letters: bytes, run: list[Part]) -> Iterator[list[Part]]:
    """The names in a run that the lists know."""
    while run:
        name = name_from(run)
        if is_name := bool(name) and is_listed(name):
            start, end = name[0].start, name[-1].end
            is_credit = local(signs.CREDIT).search(letters, max(0, start - _SIGN_REACH), start)
            if not is_credit and not _is_a_thing(subject, start, end, is_one_word=len(name) == 1):
                yield name
        run = run[len(name) if is_name else 1 :]


def _is_a_thing(subject: Subject, start: int, end: int, *, is_one_word: bool) -> bool:
    """Towns and products have people's names too: `in Florence`, `the Victoria Sponge`, `model: Megane`."""
    if _BEFORE_A_THING.search(subject.text, max(0, start - 8), start):
        return True
    if not labels.is_cell(subject.text, start, end):
        return False
    if role := subject.role(start, end):
        return role not in ("NAME", BARE_NAME, PERSON)
    return is_one_word and (subject.text.startswith(('":', "':"), end) or bool(subject.heading(start, end)))


def _around(text: str, start: int, end: int, reach: int, boundary: re.Pattern[str]) -> tuple[int, int]:
    """What is within reach of a sign, as far as the nearest boundary on each side."""
    low = max(0, start - reach)
    low = max((match.end() for match in boundary.finditer(text, low, start)), default=low)
    after = boundary.search(text, end, end + reach)
    return low, after.start() if after else end + reach


def _spans(names: list[list[Part]], found: list[Span], size: int) -> list[Span]:
    """Each name once, and none that starts inside another value, such as a street called after someone."""
    taken, spans = bytearray(size), []
    for start, end, _, _ in found if names else ():
        taken[start:end] = b"\1" * (end - start)
    for start, end in sorted({(name[0].start, name[-1].end) for name in names}, key=lambda place: (place[0], -place[1])):
        if not taken[start]:
            taken[start:end] = b"\1" * (end - start)
            spans.append(Span(start, end, "NAME"))
    return spans
