"""What the gateway needs of a trace's spans. It imports nothing of OpenTelemetry, which most gateways never load."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

# Only words of the gateway's own, numbers, and names from its settings or a server's list. Nothing that a cell chose.
Attributes = Mapping[str, str | int | None]


class Span(Protocol):
    """A span that has begun."""

    def child(self, name: str, attributes: Attributes, *, is_outgoing: bool = False) -> "Span":
        """Begins a span within this one."""

    def carrier(self) -> dict[str, str]:
        """Returns the W3C entries that make a server's spans its children."""

    def end(self, outcome: str, attributes: Attributes | None = None) -> None: ...


_outgoing: ContextVar[Span | None] = ContextVar("outgoing", default=None)


@contextmanager
def passing_on(span: Span) -> Iterator[None]:
    """Has the requests that this task sends to servers in the block carry a span's context."""
    token = _outgoing.set(span)
    try:
        yield
    finally:
        _outgoing.reset(token)


def trace_context() -> dict[str, str]:
    """Returns the entries to add to the `_meta` of a request to a server."""
    return span.carrier() if (span := _outgoing.get()) else {}
