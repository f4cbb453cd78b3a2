"""Passport, national and bank account numbers and card codes: by their labels, or by their shape and checksum."""

from collections.abc import Iterator
from importlib import import_module

from kernel_gateway.privacy.text.patterns import local, scan, unaccented
from kernel_gateway.privacy.text.scanned import ScannedText, Span

# Labels are in lower case and without accents. A space in one stands for any way of joining its words.
_NUMBER = r"(?:number|num|nummer|numero|no|nr|id|#)"
_NUMBER_OF = r"(?:numero|num\.?|n\.?o?\.?) (?:d[aeiou] |del )?"
_LABELS = {
    "PASSPORT": r"passport|passeport|pasaporte|passaport[eo]|paspoort|paszportu?|reisepass|pass (?:nummer|nr)",
    "NATIONAL_ID": (
        r"national (?:id|identity|identification|insurance)(?: card)?|(?:id|identity) (?:card|document)"
        rf"|(?:tax(?:payer)?(?: identification)?|personal identification|nhs|ni) {_NUMBER}|identity number"
        r"|driv(?:er'?s?|ing) licen[cs]e|(?-i:ITIN|NINO|TIN|DNI|NIE|NIF|NIR|CPF|BSN|AHV|CURP|CPR)|dni|cpf|pesel|aadhaar"
        r"|(?:personal)?ausweis|steuer (?:id|nummer|identifikationsnummer)|sozialversicherungsnummer|fuhrerschein"
        r"|carte (?:nationale )?d'identite|securite sociale|numero fiscal|permis de conduire|seguridad social"
        r"|documento (?:nacional )?de identidade?|codice fiscale|carta d'identita|cartao de cidadao"
        r"|burgerservicenummer|rijksregisternummer|rijbewijs|personnummer|fodselsnummer|henkilotunnus"
    ),
    "BANK_ACCOUNT": (
        r"(?:account|acct\.?|a/c) (?:number|num|no|nr|#)|(?:bank|checking|savings) account|routing (?:number|no|#)"
        r"|sort code|bban|(?-i:ABA|BSB|BLZ|RIB|NIB|CLABE)|konto (?:nummer|nr)|bankkonto|bankleitzahl|rekeningnummer"
        rf"|{_NUMBER_OF}(?:compte|cuenta|cont[ao])|compte bancaire|cuenta bancaria|cont[ao] (?:corrente|bancari[ao])"
    ),
    "CARD_CODE": (
        r"cv[vc]2?|(?:security|card|card verification) (?:code|value)|(?:karten)?prufnummer|sicherheitscode"
        r"|cryptogramme|codigo de segur(?:idad|anca)|codice di sicurezza|beveiligingscode|pin(?: code)?|geheimzahl"
    ),
}
_LINK = r"(?:is|was|ist|lautet|est|es|e)"
_PUNCTUATION = r"""[ \t"'`*:=#.|(\[-]"""
_MARKUP = r"(?: \w+=\"\w*\")?>|</t[dh]>\s*<td>"
_FIRST_GROUP = r"(?:[A-Z]{1,4}[ -]?|[A-Z]{5,6})?\d[A-Z\d]*"
_VALUE = rf"{_FIRST_GROUP}(?:[./-][A-Z\d]+| \d[A-Z\d]+| [A-Z]\b){{0,7}}"
# The fewest digits, and the most letters and digits.
_SIZES = {"PASSPORT": (4, 12), "NATIONAL_ID": (6, 20), "BANK_ACCOUNT": (6, 26), "CARD_CODE": (3, 8)}
_MIN_CHARS, _MIN_TEXT_CHARS, _MIN_PIN_DIGITS = 6, 7, 4
_DATE_OR_AMOUNT = r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}|\d+\.\d\d?"

# From the module of python-stdnum that checks a number, to its shape.
_DATE = r"(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_CHECKED = {
    "be.nn": r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "ch.ssn": r"756\.\d{4}\.\d{4}\.\d\d",
    "cn.ric": rf"[1-8]\d{{5}}(?:19|20)\d\d{_DATE}\d{{3}}[\dX]",
    "es.nie": r"[XYZ]-?\d{7}-?[A-Z]",
    "fi.hetu": r"[0-3]\d[01]\d{3}[-A]\d{3}[A-Y]",
    "fr.nir": r"[12] \d\d [01]\d \d[\dAB] \d{3} \d{3} \d\d",
    "it.codicefiscale": r"[A-Z]{6}\d\d[A-EHLMPR-T]\d\d[A-Z]\d{3}[A-Z]",
    "mx.curp": rf"[A-Z]{{4}}\d\d{_DATE}[HM][A-Z]{{5}}[A-Z\d]\d",
}


def _labelled(label: str) -> str:
    words = f"(?:{label})(?: {_NUMBER})?".replace(" ", "[ _-]{0,2}")
    return rf"(?i:{words}(?:{_MARKUP}|\)?(?:{_PUNCTUATION}|, )*(?:{_LINK}{_PUNCTUATION}+)?(?::\**\r?\n *)?))"


_ANY = rf"(?:\b|_)(?:{_labelled('|'.join(_LABELS.values()))}{_VALUE}|(?:{'|'.join(_CHECKED.values())})\b)"
_LABELLED = f"_?(?:{'|'.join(f'(?P<{kind}>{_labelled(label)})' for kind, label in _LABELS.items())})(?={_FIRST_GROUP})"


def find(scanned: ScannedText) -> Iterator[Span]:
    if scanned.digit_count < _SIZES["CARD_CODE"][0] or len(scanned.text) < _MIN_TEXT_CHARS:
        return
    letters = unaccented(scanned)
    for start, end in scan(_ANY, letters):
        if not (label := local(_LABELLED).match(letters, start, end)):
            if scanned.stands_alone(start, end) and _has_checksum(letters[start:end]):
                yield Span(start, end, "NATIONAL_ID")
        elif label.lastgroup and (size := _length(label.lastgroup, label[0], letters[label.end() : end])):
            is_in_word = letters[label.end() - 1 : label.end()].isalpha()
            if not is_in_word and scanned.ends_alone(label.end() + size):
                yield Span(label.end(), label.end() + size, label.lastgroup)


def _length(kind: str, label: bytes, value: bytes) -> int:
    """Returns how much of what follows a label is the number, or 0. Another number may follow it after a space."""
    fewest, most = _SIZES[kind]
    if kind == "CARD_CODE":
        code = value.split()[0]
        fewest = _MIN_PIN_DIGITS if b"pin" in label.lower() else fewest
        return len(code) if code.isdigit() and fewest <= len(code) <= most else 0
    while value and (len(value.translate(None, b" ./-")) > most or local(_DATE_OR_AMOUNT).fullmatch(value.split()[-1])):
        value = value.rpartition(b" ")[0]
    digits = len(value) - len(value.translate(None, b"0123456789"))
    return len(value) if digits >= fewest and len(value) >= _MIN_CHARS else 0


def _has_checksum(number: bytes) -> bool:
    modules = (module for module, shape in _CHECKED.items() if local(shape).fullmatch(number))
    return any(import_module(f"stdnum.{module}").is_valid(number.decode()) for module in modules)
