"""Learning the personal values in tool results."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress

import msgspec

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.detect import emails
from kernel_gateway.privacy.learn.keys import KeyBatch, keys_from
from kernel_gateway.privacy.learn.seen import SeenValues
from kernel_gateway.privacy.records.reader import RecordReader
from kernel_gateway.privacy.records.walk import Column, Walk
from kernel_gateway.privacy.text.scanned import ScannedText

MAX_KEYS = 3_000_000

_SMALL_BYTES = 2000
_TEXT_SIGN = re.compile(rb"[\\@<=]|:[ *]|: ?'")
_STRING = re.compile(r'"([^"]*)"')


class Learner:
    """Finds the personal values in tool results, and adds them to a session's seen values."""

    def __init__(self, settings: Pii, credentials: Credentials, seen_values: SeenValues) -> None:
        self._reader = RecordReader(settings)
        self._kinds = settings.masked_kinds
        self._credentials = credentials
        self._seen_values = seen_values
        # The unsaved batches of keys: those that reading the recorded results again would give, and the others.
        self.repeatable, self.unrepeatable = deque[KeyBatch](), deque[KeyBatch]()

    @property
    def is_full(self) -> bool:
        return len(self._seen_values) >= MAX_KEYS

    def read(self, results: list[bytes]) -> None:
        """Learns from results that are on record, so that their keys can be had again by reading them."""
        if values := self.values_of(results):
            self.repeatable += self._absorb(values)

    def finds_any(self, result: bytes) -> bool:
        return any(self.values_of([result]).values())

    def remember(self, values: Mapping[str, list[str]]) -> None:
        """Learns values, given by role, that reading the recorded results would not teach again."""
        if values and not self.is_full:
            self.unrepeatable += self._absorb(values)

    def values_in(self, columns: Iterable[Column]) -> dict[str, list[str]]:
        """Returns the personal values by role."""
        values, others = defaultdict[str, list[str]](list), list[str]()
        for found in self._reader.in_columns(columns, others=others):
            values[found.role] += found.values if found.are_whole else ()
        # E-mail addresses in other text are learned too: their shape no longer finds them once they are clipped.
        if "EMAIL" in self._kinds and (with_addresses := [text for text in others if "@" in text]):
            scanned = ScannedText("\n".join(with_addresses), self._reader.fields)
            values["EMAIL"] += (scanned.text[start:end] for start, end, _, whole in emails.find(scanned) if whole)
        return values

    def values_of(self, results: list[bytes]) -> dict[str, list[str]]:
        """Returns the personal values in some JSON documents, by role."""
        roots = []
        for result in filter(self._may_teach, results):
            # What cannot be decoded here cannot be in a kernel either, and must not stop all later masking.
            with suppress(msgspec.DecodeError, RecursionError):
                roots.append(msgspec.json.decode(result))
        return self.values_in(Walk(self._reader.fields).columns(roots)) if roots else {}

    def _may_teach(self, result: bytes) -> bool:
        """Tells quickly whether a result could hold a personal value, which the usual small one cannot."""
        if len(result) > _SMALL_BYTES or _TEXT_SIGN.search(result):
            return True
        return any(map(self._reader.fields.role, _STRING.findall(result.decode(errors="replace"))))

    def _absorb(self, values: Mapping[str, list[str]]) -> list[KeyBatch]:
        has_credential = self._credentials.are_in
        storable = {
            role: [value for value in column if not has_credential(value)]
            if has_credential("\0".join(column))
            else column
            for role, column in values.items()
        }
        return self._seen_values.absorb(keys_from(storable))
