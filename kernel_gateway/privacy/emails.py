"""E-mail addresses, also as URLs and JSON spell them."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from kernel_gateway.privacy.spans import Candidate, Span, candidates

_LETTER = r"(?:[A-Za-z0-9\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{52F}\x{1E00}-\x{1FFF}]|\\u[0-9a-fA-F]{4})"
_ADDRESS = rf"(?:{_LETTER}|[._%+'-])+(?:@|%40)(?:{_LETTER}|-)+(?:(?:\.(?:{_LETTER}|-)+)+(?:\.\.\.)?|\.?\.\.\.)"
_MAX_CHARS = 400
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
# What is not part of the address at its start: quotes, and in a URL, all up to an encoded separator.
_LEAD = re.compile(r"(?:.*%(?:0[9AD]|2[02CF67]|3[ACDF]))?(?:[a-z]?'(?=.*'$))?['.-]*", re.IGNORECASE)
_FILE_ENDINGS = frozenset("png jpg jpeg gif webp svg ico css js ts json service socket timer".split())


def find(data: bytes) -> Iterator[Span]:
    if b"@" in data or b"%40" in data:
        yield from filter(None, map(_check, candidates(_ADDRESS, data)))


def _check(found: Candidate) -> Span | None:
    whole = found.text
    text = whole[-_MAX_CHARS:]
    if found.before.endswith(b"\\") and text[0] in "ntr":
        text = text[1:]
    # A quote at the end as well tells the prefix of b'ann@example.com' from the name in o'neil@example.com.
    is_prefixed = found.after.startswith(b"'") and not found.before.endswith(b"'") and text[0] in "bfru"
    lead = _LEAD.match(text + "'" if is_prefixed else text)
    text = text[lead.end() if lead else 0 :]
    value = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text if "@" in text else unquote(text))
    local, _, domain = value.encode(errors="replace").decode().rpartition("@")
    ending = domain.rpartition(".")[2]
    is_clipped = domain.endswith("...")
    if is_clipped and domain.rstrip(".").rpartition(".")[2] in ("com", "org", "net", "edu", "gov"):
        return Span(found.end - len(text.encode()), found.end - 3, f"{local}@{domain[:-3]}")
    if not local or not (is_clipped or ending.startswith("xn--") or (len(ending) > 1 and ending[:2].isalpha())):
        return None
    if ending.lower() in _FILE_ENDINGS or local == "git":
        return None
    return Span(found.end - len(text.encode()), found.end, f"{local}@{domain}")
