"""Whether what a field holds is what its name promises: an `address` may be a socket's, and a `name` a team's."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from kernel_gateway.privacy import births, secrets
from kernel_gateway.privacy.fields import BARE_NAME, CITY, PERSON, POSTCODE
from kernel_gateway.privacy.folding import UNSPACED

KIND_OF_ROLE = {BARE_NAME: "NAME", PERSON: "NAME", POSTCODE: "ADDRESS", CITY: "ADDRESS"}

_ORGANISATIONS = frozenset(
    word + ending
    for ending in ("", ".", ",")
    for word in """
    inc llc ltd plc gmbh corp corporation company group team bot support service services solutions systems lab labs
    technologies university school hospital foundation department store shop hotel restaurant cafe and &
    """.split()
)
_ABOUT_A_SECRET = frozenset(
    """
    string varchar boolean required optional hidden masked redacted secret encrypted hashed enabled disabled present
    missing changed updated expired invalid incorrect unknown unchanged undefined default password
    """.split()
)
# No value, or the description of a field, as in `last_name: the surname to look for`.
_NOTHING = (
    r"(?!(?i:n/?a|none|null|unknown|not \w+|string|varchar|required|optional)$)"
    r"(?!\D{0,200}(?:\b(?:[Tt]he [a-z]|for |to [a-z]|(?:is|if|or|be|of) [a-z]| (?:name|address)\b)"
    r"|[=\[]|\| (?:[a-z]|None)))"
)
_NAME = re.compile(rf"{_NOTHING}[^\W\d_][^\d/@_<>=:\[\]{{}}]{{0,100}}")
_SENTENCE = re.compile(r" [a-z]+(?: [a-z]+){3}").search
_USUAL_NAME = re.compile(r"(?!Not )[A-Z][a-z]{1,40}+ [A-Z][a-z]{1,40}+").fullmatch
_FULL_NAME = re.compile(r"[^\W\d_a-z][^\s\d/@_]*(?: [^\s\d/@_]+){0,3} [^\W\d_a-z][^\s\d/@_]+")
_ADDRESS = rf"(?s){_NOTHING}(?=.*[^\W\d])(?=.*(?:\w[ ,\n]+\w|[{UNSPACED}])|[A-Z][^\W\d]+$)(?!.*://).{{2,400}}"


def is_organisation(name: str) -> bool:
    return not _ORGANISATIONS.isdisjoint(name.lower().split())


def _is_persons(name: str) -> bool:
    name = name.partition(" (")[0]
    if _USUAL_NAME(name):
        return not is_organisation(name)
    is_slug = name.islower() and " " not in name and "-" in name
    return bool(_NAME.fullmatch(name)) and name.count(" ") < 6 and not (is_slug or is_organisation(name))


def _is_secret(value: str) -> bool:
    """A password can be a plain word, which is then masked only under its label."""
    if " " in value:
        return secrets.could_be_secret(value) and not _SENTENCE(value)
    return not (secrets.is_placeholder(value) or value.lower().rstrip(".") in _ABOUT_A_SECRET)


_TESTS: dict[str, Callable[[str], object]] = {
    "NAME": re.compile(
        rf"(?=(?s:.){{1,245}}$){_NOTHING}(?=.*[^\W\d])(?!\S*\w\.[a-z]\S*$)[^/]{{1,200}}(?: \([^()]{{1,40}}\))?"
    ).fullmatch,
    BARE_NAME: _is_persons,
    PERSON: lambda value: _FULL_NAME.fullmatch(value) and _is_persons(value),
    "EMAIL": re.compile(r"[^\s@]{1,200}@[^\s@]{1,200}").fullmatch,
    "PHONE": re.compile(r"(?!\d+\.\d+$|\d{4}-\d\d-\d\d)(?:tel:)?(?:[ +()./-]{0,3}\d){7,17}(?:\D.{0,20})?").fullmatch,
    "SSN": re.compile(r"[A-Z]{0,4}(?:[ .-]?\d){6,15} ?[A-Z]?").fullmatch,
    "CREDIT_CARD": re.compile(r"(?:[ -]?\d){12,19}").fullmatch,
    "IBAN": re.compile(r"[A-Za-z]{2}\d\d[\w -]{8,40}").fullmatch,
    "IP_ADDRESS": lambda value: False,  # the shape tells more than the field does
    "ADDRESS": partial(re.fullmatch, _ADDRESS),
    POSTCODE: re.compile(r"(?=.*\d)[\w -]{3,10}").fullmatch,
    CITY: _NAME.fullmatch,
    "DATE_OF_BIRTH": lambda value: len(value) < 40 and births.readings(value),
    "SECRET": lambda value: 6 <= len(value) <= 10_000 and _is_secret(value),
}
_ANYTHING = re.compile(r"(?=.*\w).{1,1000}", re.DOTALL).fullmatch
_LEAST_PHONE = 10**7


def as_text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def accepted(role: str, values: list[Any]) -> Iterable[str]:
    """Each once. The values are all strings or all numbers."""
    distinct: Iterable[Any] = dict.fromkeys(values)
    if values and not isinstance(values[0], str):
        distinct = [as_text(value) for value in distinct if role != "PHONE" or value >= _LEAST_PHONE]
    return filter(_TESTS.get(role, _ANYTHING), distinct)
