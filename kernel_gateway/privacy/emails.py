"""E-mail addresses, also as URLs and JSON spell them."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from kernel_gateway.privacy.spans import Candidate, Span, candidates

_LETTER = r"(?:[A-Za-z0-9\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{52F}\x{1E00}-\x{1FFF}]|\\u[0-9a-fA-F]{4})"
_ADDRESS = (
    rf"(?:(?:{_LETTER}|[._%+'-])+|\p{{Han}}+)(?:@|%40)(?:{_LETTER}|-)+(?:(?:\.(?:{_LETTER}|-)+)+(?:\.\.\.)?|\.?\.\.\.)"
)
_MAX_CHARS = 400
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
# What is not part of the address at its start: quotes, and in a URL, all up to an encoded separator.
_LEAD = re.compile(r"(?:.*%(?:0[9AD]|2[02CF67]|3[ACDF]))?(?:[a-z]?'(?=.*'$))?['.-]*", re.IGNORECASE)
_TRAIL = re.compile(
    r"\.(?:\.\.|png|jpe?g|gif|webp|svg|ico|css|js|ts|json|txt|csv|pdf|eml|service|socket)$", re.IGNORECASE
)
_COMPLETE = re.compile(r"\.(?:com|org|net|edu|gov)(?:\.\.\.)?$")
_NOT_A_DOMAIN = re.compile(r"\d+\.\d+\.|(?:self|np)\.")  # a package's version; matrix multiplication


def find(data: bytes) -> Iterator[Span]:
    if b"@" in data or b"%40" in data:
        yield from filter(None, map(_check, candidates(_ADDRESS, data)))


def _check(found: Candidate) -> Span | None:
    whole = found.text
    text = whole[-_MAX_CHARS:]
    backslashes = len(found.before) - len(found.before.rstrip(b"\\"))
    if backslashes % 2 and text[0] in "ntr":
        text = text[1:]
    # A quote at the end as well tells the prefix of b'ann@example.com' from the name in o'neil@example.com.
    is_prefixed = found.after.startswith(b"'") and not found.before.endswith(b"'") and text[0] in "bfru"
    lead = _LEAD.match(text + "'" if is_prefixed else text)
    text = text[lead.end() if lead else 0 :]
    start = found.end - len(text.encode())
    if text.endswith("...") and not _COMPLETE.search(text):
        return Span(start, found.end, "")  # clipped, by pandas for one: a token would stand for a wrong address
    text = _TRAIL.sub("", text)
    value = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text if "@" in text else unquote(text))
    local, _, domain = value.encode(errors="replace").decode().rpartition("@")
    ending = domain.rpartition(".")[2]
    is_domain = "." in domain and len(ending) > 1 and ending[:2].isalpha() and not _NOT_A_DOMAIN.match(domain)
    if not local or local == "git" or not is_domain or (found.after.startswith(b"(") and not _COMPLETE.search(text)):
        return None
    return Span(start, start + len(text.encode()), f"{local}@{domain}")
