"""IP addresses of hosts, but not networks, well-known services, or the versions and slices that look like them."""

import ipaddress
import re
from collections.abc import Iterator

from kernel_gateway.privacy.text.scanned import ScannedText, Span

_V4 = r"\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}"
_GROUP = r"[0-9A-Fa-f]{1,4}"
_V6 = rf"{_GROUP}(?::{_GROUP}){{7}}|[0-9A-Fa-f]{{4}}(?::{_GROUP}){{0,6}}::{_GROUP}(?::{_GROUP}){{0,5}}"
_CLIPPED_V6 = rf"[0-9A-Fa-f]{{4}}(?::{_GROUP}){{2,7}}:?\.\.\."
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IS_HOST = re.compile(rf"(?!(?:0|127|255)\.)(?:{_OCTET}\.){{3}}{_OCTET}").fullmatch
_IN_PAIRS = re.compile(r"\d\d(?:\.\d\d){3}").fullmatch  # as French phone numbers are written
_IS_BYTES = re.compile(r"\w\w(?::\w\w){7}").fullmatch  # as a fingerprint or a hex dump is written
_SECTION = re.compile(r"^ *(\d\d?\.\d\d?\.\d\d?)\.? +[^\W\d]", re.MULTILINE)
_NUMBERED = "ver|release|build|firmware|sdk|jdk|driver|runtime|assembly|section|sections|clause|§"
_WELL_KNOWN = frozenset(
    """
    8.8.8.8 8.8.4.4 1.1.1.1 1.0.0.1 9.9.9.9 149.112.112.112 208.67.222.222 208.67.220.220 2001:4860:4860::8888
    2001:4860:4860::8844 2606:4700:4700::1111 2606:4700:4700::1001 2620:fe::fe 169.254.169.254 169.254.170.2 224.0.0.1
    224.0.0.251 239.255.255.250 fe80::1 ff02::1 ff02::2
    """.split()
)
_PREFIX_LENGTH = re.compile(r"/(\d{1,3})(?![\w/])")
# Matched on reversed text, since a pattern that is anchored at its end would be tried from every start.
_VERSION = re.compile(
    r"=[=<>~!](?!pi|rdda|sserdda|tsoh)"  # a requirement, but not ip==
    r"|\n\r? --\n"  # git's own, under a patch
    r"|/(?-i:[A-Za-z]+[A-Z])(?![\w/.])"  # a product, as in a user agent
    rf"""|[\s"':=_(]*+(?:{"version"[::-1]}|(?:{_NUMBERED[::-1]})(?![a-z]))""",
    re.IGNORECASE,
)
_FOUR_PART_PACKAGE = re.compile(
    r"\b(?:opencv-(?:contrib-)?python(?:-headless)?|nvidia-[a-z-]+-cu\d\d|pandas-stubs|scipy-stubs):? +$"
)
_VERSION_REACH = 24
# The four-part object identifiers of LDAP and X.509, and what shows that a text deals in those.
_OBJECT_ID_STARTS, _OBJECT_ID = (
    ("2.5.", "1.3."),
    r"(?i:\boids?\b|_oid|oid_|objectidentifier)|\b[12](?:\.\d+){5}| NAME '",
)
_RANGE_START, _RANGE_END = re.compile(rf"(?:{_V4}|(?i:\bip))-$"), re.compile(rf"-{_V4}")
# Pinned requirements are matched only to be passed over. A name that ends as ip, addr, address or host do is not.
_REQUIREMENTS = r"(?:[A-Za-z][\w-]*[^\Wprst_PRST]==[\d.]+\r?\n)+"
_ANY = f"{_REQUIREMENTS}|{_V4}|{_V6}|{_CLIPPED_V6}"


def find(scanned: ScannedText) -> Iterator[Span]:
    if not scanned.digit_count:
        return
    text, has_object_ids, sections = scanned.text, None, None
    for start, end in scanned.scan(_ANY):
        found = text[start:end]
        if "==" in found or found in _WELL_KNOWN or (text.startswith("/", end) and _is_network(text, start, end)):
            continue
        if found.startswith(_OBJECT_ID_STARTS):
            has_object_ids = scanned.has(_OBJECT_ID) if has_object_ids is None else has_object_ids
            if has_object_ids:
                continue
        if ":" not in found and scanned.before(start, 8).rstrip(" ")[-1:] in "\n" and text.startswith(" ", end):
            sections = set(_SECTION.findall(text)) if sections is None else sections
            if found.rpartition(".")[0] in sections:  # as 5.10.2.1 is below the heading 5.10.2
                continue
        if ":" not in found:
            before = text[start - _VERSION_REACH if start > _VERSION_REACH else 0 : start]
            if not _VERSION.match(before[::-1]) and _IS_HOST(found) and _is_v4(scanned, start, end, before):
                is_phone = _IN_PAIRS(found) and scanned.role(start, end) == "PHONE"
                yield Span(start, end, "PHONE" if is_phone else "IP_ADDRESS")
        elif found.endswith("..."):
            yield Span(start, end, "IP_ADDRESS", whole=False)
        elif _is_v6(scanned, start, end):
            yield Span(start, end, "IP_ADDRESS", whole=not text.startswith("...", end))


def _is_network(text: str, start: int, end: int) -> bool:
    """Tells whether an address names a range, as 10.0.0.0/8 does. 10.1.2.3/8 and 10.1.2.3/32 name a host."""
    if not (length := _PREFIX_LENGTH.match(text, end)):
        return False
    try:
        return ipaddress.ip_network(text[start : length.end()]).num_addresses > 1
    except ValueError:
        return False


def _is_v4(scanned: ScannedText, start: int, end: int, before: str) -> bool:
    text = scanned.text
    if not (scanned.stands_alone(start, end) or _RANGE_START.search(before) or _RANGE_END.match(text, end)):
        return False
    if "-" in (before := scanned.before(start, 64)) and _FOUR_PART_PACKAGE.search(before):
        return False
    return not (text.startswith(".0", end) or "version" in scanned.heading(start, end).lower())


def _is_v6(scanned: ScannedText, start: int, end: int) -> bool:
    found = scanned.text[start:end]
    if _IS_BYTES(found):
        return False
    is_slice = scanned.before(start, 1) == "[" and found.replace("::", "").isdigit()
    try:
        return scanned.stands_alone(start, end) and not is_slice and not ipaddress.IPv6Address(found).is_loopback
    except ValueError:
        return False
