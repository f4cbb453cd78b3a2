"""The secrets that the gateway itself has given to upstream servers."""

import re
from collections.abc import Iterator

from kernel_gateway.privacy.text.escapes import Unescaped
from kernel_gateway.privacy.text.scanned import Span

_MIN_CHARS = 6  # anything shorter is all over ordinary output
_SCHEME = re.compile(r"(?:bearer|basic|token) +", re.IGNORECASE)


def forms_of(secret: str) -> set[str]:
    """Returns the texts by which a secret is recognised. One that is too short has none."""
    value = secret.strip()
    value = value[scheme.end() :] if (scheme := _SCHEME.match(value)) else value
    return {value, Unescaped(value).text} if len(value) >= _MIN_CHARS else set()


class Credentials:
    """The secrets that the gateway has given to servers, so that they are masked in any text and never restored."""

    def __init__(self) -> None:
        self.values: frozenset[str] = frozenset()  # replaced, never changed, since other threads read it

    def add(self, value: str) -> None:
        self.values |= forms_of(value)

    def are_in(self, text: str) -> bool:
        return any(map(text.__contains__, self.values))

    def shown_by(self, text: str) -> str | None:
        """Returns the credential that this text holds, or that it is the clipped start of."""
        start = text.rstrip(".")
        is_clipped = start != text and len(start) >= _MIN_CHARS
        return next((it for it in self.values if it in text or (is_clipped and it.startswith(start))), None)

    def places_in(self, text: str) -> Iterator[Span]:
        for value in self.values:
            end = 0
            while (start := text.find(value, end)) >= 0:
                yield Span(start, end := start + len(value), "SECRET")
            # A credential may also be cut short with an ellipsis, as pandas does.
            head, end = value[: 2 * _MIN_CHARS], 0
            while (start := text.find(head, end)) >= 0:
                end = start + len(head)
                if (stop := text.find("...", end, start + len(value) + 2)) >= 0 and value.startswith(text[start:stop]):
                    yield Span(start, stop + 3, "SECRET", whole=False)
