"""All the detectors, run over one text."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate, chain

import re2

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy import prose
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.detect import (
    birth_dates,
    clipped_values,
    contact_numbers,
    cut_values,
    document_numbers,
    emails,
    homes,
    ibans,
    ip_addresses,
    mail_spellings,
    name_columns,
    numbers,
    record_values,
    secrets,
    wrapped_values,
)
from kernel_gateway.privacy.detect.mentions import add_mentions
from kernel_gateway.privacy.learn.keys import NUMBER_KINDS, keys_from
from kernel_gateway.privacy.learn.seen import SeenValues, in_use
from kernel_gateway.privacy.prose import full_names
from kernel_gateway.privacy.prose.lexicon import look_up
from kernel_gateway.privacy.records.reader import PersonalColumn, RecordReader
from kernel_gateway.privacy.records.values import ELLIPSES
from kernel_gateway.privacy.text.field_roles import Fields
from kernel_gateway.privacy.text.folding import fold
from kernel_gateway.privacy.text.scanned import ScannedText, Span
from kernel_gateway.privacy.tokens.replacing import replaced
from kernel_gateway.privacy.tokens.table import TOKEN

# Found by the words around them, and so to be remembered for when they turn up alone.
_REMEMBERED = (*NUMBER_KINDS, "SECRET", "DATE_OF_BIRTH", "NAME", "ADDRESS", "PASSPORT", "NATIONAL_ID", "BANK_ACCOUNT")

_Remember = Callable[[dict[str, list[str]]], None]


class Detector:
    """Finds the personal values in a text: by their shape, by their fields, by having been seen, and in prose."""

    def __init__(self, settings: Pii, credentials: Credentials, seen_values: SeenValues) -> None:
        self._records = RecordReader(settings)
        self.fields = self._records.fields
        self._kinds = settings.masked_kinds
        self._reads_prose = settings.prose and not self._kinds.isdisjoint(("NAME", "ADDRESS"))
        self._credentials = credentials
        self._seen_values = seen_values
        self._patterns = [(kind, re2.compile(pattern)) for kind, pattern in settings.patterns.items()]
        kept = sorted(filter(None, settings.keep), key=len, reverse=True)
        self._spared = [TOKEN, re.compile("|".join(map(re.escape, kept)), re.IGNORECASE)] if kept else [TOKEN]

    def find(self, scanned: ScannedText, remember: _Remember | None = None) -> list[Span]:
        """Returns the spans to mask.

        `remember` is given the values found, by role, so that later texts mask them too.
        """
        spans = self._wanted(scanned, list(self._by_shape(scanned)))
        if "\n" in scanned.text:
            spans += self._wanted(scanned, list(wrapped_values.find(scanned, spans, self._by_shape, self._seen_values)))
        by_shape = _by_kind(scanned, spans) if remember and spans else {}
        if records := list(self._records.in_text(scanned.raw)):
            spans += self._wanted(scanned, list(record_values.find(scanned, records)))
        if remember and (spans or records):
            remember(_by_role(records, by_shape))
        shaped = len(spans)
        if scanned.asked.cuts and len(self._seen_values):
            spans += list(cut_values.find(scanned, self._seen_values))
        add_mentions(scanned, self._seen_values, spans)
        # After the mentions, so that a seen value keeps its token.
        unlabelled = self._wanted(scanned, list(name_columns.find(scanned, spans)))
        unlabelled += self._wanted(scanned, prose.find(scanned, spans + unlabelled)) if self._reads_prose else ()
        if unlabelled:
            spans += unlabelled
            new, values = SeenValues(), _by_kind(scanned, unlabelled)
            new.absorb(keys_from(values))
            add_mentions(scanned, new, spans)
            if remember:
                remember(values)
        if not spans:
            return spans
        spans += full_names.completed(scanned, spans)
        spans += list(clipped_values.sliced_addresses(scanned, self._seen_values, spans))
        spans += list(homes.find(scanned, spans))
        spans += list(contact_numbers.find(scanned, spans))
        spans[shaped:] = self._wanted(scanned, spans[shaped:])
        if remember and (dates := [span for span in spans[shaped:] if span.kind == "DATE_OF_BIRTH"]):
            dates = [span for span in dates if scanned.text[span.start : span.end] not in self._seen_values.births]
            remember(_by_kind(scanned, [span for span in dates if scanned.role(*span[:2]) == span.kind]))
        return [span for span in spans if span.kind not in ("NAME", "ADDRESS") or not _is_a_key(scanned, span)]

    def _by_shape(self, scanned: ScannedText) -> Iterator[Span]:
        yield from self._credentials.places_in(scanned.text)
        for kind, pattern in self._patterns:
            for match in pattern.finditer(scanned.text.encode(errors="replace").decode()):
                start, end = match.span(1 if pattern.groups and match[1] else 0)
                if end > start:
                    yield Span(start, end, kind)
        keys = list(secrets.find(scanned))
        yield from keys
        # In user:password@host, what looks like an address is not one.
        ends = {span.end for span in keys}
        yield from (span for span in emails.find(scanned) if not ends or scanned.text.find("@", span.start) not in ends)
        yield from mail_spellings.find(scanned)
        yield from ibans.find(scanned)
        yield from document_numbers.find(scanned)
        yield from ip_addresses.find(scanned)
        yield from numbers.find(scanned, self._seen_values.phrases.kinds)

    def _wanted(self, scanned: ScannedText, spans: list[Span]) -> list[Span]:
        """Returns the spans whose kind is masked, except those within a token or within a value that is to be kept."""
        if not spans:
            return spans
        spans = [span for span in spans if span.kind in self._kinds]
        spared = [match.span() for pattern in self._spared for match in pattern.finditer(scanned.text)]
        if not spared:
            return spans
        spared.sort()
        starts, ends = [start for start, _ in spared], [0, *accumulate((end for _, end in spared), max)]
        return [span for span in spans if ends[bisect_right(starts, span.start)] < span.end]


def mask_for_all(text: str, settings: Pii, credentials: Credentials) -> str:
    """Masks a text that belongs to no session, by shape and by what every awake session has learned.

    A value is replaced by its kind alone, such as `[EMAIL]`.
    """
    scanned = ScannedText(text, Fields(settings.fields))
    words = {*fold(scanned.text).split(), *numbers.digit_runs(scanned.text)}
    dates = birth_dates.dates_in(scanned)
    concerned = [
        seen_values
        for seen_values in in_use()
        if not (seen_values.phrases.kinds.keys().isdisjoint(words) and seen_values.births.isdisjoint(dates))
        or (seen_values.unspaced and not text.isascii())
    ]
    for seen_values in concerned or [SeenValues()]:
        # Numbered for now, since a later pass spares only what looks like a token.
        spans = Detector(settings, credentials, seen_values).find(scanned)
        text = replaced(scanned, spans, credentials, lambda kind, values: [f"[{kind}_0]"] * len(values))
        scanned = ScannedText(text, scanned.fields)
    return TOKEN.sub(lambda token: token[0].replace("_0]", "]"), text)


def _is_a_key(scanned: ScannedText, span: Span) -> bool:
    """Tells whether a word is the name of a field, as in `'City': …`. A mapping's key may be someone's name."""
    if not scanned.text.startswith(("':", '":'), span.end) or not scanned.text.endswith(("'", '"'), 0, span.start):
        return False
    word = scanned.text[span.start : span.end]
    return word.isalpha() and scanned.fields.role(word) is not None and not look_up(word).is_given


def _by_role(records: list[PersonalColumn], by_kind: dict[str, list[str]]) -> dict[str, list[str]]:
    values = defaultdict[str, list[str]](list)
    for role, found in chain((it[:2] for it in records if it.are_whole), by_kind.items()):
        values[role] += (value for value in found if not value.endswith(ELLIPSES))
    return values


def _by_kind(scanned: ScannedText, spans: list[Span]) -> dict[str, list[str]]:
    values = defaultdict[str, list[str]](list)
    for start, end, kind, whole in spans:
        if whole and kind in _REMEMBERED:
            values[kind].append(wrapped_values.rejoined(scanned.text[start:end], kind))
    return values
