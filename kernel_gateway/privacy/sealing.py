"""A tool's result with tokens in place of its personal values, for a kernel that must never hold them."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import filterfalse, repeat
from operator import getitem, is_
from typing import Any

import msgspec

from kernel_gateway.privacy import phones
from kernel_gateway.privacy.fields import Fields
from kernel_gateway.privacy.pieces import cut
from kernel_gateway.privacy.records import Column, Walk
from kernel_gateway.privacy.study import Study
from kernel_gateway.privacy.tokens import TOKEN, Tokens
from kernel_gateway.privacy.values import KIND_OF_ROLE, as_text

# No value and no context reaches across this, so many strings can be masked as one text.
_BREAK = "\n\n\0\n\n"
_LEAST_NUMBER = 10 ** (phones.MIN_DIGITS + 1)


class Sealer:
    def __init__(self, fields: Fields, study: Study, mask: Callable[[str], str], tokens: Tokens) -> None:
        self._fields, self._study, self._mask, self._tokens = fields, study, mask, tokens

    def seal(self, result: bytes, teaches: bool) -> bytes:
        """Every piece is learned from before any text is masked, since the first may mention someone in the last."""
        pieces, join = cut(result)
        roots, walks, rest = deque[list[Any]](), deque[Walk](), list[Column]()
        for piece in pieces:
            roots.append([msgspec.json.decode(piece)])
            walks.append(Walk(self._fields))
            rest += self._seal_fields(walks[-1], roots[-1], teaches)
        self._seal_the_rest(rest)
        self._seal_keys([group for walk in walks for group in walk.objects])
        rest.clear()
        return join([_encoded(walks.popleft(), roots.popleft()) for _ in pieces])  # freed one by one, too

    def _seal_fields(self, walk: Walk, root: list[Any], teaches: bool) -> list[Column]:
        """Returns what is left that could hold a personal value."""
        columns = list(walk.columns(root))
        if walk.is_too_deep:
            raise RecursionError
        values = self._study.values_in(walk, columns) if teaches else {}
        self._study.remember(values)
        personal = {role: set(found) for role, found in values.items()}
        for column in columns:
            if column.role in personal:
                self._seal_field(column, KIND_OF_ROLE.get(column.role, column.role), personal[column.role])
        return [left for column in columns if (left := _unsealed(column)).values]

    def _seal_field(self, column: Column, kind: str, personal: set[str]) -> None:
        """The whole value becomes one token, so that equal values stay equal."""
        values = column.values
        texts = values if values and isinstance(values[0], str) else list(map(as_text, values))
        chosen = list(filter(personal.__contains__, dict.fromkeys(texts)))
        if "[" in "".join(chosen):
            chosen = list(filterfalse(TOKEN.search, chosen))
        tokens = dict(zip(chosen, self._tokens.tokens_for(kind, chosen), strict=True))
        for token, holder, key in zip(map(tokens.get, texts), column.holders, column.keys, strict=True):
            if token:
                holder[key] = token

    def _seal_the_rest(self, columns: list[Column]) -> None:
        """Each goes with its field's name, which tells an id from a card, and a colour from a surname."""
        texts: dict[tuple[str, Any], str] = {}
        for column in columns:
            for label, value in dict.fromkeys(_labelled(column)):
                texts[label, value] = f"{label}: {as_text(value)}"
        changed = {
            cell: value
            for (cell, text), masked in zip(texts.items(), self._mask_all(list(texts.values())), strict=True)
            if masked != text and (value := masked.partition(": ")[2]) != text.partition(": ")[2]
        }
        for column in columns if changed else ():
            for new, holder, key in zip(map(changed.get, _labelled(column)), column.holders, column.keys, strict=True):
                if new is not None:
                    holder[key] = new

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


def _unsealed(column: Column) -> Column:
    if column.values and not isinstance(column.values[0], str):
        column = column.where([value >= _LEAST_NUMBER and value % 1 == 0 for value in column.values])
    is_left = list(map(is_, map(getitem, column.holders, column.keys), column.values))
    return column if all(is_left) else column.where(is_left)


def _labelled(column: Column) -> Iterator[tuple[str, Any]]:
    labels = {key: key for key in set(column.keys) if isinstance(key, str) and key.isidentifier()}
    return zip(map(labels.get, column.keys, repeat("")), column.values, strict=True)


def _encoded(walk: Walk, root: list[Any]) -> bytes:
    for holder, key, text, (inner,) in reversed(walk.embedded):
        if inner != msgspec.json.decode(text):
            holder[key] = msgspec.json.encode(inner).decode()
    return msgspec.json.encode(root[0])
