"""Finds addresses and senders' names as mail and its archives disguise them.

A token for such a spelling is marked as a part, since the spelling is of no use as a recipient or in a greeting.
"""

import re
from collections.abc import Iterator

from kernel_gateway.privacy.prose.correspondents import is_sender
from kernel_gateway.privacy.text import mail_headers
from kernel_gateway.privacy.text.scanned import ScannedText, Span

_MAILBOX, _LABEL = r"[a-z\d][\w.+-]*", r"[a-z\d-]+"
_DOT = r"(?:\.| dot | ?[\[({]dot[\])}] ?)"
_DOMAIN = rf"{_LABEL}(?:{_DOT}{_LABEL})*{_DOT}[a-z]{{2,}}"
# A plain `at` is English too, as in `hosted at example.com`, so it needs angle brackets or a spelled-out dot.
_WITH_AT = (
    rf"(?i)<{_MAILBOX} at {_DOMAIN}>|{_MAILBOX} ?[\[({{]at[\])}}] ?{_DOMAIN}"
    rf"|{_MAILBOX} at {_LABEL}(?: dot {_LABEL})* dot (?:com|org|net|edu|gov|[a-z]{{2}})\b"
)
_SIGNS = (" at ", " AT ", "at]", "AT]", "at)", "AT)", "at}")
_ENCODED_SENDER = re.compile(rf'({mail_headers.ENCODED_WORDS})(?:\\?")? <([^\s<>@]{{1,64}}@[^\s<>]{{1,255}})>')


def find(scanned: ScannedText) -> Iterator[Span]:
    text = scanned.text
    for start, end in scanned.scan(_WITH_AT) if any(map(text.__contains__, _SIGNS)) else ():
        brackets = text[start] == "<"
        yield Span(start + brackets, end - brackets, "EMAIL", whole=False)
    for sender in _ENCODED_SENDER.finditer(text) if "=?" in text else ():
        if is_sender(mail_headers.decoded(sender[1]), sender[2]):
            for word in mail_headers.ENCODED_WORD.finditer(text, *sender.span(1)):
                yield Span(*word.span(1), "NAME", whole=False)
