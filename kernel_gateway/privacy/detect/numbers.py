"""Phone, card and social security numbers: by their shape, their checksum, the words near them, or having been seen."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from kernel_gateway.privacy.detect import phones
from kernel_gateway.privacy.learn.keys import NUMBER_KINDS
from kernel_gateway.privacy.text.scanned import ScannedText, Span, compiled

# Given its digits, the kind of a number that the session has seen.
Seen = Callable[[str], str | None]
_Role = Callable[[int, int], str | None]

_GAP = r"(?:[ -]|\)[ -]?| ?\()"
_FIRST_GROUPS = (r"\d", r"\d{2}", r"\d{3}", r"(?:[03-9]\d{3}|1[0-8]\d\d|2[1-9]\d\d)", r"\d{5}", r"\d{6}")
# At least seven digits. Dates and decimals are left out here, since ordinary output has thousands of them.
_GROUPED = "|".join(
    rf"\(?{first}{_GAP}\d(?:{_GAP}?\d){{{max(0, 5 - index)},}}" for index, first in enumerate(_FIRST_GROUPS)
)
_DOTTED = r"(?:1[. -]|\(\d\) )?\(?\d{2,4}(?:\.|\)[ .]?)\d{2,4}(?:\.\d{2,4}){1,3}"
_INTERNATIONAL = r"\(?\+[1-9](?:(?:[ .-]|\)[ .-]?|[ .-]?\()?\d){6,}"
_ISSUED = r"4\d{15}(?:\d{3})?|4\d{12}|(?:5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[0689]\d{12}|(?:2131|1800)\d{11}"
_START = r"(?:^|[^\d.:+-]|(?:^|\D)[.:-])"
# NumPy's rows are matched only to be passed over. One short row could be a number in brackets.
_ROW = r"\[+\s*(?:(?:-?\d{1,7}|\.\.\.)\s+)COUNT-?\d{1,7}\]+\s*"
_ARRAY = rf"(?:{_ROW.replace('COUNT', '+')}){{2,}}|{_ROW.replace('COUNT', '{4,}')}"
_RUN = (
    rf"{_ARRAY}|{_START}(?:(?:{_GROUPED}|\d{{4}} \d(?:{_GAP}?\d){{2,}})(?:(?:\.\d{{2,4}}){{2,4}})?|{_DOTTED})"
    rf"|(?:^|[^\d.]|\D\.)(?:{_ISSUED})\b|{_INTERNATIONAL}"
)
_BARE = rf"{_START}(?:\d{{7,}}|\d{{4}}\.\d{{4}}|0\d{{2,4}}/\d{{5,8}})"
_ROUNDED = r"\d\.\d{5,17}e\+(?:0[89]|1\d)"
# A part of each name that `fields` knows for these kinds. `?` stands for any letter outside ASCII.
_ANY_FIELD = (
    r"(?i)phon|t.l.f|(?:\b|_)(?:tel|cc|pan)s?(?:\b|_|\d\b|n[uor])|cell|mobil|m.vil|celular|handy|fax|whatsapp"
    r"|(?-i:[a-z](?:Tel|Cc|Pan)\b)|msisdn|landline|e164|(?:contact|caller|from|to|sms).?number"
    r"|ssn|social|national|card|visa|amex|express|tarjeta|[ck]art[ea?]|\?\?"
)
_ANY_LABEL = f"{_ANY_FIELD}|{phones.WORDS}|number"
_RUN_START = re.compile(r"\(?\+?\d")

_SHAPES = re.compile(
    r"(?<![\d.])(?:(?P<SSN>(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4})"
    r"|(?P<PHONE>(?:(?:001|1|8)[ .-]?(?=\()|(?:001|1)[.-]|(?<![\d ] )(?:001|1) )?"
    r"(?:\(\d{3}\)[ -]?\d{3}[ .-]?\d{4}|\d{3}-\d{3}-\d{4}|\d{3}\.\d{3}\.\d{4}))"
    r"|(?=(?P<CREDIT_CARD>[1-6]\d{3}(?:([ -])\d{4}\4\d{4}\4\d{4}|([ -])\d{6}\5\d{4,5}|\d{9,15}))))(?=\d?)"
)
_IS_ISSUED = re.compile(_ISSUED).fullmatch
_NOT_A_CARD = re.compile(r"(?:.*[\W_])?(?:ids?|order|invoice|size|bytes|hash|seed)|.*[a-z](?-i:Ids?)", re.IGNORECASE)
_CARD_WORD = re.compile(r"\b(?:card|cc|visa|amex|mastercard|maestro|tarjeta|carte)\b[^\d.\n]*$", re.IGNORECASE)
_CARD_GROUPS = re.compile(r"\d{12,19}|\d{4}(?:[ -]\d{3,6}){2,4}")
_SSN_GROUPS = re.compile(r"(?!\d+\.\d+$|\d{4}-\d\d-\d\d)\d(?:[.-]?\d){8,14}|\d{3} (?:\d\d \d{4}|\d{3} \d{3})")
_CLIPPED = re.compile(
    r"(?P<PHONE>\(?\+.*|\(\d{3}\).*|\d{3}-\d{3}-\d+)|(?P<SSN>\d{3}-\d\d-\d+)|\d{4}(?:[ -]\d{4})+[ -]?\d*"
)
_ELLIPSIS = re.compile(r"[ -]?\.\.\.")
# Whole runs of numbers with only spaces between them, none grouped as a phone or card number is.
_TELLING = r"0\d|\d{3} \d{3} \d{4}\b|\d{4} \d{4} \d{4}\b|\d{4} \d{6} |\d{13}"
_QUANTITIES = re.compile(
    rf"(?<=[ /=\n])(?<![\d)] )(?!{_TELLING})\d++(?: (?!{_TELLING})\d++)++(?![-()]| [\d(]| ?\.\.|\.\d++\.\d)".encode()
).match
_GAP_TO_END = re.compile(rb" (?<=0 )0[0 ]*+")
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_ARRAY_ROW = re.compile(r"\[[-\d\s]*$")
_COORDINATES = r"[-\d.,\s]*"
_PATH = re.compile(
    rf"""(?:\b(?:d|points)=["'][Mm]?|\b[MLQCml] ?-?\d[\d.]*[ ,]{_COORDINATES}[zZ]?\s*[MLQCTSlqcts]){_COORDINATES}\Z"""
)
_PATH_REACH = 120
_LISTED = re.compile(r"""[\d\s,'"]*""")
_MAX_RUN_CHARS, _LABEL_REACH, _MANY_LABELS = 48, 80, 12
_SEPARATED = re.compile(rf"(?<![\d.])(?!\d+\.\d+(?![\d.]))\d(?:[ \n().-]{{0,2}}\d){{{phones.MIN_DIGITS - 1},}}")
_UNBROKEN = re.compile(rf"(?<![\d.])\d{{{phones.MIN_DIGITS},}}")


def find(scanned: ScannedText, kinds: Mapping[str, str]) -> Iterator[Span]:
    """Yields the personal numbers in a text. `kinds` has the kind of each value that the session has seen."""

    def seen(digits: str) -> str | None:
        kind = kinds.get(digits) or kinds.get(digits.lstrip("0"))
        return kind if kind in NUMBER_KINDS else None

    if scanned.digit_count < phones.MIN_DIGITS:
        return
    labels = list(islice(scanned.scan(_ANY_LABEL), _MANY_LABELS))
    has_labels = bool(scanned.fields.added or labels)
    has_fields = bool(scanned.fields.added) or _has_field(scanned, labels)
    # A heading can be far above its number, but a phrase such as `call me on` is next to it.
    is_local = len(labels) < _MANY_LABELS and not has_fields
    windows = [(max(0, low - _MAX_RUN_CHARS), high + _LABEL_REACH + _MAX_RUN_CHARS) for low, high in labels]
    role_of: _Role = scanned.role if has_fields else lambda start, end: None
    runs = dict(_runs(scanned, _without_quantities(scanned.ascii, kinds, windows) if is_local else scanned.ascii, _RUN))
    if has_labels:
        for window in windows if is_local else [(0, len(scanned.text))]:
            runs = dict(_runs(scanned, scanned.ascii, _BARE, *window)) | runs
        yield from _rounded(scanned)
    text = scanned.text
    for start, end in runs.items():
        if text[start] == "+" and seen(phones.digits_of(text[start:end])) == "PHONE":
            yield _phone(scanned, start, end)
            continue
        found = [phone] if "+" in text[start : start + 2] and (phone := _international(scanned, start, end)) else []
        if (rest := found[0].end if found else start) < end:
            found += _shaped(scanned, rest, end)
        if found:
            yield from found
        elif end - start <= _MAX_RUN_CHARS and (
            span := _in_context(scanned, start, end, seen, role_of) or _within(scanned, start, end, seen, role_of)
        ):
            yield span


def digit_runs(text: str) -> list[str]:
    """Returns each run of digits that could be a seen number, without separators or leading zeros."""
    runs = [phones.digits_of(run.replace("\n", "")) for run in _SEPARATED.findall(text)] + _UNBROKEN.findall(text)
    return [run.lstrip("0") or run for run in runs]


def _has_field(scanned: ScannedText, labels: list[tuple[int, int]]) -> bool:
    """Tells whether the text may name a field of such numbers. `labels` are the places of its first labels."""
    if len(labels) >= _MANY_LABELS:
        return scanned.has(_ANY_FIELD)
    return any(compiled(_ANY_FIELD).search(scanned.ascii, low, high + _MAX_RUN_CHARS) for low, high in labels)


def _international(scanned: ScannedText, start: int, end: int) -> Span | None:
    text = scanned.text
    plus = text.index("+", start)
    if text[start - 1 : start].isdigit() or not (size := phones.international_length(text[plus:end])):
        return None
    end = plus + size
    start = start if ")" in text[start:end] else plus
    if text.startswith("...", end) and not phones.is_valid(text[start:end]):
        return Span(start, end + 3, "PHONE", whole=False)
    return _phone(scanned, start, end)


def _rounded(scanned: ScannedText) -> Iterator[Span]:
    """Yields the personal numbers in scientific notation.

    A column of long numbers with gaps prints in pandas as 4.155550e+09.
    """
    for start, end in scanned.scan(_ROUNDED) if "e+" in scanned.text else ():
        if (role := scanned.role(start, end)) in ("PHONE", "SSN", "CREDIT_CARD"):
            yield Span(start, end, role, whole=False)


def _runs(
    scanned: ScannedText, data: bytes, pattern: str, low: int = 0, high: int | None = None
) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each run of digits that the pattern matches.

    The characters before a run are left out: RE2 has to match them in order to look at them.
    """
    for found in compiled(pattern).finditer(data, low, high):
        start, end = found.span()
        if scanned.text[end - 1].isdigit() and (first := _RUN_START.search(scanned.text, start)):
            start = first.start()
            # A bracket that does not close within the run is around a number of its own.
            if (bracket := scanned.text.rfind("(", start + 1, end)) > scanned.text.rfind(")", start, end):
                yield start, bracket - (scanned.text[bracket - 1] == " ")
                start = bracket
            yield start, end


def _without_quantities(data: bytes, kinds: Mapping[str, str], labelled: list[tuple[int, int]]) -> bytes:
    """Blanks out the runs that are only spaced quantities, as in the rows of logs and tables.

    That costs less than judging each as a personal number. One stays if it may hold a seen number, or is near a label.
    """
    zeros, blanked = data.translate(_AS_ZEROS), bytearray(data)
    for gap in _GAP_TO_END.finditer(zeros):
        start = len(zeros[(low := max(0, gap.start() - _MAX_RUN_CHARS)) : gap.start()].rstrip(b"0")) + low
        if run := _QUANTITIES(data, start):
            first, *middle, last = run[0].decode().split()
            inner = "".join(middle)
            if not (first + inner + last in kinds or first + inner in kinds or inner + last in kinds or inner in kinds):
                blanked[start : run.end()] = bytes(run.end() - start)
    for low, high in labelled:
        blanked[low:high] = data[low:high]
    return bytes(blanked)


def _phone(scanned: ScannedText, start: int, end: int) -> Span:
    extension = phones.EXTENSION.match(scanned.text, end)
    return Span(start, extension.end() if extension else end, "PHONE")


def _shaped(scanned: ScannedText, start: int, end: int) -> Iterator[Span]:
    """Yields the numbers in a run whose shape needs no label. One may have a year or an id beside it in the run."""
    for match in _SHAPES.finditer(scanned.text, start, end):
        if match["PHONE"]:
            if scanned.stands_alone(*(span := _phone(scanned, *match.span()))[:2]):
                yield span
        elif match["SSN"]:
            if scanned.stands_alone(*match.span()) or scanned.role(*match.span()) == "SSN":
                yield Span(*match.span(), "SSN")
        elif _is_card(scanned, *(place := match.span("CREDIT_CARD")), is_whole_run=place == (start, end)):
            yield Span(*place, "CREDIT_CARD")


def _is_card(scanned: ScannedText, start: int, end: int, *, is_whole_run: bool) -> bool:
    if not (scanned.stands_alone(start, end) and _is_valid_card(phones.digits_of(scanned.text[start:end]))):
        return False
    if (not is_whole_run and _in_array(scanned, start)) or _in_drawing(scanned, start, end):
        return False
    if _is_among_ids(scanned, start, end):
        return scanned.role(start, end) == "CREDIT_CARD"
    return not (_NOT_A_CARD.fullmatch(scanned.label(start)) or _NOT_A_CARD.fullmatch(scanned.heading(start, end)))


def _is_valid_card(digits: str) -> bool:
    from stdnum import luhn

    return bool(_IS_ISSUED(digits) and luhn.is_valid(digits))


def _is_among_ids(scanned: ScannedText, start: int, end: int) -> bool:
    """Tells whether a number is listed with others of its length that are no cards.

    One long id in thirty passes for a card, but the rest of its list do not.
    """
    run = scanned.text[start:end]
    left, right = _LISTED.match(scanned.before(start, 80)[::-1]), _LISTED.match(scanned.text, end, end + 80)
    others = re.findall(r"\d+", f"{left[0][::-1]} {right[0]}") if left and right and run.isdigit() else []
    alike = [other for other in others if len(other) == len(run)]
    return len(alike) > 1 and not any(map(_is_valid_card, alike))


def _in_drawing(scanned: ScannedText, start: int, end: int) -> bool:
    """Tells whether these are coordinates in an SVG path, as in `Q 4111 1111 1111 1111`."""
    return " " in scanned.text[start:end] and bool(_PATH.search(scanned.before(start, _PATH_REACH)))


def _in_array(scanned: ScannedText, start: int) -> bool:
    before = scanned.before(start, 80)
    return "[" in before and bool(_ARRAY_ROW.search(before))


def _in_context(scanned: ScannedText, start: int, end: int, seen: Seen, role_of: _Role) -> Span | None:
    text = scanned.text
    start += text[start] == "(" and ")" not in text[start:end]
    run = text[start:end]
    if (
        (ellipsis := _ELLIPSIS.match(text, end))
        and (clipped := _CLIPPED.fullmatch(run))
        and not _in_array(scanned, start)
    ):
        return Span(start, ellipsis.end(), clipped.lastgroup or "CREDIT_CARD", whole=False)
    phone = _phone(scanned, start, end)
    if not scanned.ends_alone(phone.end) or (" " in run and _in_array(scanned, start)):
        return None
    role = role_of(start, end)
    if role == "SSN" and _SSN_GROUPS.fullmatch(run):
        return Span(start, end, role)
    if not scanned.stands_alone(start, phone.end):
        return None
    if (
        _CARD_GROUPS.fullmatch(run)
        and len(run) > 11
        and (role == "CREDIT_CARD" or _CARD_WORD.search(scanned.before(start)))
    ):
        return Span(start, end, "CREDIT_CARD")
    if run.startswith("0 0"):  # the first is a count, though the key of a seen number has no leading zeros
        return None
    if not run.isdigit() and (kind := seen(phones.digits_of(run))):
        return phone._replace(kind=kind)
    return phone if phones.is_national(scanned, start, end, role) else None


def _within(scanned: ScannedText, start: int, end: int, seen: Seen, role_of: _Role) -> Span | None:
    """Finds a personal number within a longer run, since `print(id, phone, date)` leaves only spaces between them."""
    run = scanned.text[start:end]
    if not 1 <= run.count(" ") <= 7 or _in_array(scanned, start):
        return None
    second, last = start + run.index(" ") + 1, start + run.rindex(" ")
    for low, high in ((start, last), (second, end), (second, last)):
        if len(digits := phones.digits_of(part := scanned.text[low:high])) < phones.MIN_DIGITS or part.isdigit():
            continue
        if scanned.stands_alone(low, high):
            is_long = len(digits) >= phones.SURE_DIGITS
            if (is_long or "-" in part or "(" in part) and (kind := seen(digits)):
                return Span(low, high, kind)
            if is_long and phones.is_national(scanned, low, high, role_of(low, high), is_crowded=True):
                return Span(low, high, "PHONE")
    return None
