"""A tool's result with tokens in place of its personal values, for a kernel that must never hold them."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec

from kernel_gateway.privacy import phones
from kernel_gateway.privacy.detection import TOKEN
from kernel_gateway.privacy.fields import Fields
from kernel_gateway.privacy.records import Column, Walk
from kernel_gateway.privacy.study import Study
from kernel_gateway.privacy.values import KIND_OF_ROLE, as_text

# No value and no context reaches across this, so many strings can be masked as one text.
_BREAK = "\n\n\0\n\n"
_LEAST_NUMBER = 10 ** (phones.MIN_DIGITS + 1)


class Sealer:
    def __init__(
        self, fields: Fields, study: Study, mask: Callable[[str], str], token_for: Callable[[str, str], str]
    ) -> None:
        self._fields, self._study, self._mask, self._token_for = fields, study, mask, token_for

    def seal(self, result: bytes, teaches: bool) -> bytes:
        root, walk = [msgspec.json.decode(result)], Walk(self._fields)
        columns = list(walk.columns(root))
        if walk.is_too_deep:
            raise RecursionError
        values = self._study.values_in(walk, columns) if teaches else {}
        self._study.remember(values)
        personal = {role: set(found) for role, found in values.items()}
        for column in columns:
            if column.role in personal:
                self._seal_field(column, KIND_OF_ROLE.get(column.role, column.role), personal[column.role])
        self._seal_the_rest(columns)
        self._seal_keys(walk.objects)
        for holder, key, text, (inner,) in reversed(walk.embedded):
            if inner != msgspec.json.decode(text):
                holder[key] = msgspec.json.encode(inner).decode()
        return msgspec.json.encode(root[0])

    def _seal_field(self, column: Column, kind: str, personal: set[str]) -> None:
        """The whole value becomes one token, so that equal values stay equal."""
        tokens = {
            value: self._token_for(kind, text)
            for value in dict.fromkeys(column.values)
            if (text := as_text(value)) in personal and not ("[" in text and TOKEN.search(text))
        }
        for value, holder, key in zip(*column[1:], strict=True):
            if value in tokens:
                holder[key] = tokens[value]

    def _seal_the_rest(self, columns: list[Column]) -> None:
        """Each goes with its field's name, which tells an id from a card, and a colour from a surname."""
        places = defaultdict[str, list[tuple[Any, Any]]](list)
        for column in columns:
            for value, holder, key in zip(*column[1:], strict=True):
                if holder[key] is value and (isinstance(value, str) or (value >= _LEAST_NUMBER and value % 1 == 0)):
                    label = key if isinstance(key, str) and key.isidentifier() else ""
                    places[f"{label}: {as_text(value)}"].append((holder, key))
        for text, masked in zip(places, self._mask_all(list(places)), strict=True):
            if masked != text and (value := masked.partition(": ")[2]) != text.partition(": ")[2]:
                for holder, key in places[text]:
                    holder[key] = value

    def _seal_keys(self, groups: list[list[dict[str, Any]]]) -> None:
        names = list(dict.fromkeys(name for records in groups for name in records[0]))
        # Shown as keys, so that a field called `mason` is not taken for a name.
        masked = self._mask_all([f'"{name}":' for name in names])
        changed = {name: text[1:-2] for name, text in zip(names, masked, strict=True) if text[1:-2] != name}
        for records in groups:
            for record in records if changed.keys() & records[0].keys() else ():
                items = list(record.items())
                record.clear()
                for name, value in items:
                    new = changed.get(name, name)
                    while new in record:  # two spellings of one value
                        new += " "
                    record[new] = value

    def _mask_all(self, texts: list[str]) -> list[str]:
        masked = self._mask(_BREAK.join(texts)).split(_BREAK)
        return masked if len(masked) == len(texts) else list(map(self._mask, texts))
