"""IP addresses, but not the versions and slices that look like them."""

import ipaddress
import re
from collections.abc import Iterator

from kernel_gateway.privacy.spans import Candidate, Span, candidates

_V4 = r"\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}"
_GROUP = r"[0-9A-Fa-f]{1,4}"
_V6 = rf"{_GROUP}(?::{_GROUP}){{7}}|[0-9A-Fa-f]{{4}}(?::{_GROUP}){{0,6}}::{_GROUP}(?::{_GROUP}){{0,5}}"
_VERSION = re.compile(
    rb"""(?:(?<!ip)(?<!addr)(?<!address)(?<!host)[=<>~!]="""  # a requirement
    rb"""|(?:version|(?<![a-z])(?:ver|release|build|firmware))[\s"':=_]*"""
    rb"""|(?<![\w/.])(?-i:[A-Z][A-Za-z]+)/)$""",  # a product, as in a user agent
    re.IGNORECASE,
)


def find(data: bytes) -> Iterator[Span]:
    for found in candidates(_V4, data):
        is_version = _VERSION.search(found.before) or found.after.startswith(b".0")
        if _is_delimited(found) and not is_version and _identifies_a_host(found):
            yield found.span()
    for found in candidates(_V6, data):
        is_slice = found.before.endswith(b"[") and found.text.replace("::", "").isdigit()
        if found.stands_alone() and not is_slice and _identifies_a_host(found):
            yield found.span()


def _is_delimited(found: Candidate) -> bool:
    """The ends of a range such as 10.0.0.1-10.0.0.9 count."""
    return found.stands_alone() or bool(
        re.search(rf"{_V4}-$".encode(), found.before) or re.match(rf"-{_V4}".encode(), found.after)
    )


def _identifies_a_host(found: Candidate) -> bool:
    try:
        address = ipaddress.ip_address(found.text)
    except ValueError:
        return False
    return not (address.is_loopback or found.text.startswith(("0.", "255.")))
