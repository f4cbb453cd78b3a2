"""What a field's name says about its values. The same rules read JSON keys, labels and column headings."""

import re
from collections.abc import Mapping
from functools import lru_cache

from kernel_gateway.config.pii import NOT_PERSONAL

# Roles that are not kinds, because they depend on the record or the value.
BARE_NAME = "name"
PERSON = "person"
PARTY = "party"  # holds a person's name, but is none itself
POSTCODE = "postcode"
CITY = "city"
OTHER = "other"

_MAX_NAME_CHARS = 80
_NUMBER = r"(?:_?(?:number|num|nummer|no|nr))?"
_PEOPLE = (
    "customer|client|contact|person|people|employee|patient|author|committer|owner|assignee|reporter|recipient|sender"
    "|member|student|guest|passenger|buyer|manager|applicant|candidate|attendee|organizer|holder|cardholder"
    "|beneficiary|spouse|mother|father|guardian|reviewer|requester|creator|subscriber|payee|payer|tenant|lead|staff"
)
_RULES = {
    "EMAIL": r"e?_?mail(?:_?addr(?:ess(?:e(?=s))?)?)?|correo|courriel",
    "PHONE": r"(?:(?:tele|cell|mobile|home|work|contact|business)?phone|mobile?|cell|tel|(?:tele)?fax|msisdn|whatsapp"
    r"|landline|t[eé]l[eé](?:f|ph)oo?n[oe]?|celular|cellulare|m[oó]vil|handy"
    rf"|телефон|тел|.*[电電][话話].*|.*手机.*){_NUMBER}"
    r"|(?:contact|caller|from|to|sms)_?number|e164",
    "SSN": rf"(?:ssn|social_?security|social_?insurance|national_?(?:id|insurance)){_NUMBER}",
    "CREDIT_CARD": rf"(?:(?:credit|debit|master)?card|cc|pan|visa|amex|american_express|tarjeta|carte){_NUMBER}"
    r"|\w*kartennummer|kreditkarte|(?:tarjeta|carte|carta|cartão)_d[ei]_cr[eé]dito?",
    "IBAN": rf"iban{_NUMBER}",
    "IP_ADDRESS": r"ip(?:_?v[46])?(?:_?addr(?:ess)?)?",
    "DATE_OF_BIRTH": r"dob|d_o_b|(?:date_?of_?)?birth(?:_?(?:date|day))?|born|geburtsdatum|naissance|nac?s?cimi?ento",
    "SECRET": r"pass(?:word|wd|phrase)|pwd|secret(?:_?(?:access_?)?key)?|(?:api|private|access|signing)_?key"
    r"|(?:access|refresh|auth|api|bearer|session|id|bot)_?token",
    "NAME": r"(?:first|last|middle|given|family|sur|fore|maiden|full|real|legal|nick|preferred|f|l)_?name"
    rf"|(?:{_PEOPLE}|billing|shipping)_?name|vorname|nachname|pr[eé]nom|apellido|cognome|sobrenome|姓名|氏名",
    BARE_NAME: r"^(?:display_?name|name|nom|nombre|nome|naam|first|last|middle|given|family)",
    PERSON: rf"{_PEOPLE}|user|(?:created|updated|modified)_by|assigned_to",
    PARTY: r"(?:shipping|billing)(?:_(?:details|info))?|(?:ship|bill|sold)_?to",
    OTHER: r"(?:mac|web|wallet|contract|memory|server|host|bind|listen|remote|base)_?address"
    r"|country|state|region|colou?r|month|day|status|type|category|brand|product|method|language|unit"
    r"|version|date|time|timestamp|created|updated|modified|due|signup|joined|since|start|end|expires|\w+ed_(?:at|on)",
    "ADDRESS": r"(?:(?:street|billing|shipping|mailing|home)?addr(?:ess(?:e(?=s))?)?(?:_?line)?|street(?:_?name)?)"
    r"|adresse|anschrift|stra(?:ss|ß)e|direcci[oó]n|endere[cç]o|indirizzo|адрес|地址|住所",
    POSTCODE: r"zip(?:_?code)?|post(?:al)?_?code|plz",
    CITY: r"city|town|locality",
}
_COMPILED = [(role, re.compile(rf"(?:.*_)?(?:{rule})s?(?:_?\d+)?")) for role, rule in _RULES.items()]
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[\W_]+")
_QUALIFIER = re.compile(r"(?:_(?:c|home|work|office|primary|secondary|raw|formatted|value|text))+$")
_NOT_THE_VALUE = re.compile(r"(?:is|has|num|n|count|total)_")


@lru_cache(4096)
def normal(name: str) -> str:
    """`billingAddress`, `Billing Address` and `BILLING_ADDRESS` are all `billing_address`."""
    return _WORD_BREAK.sub("_", name).strip("_").lower()


class Fields:
    def __init__(self, added: Mapping[str, str]) -> None:
        self.added = {normal(name): kind for name, kind in added.items()}

    def role(self, name: str) -> str | None:
        if not name or len(name) > _MAX_NAME_CHARS:
            return None
        if self.added and (kind := self.added.get(normal(name))):
            return OTHER if kind == NOT_PERSONAL else kind
        return _role(name)


@lru_cache(4096)
def _role(name: str) -> str | None:
    name = _QUALIFIER.sub("", normal(name))
    if _NOT_THE_VALUE.match(name):
        return None
    return next((role for role, rule in _COMPILED if rule.fullmatch(name)), None)
