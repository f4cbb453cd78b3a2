"""Finds dates of birth.

Any date can be someone's, so one that was seen as such is masked only where it reads as one.
"""

import re
from collections.abc import Collection, Container, Iterator
from contextlib import suppress
from datetime import date
from functools import lru_cache
from itertools import pairwise

from kernel_gateway.privacy.text import labels
from kernel_gateway.privacy.text.field_roles import OTHER
from kernel_gateway.privacy.text.scanned import ScannedText, Span

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE_IN = (
    rf"(?i)\b(?:YEAR[/.-]\d\d?[/.-]\d\d?|\d\d?[/.-]\d\d?[/.-]YEAR|YEAR[01]\d[0-3]\d\b"
    rf"|{_MONTH} {_DAY},? YEAR|{_DAY}[ -]{_MONTH},?[ -]YEAR)|\(YEAR, \d\d?, \d\d?"
)
_DATE = _DATE_IN.replace("YEAR", r"(?:19|20)\d\d")
_SHORT_DATE = r"\b\d\d?[/.-]\d\d?[/.-]\d\d\b"  # only its label can tell what it is
_BIRTH = r"(?i)birth|\bborn\b|dob\b|d\.o\.b|geburt|naissance|nac?s?cimi?ento"
_PARTS = re.compile(rf"\d+|{'|'.join(_MONTHS)}")
_TIME = re.compile(r"[T ,]+(?!00:00|0, 0\))\d\d?[:,]")
_BIRTH_WORD = re.compile(_BIRTH)
_KEYED = re.compile(r"""[^\W\d]["']? ?[:=] ?["']?$""")
_EPOCHS = ("1900-01-01", "1970-01-01", "2000-01-01")
_UNIX_TIME = re.compile(r"(?:/Date\()?-?(\d{8,19})(?:[+-]\d{4})?(?:\)/)?")
_SECONDS_DIGITS, _QUARTER_HOUR = 10, 900
_FEW, _ADULT_YEARS = 100, 18
_MIN_DIGITS = 4


def readings(text: str) -> list[str]:
    """Returns the dates that a text can mean, as YYYY-MM-DD. There are two if day and month could be swapped."""
    if text[4:5] == "-" == text[7:8]:
        with suppress(ValueError):
            date.fromisoformat(day := text[:10])
            return [day]
    parts = _PARTS.findall(text.lower())[:3]
    if parts and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    if len(parts) < 3:
        return []
    if len(parts[0]) == 4:
        orders = [parts]
    else:
        orders = [[parts[2], month, day] for month, day in (parts[:2], parts[1::-1]) if day.isdigit()]
    dates = []
    for year, month, day in orders:
        try:
            dates.append(date(int(year), int(month) if month.isdigit() else _MONTHS.index(month) + 1, int(day)))
        except (ValueError, OverflowError):
            continue
    return [found.isoformat() for found in dates]


def is_date(text: str) -> bool:
    return bool(readings(text) or re.fullmatch(_SHORT_DATE, text))


def is_unix_time(text: str) -> bool:
    """Tells whether a number counts time since 1970. A short one may be a count, so it must be a midnight."""
    match = _UNIX_TIME.fullmatch(text)
    return bool(match and (len(match[1]) > _SECONDS_DIGITS or int(match[1]) % _QUARTER_HOUR == 0))


def spellings(iso: str) -> str:
    """Returns an RE2 pattern that matches, ignoring case, in any ASCII text that has this date among its `readings`."""
    known = date.fromisoformat(iso)
    year, month, day = (
        f"0*{known.year}",
        f"(?:0*{known.month}|{_MONTHS[known.month - 1]})",
        f"0*{known.day}",
    )
    orders = (year, month, day), (month, day, year), (day, month, year)
    return "|".join([iso, *(r"\D*".join(order) + r"(?:\D|$)" for order in orders)])


def dates_in(scanned: ScannedText) -> list[str]:
    return [found for _, _, found in places_in(scanned)]


def places_in(scanned: ScannedText) -> list[tuple[int, int, str]]:
    """Returns each reading of each date in a text, with its start and end."""
    if scanned.digit_count < _MIN_DIGITS:
        return []
    return [(start, end, found) for start, end in scanned.scan(_DATE) for found in readings(scanned.text[start:end])]


def find(
    scanned: ScannedText, seen: Collection[str], years: frozenset[str], personal_lines: Container[int]
) -> Iterator[Span]:
    """Yields the dates of birth in a text: those that are labelled so, and those in `seen` that read as one here."""
    text = scanned.text
    if scanned.digit_count < _MIN_DIGITS:
        return
    is_mentioned = bool(scanned.fields.added) or scanned.has(_BIRTH)
    if not is_mentioned and not years:
        return
    for start, end in scanned.scan(_SHORT_DATE) if is_mentioned else ():
        if scanned.stands_alone(start, end) and scanned.role(start, end) == "DATE_OF_BIRTH":
            yield Span(start, end, "DATE_OF_BIRTH")
    unexplained: list[tuple[Span, str]] = []
    chance: list[Span] = []
    matches, is_asked = 0, "DATE_OF_BIRTH" in scanned.asked.roles
    for start, end in scanned.scan(_DATE if is_mentioned else _dates_in(years)):
        start += text[start] == "("
        span, shown = Span(start, end, "DATE_OF_BIRTH"), text[start:end]
        if text[end : end + 1].isdigit() or not (dates := [shown] if shown in seen else readings(shown)):
            continue
        is_seen = dates[0] in seen or dates[-1] in seen
        role = scanned.role(start, end) if is_mentioned or is_seen else None
        if role == span.kind or (is_seen and role != OTHER and _BIRTH_WORD.search(scanned.before(start, 32))):
            matches += 1
            yield span
        elif not is_seen or _TIME.match(text, end) or role == OTHER:
            continue
        elif scanned.line(start) in personal_lines or (is_asked and not _is_likely_chance(dates[0], len(seen))):
            matches += 1
            yield span
        elif (not role and scanned.heading(start, end)) or _KEYED.search(scanned.before(start, 8)):
            continue
        elif labels.is_cell(text, start, end) or text.startswith(("T00:00", " 00:00", ", 0, 0)"), end):
            if _is_likely_chance(dates[0], len(seen)):
                chance.append(span)
            else:
                unexplained.append((span, dates[0]))
    # Unlabelled matches are masked only in a list that is mostly birth dates. In any other, they are coincidence.
    if (
        unexplained
        and 2 * len(unexplained) >= len(list(scanned.scan(_DATE))) - matches + (not chance)
        and not _is_calendar([found for _, found in unexplained])
    ):
        yield from (span for span, _ in unexplained)
        yield from chance


def _is_likely_chance(day: str, seen_count: int) -> bool:
    """Tells whether a match with a seen birth date is likely a coincidence.

    Among many people, any recent date is some child's birthday.
    """
    return day in _EPOCHS or (seen_count > _FEW and date.today().year - int(day[:4]) < _ADULT_YEARS)


@lru_cache(64)
def _dates_in(years: frozenset[str]) -> str:
    """Returns a pattern for dates in these years only, so that a log of this year's dates is not read one by one."""
    return _DATE_IN.replace("YEAR", f"(?:{'|'.join(sorted(years))})")


def _is_calendar(dates: list[str]) -> bool:
    """Tells whether these dates are evenly spaced, like days, weeks or months in a row."""
    steps = [(later - earlier).days for earlier, later in pairwise(map(date.fromisoformat, dates))]
    return len(steps) > 1 and min(steps) > 0 and max(steps) - min(steps) <= 3
