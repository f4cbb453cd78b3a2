"""All the detectors, run over one text."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

import re2

from kernel_gateway.config.pii import KIND_PATTERN, Pii
from kernel_gateway.privacy import addresses, emails, ibans, numbers, secrets
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.fields import Fields
from kernel_gateway.privacy.known import Known
from kernel_gateway.privacy.lessons import NUMBER_KINDS
from kernel_gateway.privacy.mentions import add_mentions
from kernel_gateway.privacy.spans import Span, Subject

TOKEN = re.compile(rf"\[{KIND_PATTERN}_[0-9]{{1,9}}\]")
MAX_TOKEN_CHARS = 44

# Found by the words around them, and so to be remembered for when they turn up alone.
_REMEMBERED = (*NUMBER_KINDS, "SECRET", "DATE_OF_BIRTH")


class Detector:
    def __init__(self, settings: Pii, credentials: Credentials, known: Known) -> None:
        self.fields = Fields(settings.fields)
        self._kinds = settings.masked_kinds
        self._credentials = credentials
        self._known = known
        self._patterns = [(kind, re2.compile(pattern)) for kind, pattern in settings.patterns.items()]
        kept = sorted(filter(None, settings.keep), key=len, reverse=True)
        self._kept = re.compile("|".join(map(re.escape, kept)), re.IGNORECASE) if kept else None

    def replace(
        self,
        subject: Subject,
        token_for: Callable[[str, str], str],
        remember: Callable[[dict[str, list[str]]], None] | None = None,
    ) -> str:
        """`token_for` is given a kind and a value, which is empty if the text shows only a part of it."""
        spans = self._wanted(subject, list(self._by_shape(subject)))
        if remember and spans:
            remember(_by_kind(subject, spans))
        shaped = len(spans)
        add_mentions(subject, self._known, spans)
        if not spans:
            return subject.raw
        spans[shaped:] = self._wanted(subject, spans[shaped:])
        if remember and (dates := [span for span in spans[shaped:] if span.kind == "DATE_OF_BIRTH"]):
            remember(_by_kind(subject, [span for span in dates if subject.role(*span[:2]) == span.kind]))
        spans.sort(key=lambda span: (span.start, -span.end))
        raw, raw_offset, done, raw_done = subject.raw, subject.raw_offset, 0, 0
        parts: list[str] = []
        for start, end, kind, whole in spans:
            if end > done:  # of two values that overlap, neither is left readable
                start = max(start, done)
                raw_start, raw_end = raw_offset(start), raw_offset(end)
                value = subject.value_text[start:end] if whole else ""
                if value and kind == "SECRET" and not self._credentials.are_in(value):
                    shown = raw[raw_start:raw_end]
                    value = value if "\\" in shown else shown  # a password may have a % of its own
                parts += raw[raw_done:raw_start], token_for(kind, value)
                done, raw_done = end, raw_end
        return "".join([*parts, raw[raw_done:]])

    def _by_shape(self, subject: Subject) -> Iterator[Span]:
        yield from self._credentials.places_in(subject.value_text)
        for kind, pattern in self._patterns:
            for match in pattern.finditer(subject.text.encode(errors="replace").decode()):
                start, end = match.span(1 if pattern.groups and match[1] else 0)
                if end > start:
                    yield Span(start, end, kind)
        keys = list(secrets.find(subject))
        yield from keys
        # In user:password@host, what looks like an address is not one.
        ends = {span.end for span in keys}
        yield from (span for span in emails.find(subject) if not ends or subject.text.find("@", span.start) not in ends)
        yield from ibans.find(subject)
        yield from addresses.find(subject)
        yield from numbers.find(subject, self._seen_number)

    def _seen_number(self, digits: str) -> str | None:
        kinds = self._known.phrases.kinds
        kind = kinds.get(digits) or kinds.get(digits.lstrip("0"))
        return kind if kind in NUMBER_KINDS else None

    def _wanted(self, subject: Subject, spans: list[Span]) -> list[Span]:
        """Leaves out other kinds, and whatever lies within a token or a value that is to be kept."""
        if not spans:
            return spans
        spans = [span for span in spans if span.kind in self._kinds]
        spared = [*TOKEN.finditer(subject.text), *(self._kept.finditer(subject.text) if self._kept else ())]
        ends = {offset: match.end() for match in spared for offset in range(*match.span())}
        return [span for span in spans if ends.get(span.start, 0) < span.end] if ends else spans


def _by_kind(subject: Subject, spans: list[Span]) -> dict[str, list[str]]:
    values = defaultdict[str, list[str]](list)
    for start, end, kind, whole in spans:
        if whole and kind in _REMEMBERED:
            values[kind].append(subject.text[start:end])
    return values
