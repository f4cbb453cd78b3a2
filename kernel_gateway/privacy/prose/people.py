"""People's names in running text, by what introduces them and by the signs of a private person near them."""

import re
from collections.abc import Iterator

from kernel_gateway.privacy import labels
from kernel_gateway.privacy.fields import BARE_NAME, PERSON
from kernel_gateway.privacy.patterns import local, scan, unaccented
from kernel_gateway.privacy.prose import correspondents, signs
from kernel_gateway.privacy.prose.candidates import Candidates, Part, is_listed, is_unusual, merged, name_from
from kernel_gateway.privacy.spans import Span, Subject

_PERSONAL_KINDS = frozenset(
    "EMAIL PHONE SSN CREDIT_CARD IBAN ADDRESS PASSPORT NATIONAL_ID BANK_ACCOUNT CARD_CODE".split()
)
_VALUE_REACH, _SIGN_REACH = 160, 80

_INTRODUCTIONS = {
    "naming": rf"(?:{signs.NAMING}) |{signs.TITLE}",
    "greeting": rf"(?:{signs.GREETING}),? ",
    "farewell": rf"{signs.FAREWELL}(?:[,!.]?[ \r]*\n\s{{0,12}}|, )(?:- ?)?",
    "speaker": rf"(?:{signs.SPEAKER}) ",
    "role": rf"{signs.ROLE}[,:]? ",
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
    places, values = list(scan(_ANY, letters)), sorted(span for span in found if span.kind in _PERSONAL_KINDS)
    if not (places or values):
        return []
    candidates = Candidates(text, found)
    names = list(correspondents.find(candidates, [span for span in values if span.kind == "EMAIL"]))
    groups = merged([(span.start, span.end) for span in values], _VALUE_REACH // 2)
    windows = [_around(text, start, end, _VALUE_REACH, _PARAGRAPH_BREAK) for start, end in groups]
    for start, end in places:
        introduction = local(_INTRODUCTION).match(letters, start)
        if introduction:
            names.append(_introduced(candidates, introduction))
        if not introduction or introduction["role"]:
            windows.append(_around(text, start, end, _SIGN_REACH, _SENTENCE_BREAK))
    for start, end in merged(sorted(windows), 0):
        for run in candidates.between(start, end):
            names += _listed(subject, letters, run)
    extents = {(name[0].start, name[-1].end) for name in names if name}
    return [Span(start, end, "NAME") for start, end in merged(sorted(extents), -1) if candidates.is_new(start, end)]


def _introduced(candidates: Candidates, introduction: re.Match[bytes]) -> list[Part]:
    """The name after a title, a greeting or the like. The more those words say, the less the name itself has to."""
    if not (name := name_from(candidates.at(introduction.end()))):
        return []
    text = candidates.text
    first, end = next(part for part in name if not part.is_initial), name[-1].end
    word = first.word
    if first.text.isupper() and len(name) == 1:
        return name if word.is_given and not word.is_common and introduction["naming"] else []
    if introduction["naming"] or introduction["titles"]:
        return name if word.is_given or word.is_surname or not word.is_common else []
    if not (introduction["greeting"] or introduction["farewell"]):
        return name if is_listed(name) or (is_unusual(name) and not introduction["pointer"]) else []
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
