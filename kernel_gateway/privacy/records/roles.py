"""What each field of a record holds, going by its name, the other fields, and the field that the record is in."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from kernel_gateway.privacy.prose import streets
from kernel_gateway.privacy.prose.lexicon import look_up
from kernel_gateway.privacy.records import layouts
from kernel_gateway.privacy.text.field_roles import (
    BARE_NAME,
    BIRTH_PART,
    CITY,
    COORDINATE,
    DESTINATION,
    LOCATION,
    OTHER,
    PARTY,
    PERSON,
    POSTCODE,
    Fields,
    normal,
)
from kernel_gateway.privacy.text.folding import UNSPACED
from kernel_gateway.privacy.text.scanned import ScannedText

# A name that nothing in its record explains. Its column is personal only if the values read as people's.
UNEXPLAINED = "unexplained name"
# A field whose name says nothing, beside someone's contact details. Its strings are read as UNEXPLAINED.
UNKNOWN = "unknown field"

_OF_A_PERSON = ("SSN", "DATE_OF_BIRTH", "PASSPORT", "NATIONAL_ID")
_NAME_PART = re.compile(r"(?:first|last|given|family)_?name|vorname|nachname|prenom|apellidos?|cognome").fullmatch
_ANOTHERS = re.compile(
    r"(?:contact|support|billing|sales|company|business|owner|author|admin|sender|from|to|reply)_"
).match
_OF_A_THING = re.compile(
    r"sku|price|size|path|mime_?type|stars|stargazers_count|default_branch|opening_hours"
).fullmatch
_OF_THE_LIVING = re.compile(r"sex|gender|geschlecht|sexe|sexo|sesso").fullmatch
_OF_EITHER = re.compile(r"version|industry|subject").fullmatch  # also of a lead, or of what someone wrote in a form
_SAYS_WHAT = re.compile(r"(?:\w+_)?(?:type|typename)|kind|class|object|object_class|labels?|ref(?:erence)?").fullmatch
_SAYS_HOW_TO_REACH = re.compile(
    r"address|login|user_?name|user_principal_name|id|value|handle|e?_?mail|location|place"
).fullmatch
_IS_MAILBOX = re.compile(r"[^\s@]+@[^\s@]+\.[^\s@]+").fullmatch
_NOBODYS_MAILBOX = re.compile(r"(?i)no-?reply|do-?not-?reply|notif|alert|newsletter|mailer|bounce").search
_MAX_ADDRESS_CHARS = 400
_HOUSE = r"\d{1,4}+[A-Za-z]?+(?:[-/]\d{1,4}+)?+"
_NUMBER, _WORD = re.compile(r"(?<![A-Za-z\d_-])\d+"), re.compile(r"(?<![\w-])[^\W\d_]+")
_IS_NO_PLACE = re.compile(r"[@={}\[\]<>]|://|\d:\d\d|\d{4}-\d\d-\d\d|(?: [a-z]+){4}").search
_IS_POSTAL = re.compile(
    rf"[^\W\d_]{{2}}\.?,? {_HOUSE}(?:, ?|,?\n)(?!(?:19|20)\d\d )"
    r"(?:[A-Z]{1,2}-)?(?:\d{4,6}(?:-\d{3})?|\d{3} \d\d|\d\d-\d{3}),? [^\W\d_a-z][^\W\d_]"
).search
_DATE_PARTS = ("year", "month", "day")

# What a record's own values say it is.
IS_PERSON, IS_MAILBOX, IS_AUTOMATIC, HAS_STREET = "person", "mailbox", "automatic", "street"
HAS_NAME = "named"  # a field that may hold anyone's or anything's name holds people's


def has_street(place: str) -> bool:
    """Tells whether a value has a street address: by the street's own shape, or by a postcode and town after it."""
    if len(place) >= _MAX_ADDRESS_CHARS or " " not in place:
        return False
    return bool(_IS_POSTAL(place) or streets.find(ScannedText(place, Fields({})), []))


def is_destination(value: str) -> bool:
    """Tells whether a destination is an address in any language, unlike `Warehouse 4` or `US-0042`."""
    if len(value) >= _MAX_ADDRESS_CHARS or not (numbers := _NUMBER.findall(value)):
        return False
    if not value.isascii() and re.search(f"[{UNSPACED}]{{4}}", value):
        return True
    words = _WORD.findall(value)
    if not words or " " not in value or _IS_NO_PLACE(value):
        return False
    return len(numbers) > 1 or len(words) > 2 or has_street(value) or not all(look_up(it).is_common for it in words)


@lru_cache(1024)
def telling_keys(names: tuple[str, ...]) -> list[str]:
    """Returns the fields whose values can say that a record is a person's."""
    return [name for name in names if _SAYS_WHAT(normal(name)) or _SAYS_HOW_TO_REACH(normal(name))]


def what_it_says(key: str, value: Any, fields: Fields) -> str | None:
    """Returns what one value shows its record to be, such as `IS_PERSON`, or None.

    It reads `"entityType": "customer"`, `"reference": "Patient/7"` or `"login": "ann@example.com"`.
    """
    value = layouts.scalar(value[-1] if isinstance(value, list) and value else value)
    if not isinstance(value, str):
        return None
    if fields.role(key) == LOCATION:
        return HAS_STREET if has_street(value) else None
    if "@" in value:
        return None if not _IS_MAILBOX(value) else IS_AUTOMATIC if _NOBODYS_MAILBOX(value) else IS_MAILBOX
    return IS_PERSON if _SAYS_WHAT(normal(key)) and fields.role(value.partition("/")[0]) == PERSON else None


def what_they_say(key: str, values: list[Any], fields: Fields) -> dict[Any, str | None]:
    """Returns `what_it_says` for each string of a column, quickly if they are ids or people's e-mail addresses."""
    distinct = list(filter(None, dict.fromkeys(values)))
    if not _SAYS_WHAT(normal(key)) and fields.role(key) != LOCATION:
        if "@" not in (joined := "\n".join(distinct)):
            return {}
        if not _NOBODYS_MAILBOX(joined) and what_it_says(key, distinct[0], fields):
            return dict.fromkeys(distinct, IS_MAILBOX)
    return {value: what_it_says(key, value, fields) for value in distinct}


def roles_of(
    names: tuple[str, ...], outer: str | None, fields: Fields, signs: frozenset[str | None] = frozenset()
) -> list[str | None]:
    """Returns each field's role. `signs` is what `what_it_says` made of the record's values."""
    own = [None if name.isdigit() else fields.role(name) for name in names]
    if outer is None and not any(own):
        return own
    words = list(map(normal, names))
    has_contact = any(
        (role in ("EMAIL", "PHONE") and not _ANOTHERS(word)) or word in ("last4", "last_4")
        for role, word in zip(own, words, strict=True)
    )
    in_address = outer in ("ADDRESS", LOCATION)
    has_address = outer == "ADDRESS" or "ADDRESS" in own or (in_address and POSTCODE in own) or HAS_STREET in signs

    def role_of(word: str, role: str | None) -> str | None:
        if outer == "DATE_OF_BIRTH" and word in (*_DATE_PARTS, "start"):  # some services have only ranges of dates
            return BIRTH_PART if word in _DATE_PARTS else outer
        if outer and (role in (None, OTHER, COORDINATE) or word == "display") and layouts.holds_value(word):
            return outer
        if role == BARE_NAME:
            role = _role_of_name(own, words, outer, signs, has_contact)
            return PERSON if word == "display" and role == BARE_NAME else role
        if role in (CITY, POSTCODE):
            is_reached = has_contact and (role == POSTCODE or not {BARE_NAME, PERSON}.isdisjoint(own))
            is_named = "NAME" in own or HAS_NAME in signs or outer == PERSON or _is_surely_a_person(own, words)
            return role if has_address or is_named or is_reached else None
        if role == COORDINATE:
            return role if has_address or outer == COORDINATE else None
        if role == LOCATION and HAS_STREET not in signs and (has_address or outer == COORDINATE):
            return COORDINATE
        if role is None and has_contact:
            return UNKNOWN
        return None if role == OTHER else role

    return list(map(role_of, words, own))


def _role_of_name(
    roles: list[str | None], words: list[str], outer: str | None, signs: frozenset[str | None], has_contact: bool
) -> str:
    """Returns BARE_NAME for a person's name, PERSON where it is one if it reads as a full name, or UNEXPLAINED."""

    def has(is_such: Callable[[str], object]) -> bool:
        return any(map(is_such, words))

    if _is_surely_a_person(roles, words) or {"first", "last"} <= {*words} or {"given", "family"} <= {*words}:
        return BARE_NAME
    is_held = outer in (PERSON, PARTY, DESTINATION, "NAME", BARE_NAME, "EMAIL") or (
        outer == "ADDRESS" and "ADDRESS" in roles
    )
    if not (is_held or has_contact or signs - {None, HAS_STREET, HAS_NAME}):
        return OTHER if has(_OF_A_THING) else PERSON if has(_OF_THE_LIVING) else UNEXPLAINED
    if has(_OF_A_THING) or has(_OF_EITHER):
        return PERSON if outer == PERSON or ("EMAIL" in roles and not has(_OF_A_THING)) else OTHER
    is_only_typed = not (is_held or has_contact or IS_MAILBOX in signs)
    return PERSON if is_only_typed or IS_AUTOMATIC in signs else BARE_NAME


def _is_surely_a_person(roles: list[str | None], words: list[str]) -> bool:
    return any(role in _OF_A_PERSON for role in roles) or any(map(_NAME_PART, words))
