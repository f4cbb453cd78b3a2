"""E-mail addresses."""

import re
from collections.abc import Iterator

from kernel_gateway.privacy.spans import Span, Subject

_MAX_LOCAL_CHARS = 400
_LETTERS = r"A-Za-z0-9\xc0-\xd6\xd8-\xf6\xf8-\u052f\u1e00-\u1fff"
# Each of these starts with a literal or is anchored, and is bounded, so the search takes linear time.
_DOMAIN = re.compile(rf"@([{_LETTERS}-]{{1,63}}+(?:\.[{_LETTERS}-]{{1,63}}+){{0,8}}+|(?=\.\.\.))")
_REVERSED_LOCAL = re.compile(rf"[{_LETTERS}._%+'-]*[{_LETTERS}_]|[^\W{_LETTERS}]+")
_FILE_ENDING = re.compile(r"\.(?:png|jpe?g|gif|webp|svg|ico|css|js|ts|json|txt|csv|pdf|eml|service|socket)$", re.I)
_WELL_KNOWN = (".com", ".org", ".net", ".edu", ".gov")
_COUNTRY = re.compile(r"[^.]{3}\.(?:\w{2,3}\.)?(?!to)[a-z]{2}$")
_DOMAIN_NAME = re.compile(r"(?!\d+\.\d+\.|(?:self|np)\.).*\.[^\W\d]{2}[^.]*")  # not a version, nor X@self.weights


def find(subject: Subject) -> Iterator[Span]:
    text, done = subject.text, 0
    for match in _DOMAIN.finditer(text) if "@" in text else ():
        at, end = match.span()
        if not (reversed_local := _REVERSED_LOCAL.match(text[max(done, at - _MAX_LOCAL_CHARS) : at][::-1])):
            continue
        local, domain = reversed_local[0][::-1], match[1]
        # A quote at the end as well tells the prefix of b'ann@example.com' from the name in o'neil@example.com.
        if "'" in local and text.startswith("'", end) and not text.endswith("'", 0, at - len(local)):
            local = local.partition("'")[2]
        start = at - len(local)
        if local == "git" or not local:
            continue
        if not domain.endswith(_WELL_KNOWN):
            if text.startswith("...", end):
                yield Span(start, end + 3 + text.startswith("....", end), "EMAIL", whole=False)
                continue
            domain = _FILE_ENDING.sub("", domain)
            is_call = text.startswith("(", end) and not _COUNTRY.search(domain)  # as in X@w.reshape(4)
            if is_call or not _DOMAIN_NAME.fullmatch(domain):
                continue
        done = at + 1 + len(domain)
        yield Span(start, done, "EMAIL")
