"""What a detector finds, and what it looks at."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import re2

_CONTEXT_BYTES = 48


class Span(NamedTuple):
    """Offsets in UTF-8. `value` is what the text there means, once any escaping is undone; empty if that is unknown."""

    start: int
    end: int
    value: str


@dataclass(frozen=True, slots=True)
class Candidate:
    data: bytes
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.data[self.start : self.end].decode()

    @property
    def before(self) -> bytes:
        return self.data[max(0, self.start - _CONTEXT_BYTES) : self.start]

    @property
    def after(self) -> bytes:
        return self.data[self.end : self.end + _CONTEXT_BYTES]

    def stands_alone(self) -> bool:
        """False inside a longer word, number, version or identifier."""
        before = b"" if self.before[-2:] in (b"\\n", b"\\t", b"\\r") else self.before
        return self.ends_alone() and not (
            before[-1:].isalnum()
            or (before[-1:] == b"." and before[-2:-1].isdigit())
            or (before[-1:] == b"-" and before[-2:-1].isalnum())
        )

    def ends_alone(self) -> bool:
        after = self.after
        goes_on = after[:1] in (b".", b"-") and after[1:2].isdigit() and not _is_float_suffix(after)
        return not (after[:1].isalnum() or goes_on)

    def span(self) -> Span:
        return Span(self.start, self.end, self.text)


def _is_float_suffix(after: bytes) -> bool:
    """pandas shows a whole number as 123.0 when its column has gaps."""
    return after.startswith(b".0") and not after[2:3].isdigit()


@cache
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern.encode())


def candidates(pattern: str, data: bytes, group: int = 0) -> Iterator[Candidate]:
    """In time linear in `data`, whatever it holds."""
    for match in _compiled(pattern).finditer(data):
        yield Candidate(data, *match.span(group))
