"""People's names in running text, by what introduces them and by the signs of a private person near them."""

import re
from collections.abc import Iterator

from kernel_gateway.privacy.detect.person_names import names_a_thing
from kernel_gateway.privacy.prose import correspondents, signs, speakers
from kernel_gateway.privacy.prose.candidates import Candidates, NameWord, is_listed, is_unusual, merged, name_from
from kernel_gateway.privacy.prose.lexicon import is_given_anywhere
from kernel_gateway.privacy.text import labels
from kernel_gateway.privacy.text.field_roles import BARE_NAME, CITY, OTHER, PERSON
from kernel_gateway.privacy.text.patterns import local, scan, unaccented
from kernel_gateway.privacy.text.scanned import ScannedText, Span, compiled
from kernel_gateway.privacy.text.words import ALSO_NAMES

_PERSONAL_KINDS = frozenset(
    "EMAIL PHONE SSN CREDIT_CARD IBAN ADDRESS PASSPORT NATIONAL_ID BANK_ACCOUNT CARD_CODE".split()
)
_VALUE_REACH, _SIGN_REACH, _CREDIT_REACH, _SAME_RECORD_CHARS = 160, 80, 60, 20

_INTRODUCTIONS = {
    "title": signs.TITLE,
    "naming": rf"(?:{signs.NAMING}) ",
    "greeting": rf"(?:{signs.GREETING}),? ",
    "farewell": rf"{signs.FAREWELL}(?:[,!.]?[ \r]*\n\s{{0,12}}|, )(?:- ?)?",
    "speaker": rf"(?:{signs.SPEAKER}) ",
    "role": rf"{signs.ROLE}[,:]? ",
    "pointer": rf"(?:{signs.POINTER}) ",
}
_NAME_START = r"\*{0,2}[A-Z?]"
_ANY = rf"\b(?:(?:{'|'.join(_INTRODUCTIONS.values())}){_NAME_START}|{signs.SIGN})|{signs.AGE}|{signs.QUOTING}"
_INTRODUCTION = (
    rf"(?:{'|'.join(f'(?P<{sort}>{pattern})' for sort, pattern in _INTRODUCTIONS.items())})"
    rf"(?={_NAME_START})\**(?P<more_titles>(?:{signs.TITLE}){{0,3}})"
)
_MAYBE_NAME = r"[A-Z?][a-z?]|[A-Z]{3}[^A-Z-]|[a-z][\"']? <\x00"
_ENDS_PHRASE = re.compile(r"\**(?:[,!:;\"')]|\.(?!\w)| ?[-\u2014]|[ \r]*(?:\n|$))")
_ENDS_GREETING = re.compile(r"\**,")
_ENDS_LINE = re.compile(r"\**[ \r]*(?:\n|$)")
_BEFORE_A_THING = re.compile(
    r"(?:\b(?:[Tt]he|[Aa]n?|[Ii]n|near|San|Santa|Saint|St\.?|São"
    r"|Lake|Port|Fort|Mount|New|North|South|East|West) |\w[./-])$"
)
_STARTS_WITH_VERB = re.compile(r"(?<![a-z,] )\w+ (?:I|[a-z]++(?<!ed)(?<![^ai]s)(?<! is)(?<! has)(?<! was))\b")
_PARAGRAPH_BREAK = re.compile(r"\n[ \r]*\n")
_SENTENCE_BREAK = re.compile(r"\n|(?<=[a-z]{3})[.!?] ")


def find(scanned: ScannedText, found: list[Span]) -> list[Span]:
    text, letters = scanned.text, unaccented(scanned)
    if found and not _has_other_names(letters, found):
        return []
    places, values = list(scan(_ANY, letters)), [span for span in found if span.kind in _PERSONAL_KINDS]
    names = list(speakers.find(text, letters))
    if not (places or values or names or scanned.asked.lists_people):
        return []
    candidates = Candidates(text, found)
    names += correspondents.find(candidates, sorted(span for span in values if span.kind == "EMAIL"))
    windows = [(0, len(text))] if scanned.asked.lists_people else _paragraphs(text, values)
    for start, end in places:
        introduction = local(_INTRODUCTION).match(letters, start)
        names.append(name := _introduced(candidates, introduction) if introduction else [])
        # A person who is greeted or met is a sign of others. One with a title may be in an encyclopedia.
        if not introduction or introduction["role"] or (name and not introduction["title"]):
            windows.append(_around(text, start, end, _SIGN_REACH, _SENTENCE_BREAK))
    for start, end in merged(sorted(windows), 0):
        for run in candidates.between(start, end):
            names += _listed(scanned, run)
    return [
        Span(start, end, "NAME")
        for start, end in merged(sorted((name[0].start, name[-1].end) for name in names if name), -1)
        if candidates.is_new(start, end)
        and not local(signs.CREDIT).search(letters, max(0, start - _CREDIT_REACH), start)
    ]


def _has_other_names(letters: bytes, found: list[Span]) -> bool:
    """Tells quickly whether a text could have a name outside the spans found.

    Records whose every name has been seen have none, nor do lists of addresses or numbers.
    """
    rest = bytearray(letters)
    for start, end, _, _ in found:
        rest[start:end] = bytes(end - start)
    return compiled(_MAYBE_NAME).search(bytes(rest)) is not None


def _introduced(candidates: Candidates, introduction: re.Match[bytes]) -> list[NameWord]:
    """Returns the name after a title, a greeting or the like.

    The surer those words are, the less the name itself has to look like one.
    """
    if not (name := name_from(candidates.at(introduction.end()))):
        return []
    first = next(part for part in name if not part.is_initial)
    is_named = any(introduction.group("title", "more_titles", "naming"))
    if first.text.isupper() and len(name) == 1:
        is_name = is_named and first.word.is_given and not first.word.is_common
    elif is_named:
        is_name = is_given_anywhere(first.text) or first.word.is_surname or not first.word.is_common
    elif greeting := introduction["greeting"]:
        is_name = _is_greeted(candidates.text, greeting, name)
    elif farewell := introduction["farewell"]:
        is_name = _is_signature(candidates.text, farewell, name)
    else:
        is_name = is_listed(name) or (is_unusual(name) and not introduction["pointer"])
    return name if is_name else []


def _is_greeted(text: str, greeting: bytes, name: list[NameWord]) -> bool:
    """Tells whether what follows a greeting is a person's name.

    `Hi Emma`, `Hi May!` and `Hi Oluwaseun,` greet people. `Hello Kubernetes!` does not.
    """
    word, end = name[0].word, name[-1].end
    if is_listed(name) or (is_given_anywhere(name[0].text) and _ENDS_PHRASE.match(text, end)):
        return True
    return greeting[:1].isupper() and not word.is_common and bool(_ENDS_GREETING.match(text, end))


def _is_signature(text: str, farewell: bytes, name: list[NameWord]) -> bool:
    """Tells whether what follows a farewell is a person's signature.

    A name that no list has must end its line. In the middle of a line, `thanks` gives a contributor credit.
    """
    word, end, has_comma = name[0].word, name[-1].end, b"," in farewell
    if farewell[:1].islower() and not (has_comma and b"\n" in farewell):
        return False
    if word.is_given:
        return bool(_ENDS_PHRASE.match(text, end))
    return has_comma and not word.is_common and bool(_ENDS_LINE.match(text, end))


def _listed(scanned: ScannedText, run: list[NameWord]) -> Iterator[list[NameWord]]:
    """Yields the names in a run that the lists know."""
    while run:
        name = name_from(run)
        is_name = bool(name) and is_listed(name)
        if is_name and not _is_something_else(scanned, name):
            yield name
        run = run[len(name) if is_name else 1 :]


def _is_something_else(scanned: ScannedText, name: list[NameWord]) -> bool:
    """Tells whether a listed name is used here as something else.

    Towns, products and verbs are spelled like names: `in Eugene`, `the Victoria Sponge`, `Mark it as paid`.
    """
    text, start, end, is_one_word = scanned.text, name[0].start, name[-1].end, len(name) == 1
    if _BEFORE_A_THING.search(text, max(0, start - 8), start):
        return True
    if is_one_word and name[0].text.lower() in ALSO_NAMES and _STARTS_WITH_VERB.match(text, start):
        return True
    if names_a_thing(scanned, start, end):
        return True
    if not labels.is_cell(text, start, end):
        cell = labels.cell_around(text, start, end)
        role = cell and scanned.role(*cell)
        return role == CITY or bool(cell and role == OTHER and text[slice(*cell)].istitle())
    if role := scanned.role(start, end):
        return role not in ("NAME", BARE_NAME, PERSON)
    return is_one_word and (scanned.text.startswith(('":', "':"), end) or bool(scanned.heading(start, end)))


def _paragraphs(text: str, values: list[Span]) -> list[tuple[int, int]]:
    """Returns the parts of paragraphs that are near a personal value."""
    groups = merged(sorted((start, end) for start, end, _, _ in values), _SAME_RECORD_CHARS)
    return [_around(text, start, end, _VALUE_REACH, _PARAGRAPH_BREAK) for start, end in groups]


def _around(text: str, start: int, end: int, reach: int, boundary: re.Pattern[str]) -> tuple[int, int]:
    """Returns the stretch that is within reach of a sign, as far as the nearest boundary on each side."""
    low = max(0, start - reach)
    low = max((match.end() for match in boundary.finditer(text, low, start)), default=low)
    after = boundary.search(text, end, end + reach)
    return low, after.start() if after else end + reach
