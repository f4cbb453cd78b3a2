"""The encoded words in which a mail's header has letters outside ASCII, such as `=?iso-8859-1?Q?Jos=E9?=`."""

import re
from email.errors import HeaderParseError
from email.header import decode_header, make_header

_START, _CONTENT = r"=\?[\w-]{1,20}\?[QqBb]\?", r"[^?\s]{1,200}"
ENCODED_WORD = re.compile(rf"{_START}({_CONTENT})\?=")
ENCODED_WORDS = rf"{_START}{_CONTENT}\?=(?:\s{{1,4}}{_START}{_CONTENT}\?=){{0,3}}"


def decoded(text: str) -> str:
    """Returns a header's text with its encoded words decoded, or as it is if they cannot be."""
    if "=?" not in text or not text.isascii():
        return text
    try:
        return str(make_header(decode_header(text)))
    except (HeaderParseError, LookupError, ValueError):
        return text
