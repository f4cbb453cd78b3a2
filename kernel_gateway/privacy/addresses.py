"""IP addresses, but not the versions and slices that look like them."""

import ipaddress
import re
from collections.abc import Iterator

from kernel_gateway.privacy.spans import Span, Subject

_V4 = r"\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}"
_GROUP = r"[0-9A-Fa-f]{1,4}"
_V6 = rf"{_GROUP}(?::{_GROUP}){{7}}|[0-9A-Fa-f]{{4}}(?::{_GROUP}){{0,6}}::{_GROUP}(?::{_GROUP}){{0,5}}"
_CLIPPED_V6 = rf"[0-9A-Fa-f]{{4}}(?::{_GROUP}){{2,7}}:?\.\.\."
_VERSION = re.compile(
    r"""(?:(?<!ip)(?<!addr)(?<!address)(?<!host)[=<>~!]="""  # a requirement
    r"""|(?:version|(?<![a-z])(?:ver|release|build|firmware|section))[\s"':=_]*"""
    r"""|(?<![\w/.])(?-i:[A-Z][A-Za-z]+)/)$""",  # a product, as in a user agent
    re.IGNORECASE,
)
_VERSION_REACH = 24
_RANGE_START, _RANGE_END = re.compile(rf"{_V4}-$"), re.compile(rf"-{_V4}")


def find(subject: Subject) -> Iterator[Span]:
    if not subject.digit_count:
        return
    text = subject.text
    for start, end in subject.scan(f"{_V4}|{_V6}|{_CLIPPED_V6}"):
        found = text[start:end]
        if found.endswith("..."):
            yield Span(start, end, "IP_ADDRESS", whole=False)
        elif (_is_v6 if ":" in found else _is_v4)(subject, start, end):
            yield Span(start, end, "IP_ADDRESS", whole=":" not in found or not text.startswith("...", end))


def _is_v4(subject: Subject, start: int, end: int) -> bool:
    text, before = subject.text, subject.before(start, _VERSION_REACH)
    parts = text[start:end].split(".")
    if parts[0] in ("0", "127", "255") or any(int(part) > 255 or part != str(int(part)) for part in parts):
        return False
    if not (subject.stands_alone(start, end) or _RANGE_START.search(before) or _RANGE_END.match(text, end)):
        return False
    return not (
        text.startswith(".0", end) or _VERSION.search(before) or "version" in subject.heading(start, end).lower()
    )


def _is_v6(subject: Subject, start: int, end: int) -> bool:
    found = subject.text[start:end]
    is_slice = subject.before(start, 1) == "[" and found.replace("::", "").isdigit()
    try:
        return subject.stands_alone(start, end) and not is_slice and not ipaddress.IPv6Address(found).is_loopback
    except ValueError:
        return False
