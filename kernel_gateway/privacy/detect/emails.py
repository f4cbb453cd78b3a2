"""Finds e-mail addresses by their shape."""

import re
from collections.abc import Iterator

from kernel_gateway.privacy.text.scanned import ScannedText, Span

_MAX_LOCAL_CHARS = 400
_LETTERS = r"A-Za-z0-9\xc0-\xd6\xd8-\xf6\xf8-\u052f\u1e00-\u1fff"
# Each of these starts with a literal or is anchored, and is bounded, so the search takes linear time.
_DOMAIN = re.compile(rf"@([{_LETTERS}-]{{1,63}}+(?:\.[{_LETTERS}-]{{1,63}}+){{0,8}}+|(?=\.\.\.))")
_REVERSED_LOCAL = re.compile(rf"[{_LETTERS}._%+'-]*[{_LETTERS}_]|[^\W{_LETTERS}]+")
_FILE_ENDING = re.compile(r"\.(?:png|jpe?g|gif|webp|svg|ico|css|js|ts|json|txt|csv|pdf|eml|service|socket)$", re.I)
_WELL_KNOWN = (".com", ".org", ".net", ".edu", ".gov")
_COUNTRY = re.compile(r"[^.]{3}\.(?:\w{2,3}\.)?(?!to)[a-z]{2}$")
_DOMAIN_NAME = re.compile(r"(?!\d+\.\d+\.|(?:self|np)\.).*\.[^\W\d]{2}[^.]*")  # not a version, nor X@self.weights
_STRING_PREFIXES = ("b'", "f'", "r'", "u'", "rb'")
_ALGORITHM_DOMAINS = ("openssh.com", "libssh.org")  # as in aes128-gcm@openssh.com
_NO_MAILBOX = ("noreply", "no-reply", "donotreply", "do-not-reply")
_MESSAGE_LABEL = re.compile(
    r"(?:(?:message|msg|content)[ _-]?id|in[ _-]?reply[ _-]?to|references|ical_?uid)"
    r"""["']?[:=](?:[\s"'\[]|<\S+>)*<?\Z"""
    r"|\b(?:cid:|(?-i:UID:))\Z",
    re.IGNORECASE,
)
_GENERATED = re.compile(r"(?=.{18})(?:\D*\d){12}").match
_IS_COMMENT = re.compile(r"[ \t]*(?:#|//|/\*|>>>|\.\.\.)|[ \t]+\*").match
_STAND_INS = r"(?:e?mail|user(?:name)?|example|foo|bar|name|me|you|your\w*|someone|test|new|domain|host)"
_IS_STAND_IN = re.compile(rf"(?:\w+\.)?{_STAND_INS}@{_STAND_INS}\.[a-z]+").fullmatch
_LINE_REACH = 200


def find(scanned: ScannedText) -> Iterator[Span]:
    text, done = scanned.text, 0
    for match in _DOMAIN.finditer(text) if "@" in text else ():
        at, end = match.span()
        if not (reversed_local := _REVERSED_LOCAL.match(text[max(done, at - _MAX_LOCAL_CHARS) : at][::-1])):
            continue
        local, domain = reversed_local[0][::-1], match[1]
        # A quote at the end as well tells what precedes a string from the name in o'neil@example.com.
        is_quoted = "'" in local and text.startswith("'", end) and not text.endswith("'", 0, at - len(local))
        if is_quoted or local.startswith(_STRING_PREFIXES):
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
        if not _is_identifier(text, start, local, domain) and not _is_an_example(text, start, done):
            yield Span(start, done, "EMAIL")


def _is_identifier(text: str, start: int, local: str, domain: str) -> bool:
    """Tells whether this only has an address's shape: a message's id, an SSH algorithm or a no-reply sender."""
    if domain in _ALGORITHM_DOMAINS or local in _NO_MAILBOX:
        return True
    if (opening := text[start - 1 : start]) == "<" and (_GENERATED(local) or domain == "mail.gmail.com"):
        return True
    return opening in "<:" and bool(_MESSAGE_LABEL.search(text, max(0, start - _LINE_REACH), start))


def _is_an_example(text: str, start: int, end: int) -> bool:
    """Tells whether this is a stand-in such as `user@example.com` in a comment, which is nobody's."""
    if not _IS_STAND_IN(text, start, end):
        return False
    line = text.rfind("\n", max(0, start - _LINE_REACH), start) + 1
    return start - line <= _LINE_REACH and bool(_IS_COMMENT(text, line, start))
