"""Whether what a field holds is what its name promises: an `address` may be a socket's, and a `name` a team's."""

import re
from collections.abc import Callable
from functools import partial
from itertools import filterfalse
from typing import Any

from kernel_gateway.privacy.detect import birth_dates, secrets
from kernel_gateway.privacy.prose import lexicon
from kernel_gateway.privacy.records.roles import UNEXPLAINED, has_street, is_destination
from kernel_gateway.privacy.text import field_names
from kernel_gateway.privacy.text.escapes import plain_forms
from kernel_gateway.privacy.text.expressions import is_code
from kernel_gateway.privacy.text.field_roles import (
    BARE_NAME,
    BIRTH_PART,
    CITY,
    COORDINATE,
    DESTINATION,
    LOCATION,
    PARTY,
    PASS,
    PERSON,
    POSTCODE,
    Fields,
    normal,
)
from kernel_gateway.privacy.text.folding import UNSPACED
from kernel_gateway.privacy.text.words import PLAIN

ELLIPSES = ("...", "…")

_KIND_OF_ROLE = {
    **dict.fromkeys((BARE_NAME, PERSON, UNEXPLAINED), "NAME"),
    **dict.fromkeys((POSTCODE, CITY, LOCATION, COORDINATE, PARTY, DESTINATION), "ADDRESS"),
    BIRTH_PART: "DATE_OF_BIRTH",
    PASS: "SECRET",
}
_ORGANISATIONS = frozenset(
    word + ending
    for ending in ("", ".", ",")
    for word in """
    inc llc ltd plc gmbh ag kg e.v sarl sas s.a s.l s.p.a srl b.v n.v corp corporation company group team bot support
    service services solutions systems lab labs technologies university school hospital foundation department store
    shop hotel restaurant cafe and & alert alerts notification notifications newsletter news updates digest reminders
    receipts noreply no-reply mailer daemon postmaster webmaster helpdesk feedback monitoring
    """.split()
)
_ABOUT_A_SECRET = frozenset(
    """
    string varchar boolean required optional hidden masked redacted secret encrypted hashed enabled disabled present
    missing changed updated expired invalid incorrect unknown unchanged undefined default password object
    """.split()
)
# No value, a column's type, or the description of a field, as in `last_name: the surname to look for`.
_NOTHING = (
    r"(?!(?i:n/?a|nan|none|null|unknown|not \w+|required|optional|true|false|str(?:ing)?|object|text|keyword"
    r"|(?:n?var)?char(?:acter varying|2)?(?: ?\(\w+\))?)$)"
    r"(?!\D{0,200}(?:\b(?:[Tt]he [a-z]|for |to [a-z]|(?:is|if|or|be|of) [a-z]| (?:name|address)\b)"
    r"|[=\[{]|\| (?:[a-z]|None)))"
)
_NAME = re.compile(rf"{_NOTHING}[^\W\d_](?:[^\d/@_<>=:\[\]{{}}]|(?<=[a-z])_(?=[A-Z][a-z])){{0,100}}")
_SENTENCE = re.compile(
    r"(?i)\b(?:the|to|is|are|be|of|for|if|or|must|your|least|not|password|key|token|secret)\b|\.$"
).search
_USUAL_NAME = re.compile(r"(?!Not )[A-Z][a-z]{1,40}+ [A-Z][a-z]{1,40}+").fullmatch
_FULL_NAME = re.compile(r"[^\W\d_a-z][^\s\d/@_]*(?:(?: [^\s\d/@_]+){0,3} |(?<=[a-z])_)[^\W\d_a-z][^\s\d/@_]+")
_HAS_TITLE = re.compile(r"(?:^|, )(?:(?:Mrs?|Ms|Mx|Dr|Prof|Rev|Mme|Mlle)\.?|Miss\.?|Master\.) [^\W\d_a-z(]?").search
_ADDRESS = (
    rf"(?s){_NOTHING}(?=.*[^\W\d])(?=.*(?:\w[ ,.\n]+\w|[{UNSPACED}])|[A-Z][^\W\d]+$)(?!.*://|\S+\.\S+$).{{2,400}}"
)
_HANDLE = r"(?:[a-z]\d+){1,2}$"  # as a mapping from a form's fields to its elements has them
_DEGREES = r"-?\d{1,3}\.\d{3,17}"
_DOCUMENT_NUMBER = re.compile(
    r"(?!\d{4}-\d\d-\d\d$|\d{,6}$)(?=(?:\D*\d){5})[A-Za-z\d](?:[ ./-]{0,2}[A-Za-z\d]){5,33}"
).fullmatch
_NAME_WORD = r"(?:(?:Ma?c|D[eiu]|L[ae]|Van|Fitz)?[^\W\d_a-z](?:[^\W\d_A-Z]*+|[A-Z]*+)\.?)"
_PARTICLE = r"(?:d[aeiou]s?|del|dell[ao]?|de[nr]|van|von|zu|te[nr]?|l[ae]|al|el|bin|ibn|y|e)"
_WRITTEN_AS_NAME = re.compile(
    rf"(?:(?:{_PARTICLE} |[dl]['\u2019])*{_NAME_WORD}(?:,? |['\u2019-])?\b){{1,8}}\.?"
).fullmatch
_IS_CODE = re.compile(r"[=\[\]{}<>;`$]|\w\(|[,:|]$|(?: [a-z]+){4}").search
_HAS_NUMBER = re.compile(r"\b\d").search
_SAMPLE = 20
MIN_UNNAMED_PEOPLE = 3  # it takes so many values to show that a column which has no telling name is of people


def kind_of_role(role: str) -> str:
    return _KIND_OF_ROLE.get(role, role)


def is_organisation(name: str) -> bool:
    return not _ORGANISATIONS.isdisjoint(name.lower().split())


def names_no_person(name: str) -> bool:
    """Tells whether a name is an organisation's, or describes a thing as `Acme Test Suite` does.

    Its words are then no one's names. A thing's has no given name, and ends in two words that are no surname.
    """
    words = name.lower().split()
    if not _ORGANISATIONS.isdisjoint(words):
        return True
    if len(words) < 3 or PLAIN.isdisjoint(words[-2:]) or min(map(len, words[-2:])) < 4:  # shorter ones are particles
        return False
    found = list(map(lexicon.look_up, words))
    return all(it.is_common and not it.is_surname for it in found[-2:]) and not any(it.is_given for it in found)


def _is_persons(name: str) -> bool:
    name = name.partition(" (")[0]
    if _USUAL_NAME(name):
        return not is_organisation(name)
    is_slug = name.islower() and " " not in name and "-" in name
    return bool(_NAME.fullmatch(name)) and name.count(" ") < 8 and not (is_slug or is_organisation(name))


def could_be_name(value: str) -> bool:
    """Tells whether a value in a column of people's names is one too, however it is written."""
    words = value.partition(" (")[0].split()
    is_english = not value.istitle() and all(lexicon.look_up(word).is_common for word in words)
    return len(words) > 1 and _is_persons(value) and not is_english and not PLAIN.issuperset(map(str.lower, words))


def is_written_as_name(value: str) -> bool:
    return bool(_WRITTEN_AS_NAME(value))


def _is_full_name(name: str) -> bool:
    is_full = _FULL_NAME.fullmatch(name) or _HAS_TITLE(name)
    return bool(is_full) and _is_persons(name) and not PLAIN.issuperset(name.lower().split())


def _is_a_job(name: str) -> bool:
    """Tells whether these are all everyday words and none is a given name, as in `Sales Representative`."""
    return all(word.is_common and not word.is_given for word in map(lexicon.look_up, name.split()))


def _is_secret(value: str) -> bool:
    """Tells whether a secret's field holds a secret, and not a placeholder or a description.

    A password can be plain words. One word is then masked only under its label.
    """
    if " " in value:
        is_sentence = _SENTENCE(value) or sum(map(PLAIN.__contains__, value.lower().split())) > 1
        return not (is_sentence or secrets.is_placeholder(value))
    return not (secrets.is_placeholder(value) or value.lower().rstrip(".") in _ABOUT_A_SECRET)


def _is_passphrase(value: str) -> bool:
    words = value.split()
    return len(words) > 3 and all(map(str.isalpha, words)) and value.islower() and PLAIN.isdisjoint(words)


_TESTS: dict[str, Callable[[str], object]] = {
    "NAME": re.compile(
        rf"(?=(?s:.){{1,245}}$){_NOTHING}(?=.*[^\W\d])(?!\S*\w\.[a-z]\S*$|\S*[a-z]_[a-z]|[%$<#]|{_HANDLE})"
        r"[^/]{1,200}(?: \([^()]{1,40}\))?"
    ).fullmatch,
    BARE_NAME: _is_persons,
    PERSON: _is_full_name,
    UNEXPLAINED: lambda name: " " in name and not name.islower() and _is_persons(name),
    "EMAIL": re.compile(r"[^\s@]{1,200}@[^\s@]{1,200}|[\w.+-]{3,}…").fullmatch,
    "PHONE": re.compile(r"(?!\d+\.\d+$|\d{4}-\d\d-\d\d)(?:tel:)?(?:[ +()./-]{0,3}\d){7,17}(?:\D.{0,20})?").fullmatch,
    "SSN": re.compile(r"[A-Z]{0,4}(?:[ .-]?\d){6,15} ?[A-Z]?").fullmatch,
    "CREDIT_CARD": re.compile(r"(?:[ -]?\d){12,19}").fullmatch,
    "CARD_CODE": re.compile(r"\d{3,4}").fullmatch,
    "IBAN": re.compile(r"[A-Za-z]{2}\d\d[\w -]{8,40}").fullmatch,
    **dict.fromkeys(("PASSPORT", "NATIONAL_ID", "BANK_ACCOUNT"), _DOCUMENT_NUMBER),
    "IP_ADDRESS": lambda value: False,  # the shape tells more than the field does
    "ADDRESS": partial(re.fullmatch, _ADDRESS),
    LOCATION: has_street,
    PARTY: has_street,
    DESTINATION: is_destination,
    COORDINATE: re.compile(rf"{_DEGREES}(?:, ?{_DEGREES})?").fullmatch,
    POSTCODE: re.compile(rf"(?=.*\d)(?!{_HANDLE})[\w -]{{3,10}}").fullmatch,
    CITY: _NAME.fullmatch,
    "DATE_OF_BIRTH": lambda value: len(value) < 40 and (birth_dates.is_date(value) or birth_dates.is_unix_time(value)),
    BIRTH_PART: re.compile(r"\d{1,4}").fullmatch,
    PASS: lambda value: 6 <= len(value) <= 200 and " " not in value and secrets.is_strong(value),
    "SECRET": lambda value: 6 <= len(value) <= 10_000 and _is_secret(value),
}
# What a value must pass as well if it may be code or a description.
_STRICTER: dict[str, Callable[[str], object]] = {
    "NAME": lambda value: _WRITTEN_AS_NAME(value) and not PLAIN.issuperset(value.lower().split()),
    "ADDRESS": lambda value: not (value[0].islower() or _IS_CODE(value)),
    "SECRET": lambda value: _is_passphrase(value) if " " in value else not is_code(value.rstrip(",;")),
}
_ANYTHING = re.compile(r"(?=.*\w).{1,1000}", re.DOTALL).fullmatch
_LEAST_PHONE = 10**7  # a smaller number is a count, as in {"mobile": 1250000, "desktop": 9}


def as_text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def accepted(role: str, values: list[Any], fields: Fields, *, is_doubtful: bool) -> list[str]:
    """Returns the values that fit the role, each once and stripped. `values` is all strings or all numbers."""
    if values and not isinstance(values[0], str):
        texts = [as_text(value) for value in dict.fromkeys(values) if role != "PHONE" or value >= _LEAST_PHONE]
    else:
        texts = list(dict.fromkeys(map(str.strip, values)))
    test, kind = _TESTS.get(role, _ANYTHING), kind_of_role(role)
    if role in (UNEXPLAINED, PERSON) and are_people(texts):
        test = partial(_is_either, test, could_be_name) if len(texts) >= MIN_UNNAMED_PEOPLE else test
    elif role == UNEXPLAINED:
        return []
    found = list(filter(test if "".join(texts).isascii() else lambda text: test(plain_forms(text)), texts))
    if kind == "NAME" and not PLAIN.isdisjoint(found):
        found = list(filterfalse(PLAIN.__contains__, found))
    if role == PERSON and 2 * sum(map(_is_a_job, found[:_SAMPLE])) > len(found[:_SAMPLE]):
        return []
    if is_doubtful and (stricter := _STRICTER.get(kind)):
        found = list(filter(stricter, found))
        if role == "ADDRESS":
            found = [value for value in found if _HAS_NUMBER(value) or (value.istitle() and " " in value)]
    if role == CITY:  # a row of headings that was read as a record
        found = [value for value in found if normal(value) not in field_names.PLAIN[CITY]]
    if role in ("NAME", "ADDRESS", "SECRET") and len(found) <= _SAMPLE:
        # A label for the field, as in a file of translations or a mapping of names.
        found = list(filterfalse(partial(_names_its_field, role, fields), found))
    return found


def _is_either(first: Callable[[str], object], second: Callable[[str], object], value: str) -> bool:
    return bool(first(value) or second(value))


def _names_its_field(role: str, fields: Fields, value: str) -> bool:
    if any(map(str.isdigit, value)) or (role == "ADDRESS" and " " in value and "address" not in value.lower()):
        return False
    return fields.role(value) in (role, BARE_NAME) or (role == "NAME" and is_organisation(value) and " " not in value)


def is_listed_name(name: str, *, is_alone: bool = False) -> bool:
    """Tells whether a full name has a given name in its place. One that is alone needs a known surname too."""
    words = [word for word in _in_spoken_order(name) if word[-1] != "."]
    if not words or not (first := lexicon.look_up(words[0])).is_given:
        return False
    last = lexicon.look_up(words[-1])
    return (last.is_surname or not (is_alone or last.is_common)) and not (first.is_common and last.is_common)


def _in_spoken_order(name: str) -> list[str]:
    """Returns a name's words with the surname last. A comma or capitals show that it was written first."""
    surname, comma, given = name.partition(", ")
    if not comma and name[:2].isupper() and name[1:2].isalpha() and not name.isupper():
        surname, _, given = name.rpartition(" ")
    return given.split() + surname.split()


def are_people(names: list[str]) -> bool:
    """Tells whether most of a column's names are people's, by the lists of names."""
    sample = list(filter(None, names[:_SAMPLE]))
    people = sum(bool(_HAS_TITLE(name)) and ", " in name for name in sample)
    for name in filter(_FULL_NAME.fullmatch, filterfalse(lambda name: ", " in name and _HAS_TITLE(name), sample)):
        people += is_listed_name(name, is_alone=len(sample) == 1)
    return people > 0 and 2 * people >= len(sample)
