"""A tool's result with tokens in place of its personal values, for a kernel that must never hold them."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import filterfalse, repeat
from operator import getitem, is_
from typing import Any

import msgspec

from kernel_gateway.privacy.detect import phones
from kernel_gateway.privacy.json_pieces import cut
from kernel_gateway.privacy.learn.learner import Learner
from kernel_gateway.privacy.records.texts import BETWEEN
from kernel_gateway.privacy.records.values import as_text, kind_of_role
from kernel_gateway.privacy.records.walk import Column, Walk
from kernel_gateway.privacy.text.field_roles import Fields
from kernel_gateway.privacy.tokens import spelling
from kernel_gateway.privacy.tokens.replacing import hidden
from kernel_gateway.privacy.tokens.restoring import Restorer
from kernel_gateway.privacy.tokens.table import NUMBER, TOKEN, Tokens

_LEAST_NUMBER = 10 ** (phones.MIN_DIGITS + 1)
_STRING_OR_NUMBER = re.compile(rf'"(?:[^"\\]++|\\.)*+"|([-\d.]*+(?:{TOKEN.pattern}[-+\d.eE]*+)++)')


class Sealer:
    """Replaces the personal values in a tool's JSON result with tokens."""

    def __init__(
        self, fields: Fields, learner: Learner, mask: Callable[[str], str], tokens: Tokens, restorer: Restorer
    ) -> None:
        self._fields, self._learner, self._mask, self._tokens, self._restorer = fields, learner, mask, tokens, restorer

    def seal(self, result: bytes, teaches: bool) -> bytes:
        """Returns the result with tokens in place of its personal values.

        Every piece is learned from before any text is masked, since the first may mention someone in the last.
        """
        pieces, join = cut(result)
        roots, walks, rest = deque[list[Any]](), deque[Walk](), list[Column]()
        for piece in pieces:
            roots.append([msgspec.json.decode(piece)])
            walks.append(Walk(self._fields))
            rest += self._seal_fields(walks[-1], roots[-1], teaches)
        self._seal_the_rest(rest)
        self._seal_keys([group for walk in walks for group in walk.objects])
        rest.clear()
        walks.clear()
        return join([msgspec.json.encode(roots.popleft()[0]) for _ in pieces])  # each piece is freed once it is encoded

    def _seal_fields(self, walk: Walk, root: list[Any], teaches: bool) -> list[Column]:
        """Seals the fields whose roles are personal, and returns the columns that could still hold a personal value."""
        columns = list(walk.columns(root))
        if walk.is_too_deep:
            raise RecursionError
        values = self._learner.values_in(columns) if teaches else {}
        self._learner.remember(values)
        personal = {role: set(found) for role, found in values.items()}
        for column in columns:
            if column.role in personal:
                self._seal_field(column, kind_of_role(column.role), personal[column.role])
        return [left for column in columns if (left := _unsealed(column)).values]

    def _seal_field(self, column: Column, kind: str, personal: set[str]) -> None:
        """Replaces the personal values of one column with tokens.

        The whole value becomes one token where it can, so that equal values stay equal.
        """
        values = column.values
        texts = values if values and isinstance(values[0], str) else list(map(as_text, values))
        distinct = dict.fromkeys(texts)
        chosen = list(filter(personal.__contains__, distinct))
        if spelling.needs_escaping("".join(chosen)):
            chosen = list(filterfalse(spelling.needs_escaping, chosen))
        tokens = dict(zip(chosen, self._tokens.tokens_for(kind, chosen), strict=True))
        for text in filterfalse(tokens.__contains__, distinct) if len(tokens) < len(distinct) else ():
            if (value := text.strip()) in personal:
                tokens[text] = text.replace(value, hidden(kind, value, self._tokens.tokens_for), 1)
        for token, holder, key in zip(map(tokens.get, texts), column.holders, column.keys, strict=True):
            if token:
                holder[key] = token

    def _seal_the_rest(self, columns: list[Column]) -> None:
        """Masks the remaining values as text.

        Each goes with its field's name, which tells an id from a card, and a colour from a surname.
        """
        texts: dict[tuple[str, Any], str] = {}
        for column in columns:
            for label, value in dict.fromkeys(_labelled(column)):
                # A text of several lines may start with a table's headings.
                texts[label, value] = f"{label}:\n{value}" if "\n" in str(value) else f"{label}: {as_text(value)}"
        changed = {}
        for (cell, text), masked in zip(texts.items(), self._mask_all(list(texts.values())), strict=True):
            if masked != text and (value := masked.partition(":")[2][1:]) != (real := text.partition(":")[2][1:]):
                changed[cell] = self._with_numbers_quoted(value) if _is_json(real) else value
        for column in columns if changed else ():
            for new, holder, key in zip(map(changed.get, _labelled(column)), column.holders, column.keys, strict=True):
                if new is not None:
                    holder[key] = new

    def _with_numbers_quoted(self, masked: str) -> str:
        """Turns each masked number in JSON text into a quoted NUMBER token, so that the text stays valid.

        The token loses its quotes again when it is restored.
        """

        def quote(match: re.Match[str]) -> str:
            return f'"{self._tokens.token_for(NUMBER, self._restorer.restore(match[1]))}"' if match[1] else match[0]

        return _STRING_OR_NUMBER.sub(quote, masked)

    def _seal_keys(self, groups: list[list[dict[str, Any]]]) -> None:
        names = list(dict.fromkeys(name for records in groups for name in records[0]))
        # Shown as keys, so that a field called `mason` is not taken for a name.
        masked = self._mask_all([f'"{name}":' for name in names])
        changed = {name: text[1:-2] for name, text in zip(names, masked, strict=True) if text[1:-2] != name}
        for records in groups:
            for record in records if changed.keys() & records[0].keys() else ():
                items = list(record.items())
                record.clear()
                record.update((changed.get(name, name), value) for name, value in items)

    def _mask_all(self, texts: list[str]) -> list[str]:
        """Masks many strings as one text, since no value and no context reaches across `BETWEEN`."""
        masked = self._mask(self._restorer.disarm_result(BETWEEN.join(texts))).split(BETWEEN)
        if len(masked) == len(texts):
            return masked
        return [self._mask(self._restorer.disarm_result(text)) for text in texts]


def _unsealed(column: Column) -> Column:
    if column.values and not isinstance(column.values[0], str):
        column = column.where([value >= _LEAST_NUMBER and value % 1 == 0 for value in column.values])
    is_left = list(map(is_, map(getitem, column.holders, column.keys), column.values))
    return column if all(is_left) else column.where(is_left)


def _labelled(column: Column) -> Iterator[tuple[str, Any]]:
    labels = {key: key for key in set(column.keys) if isinstance(key, str) and key.isidentifier()}
    return zip(map(labels.get, column.keys, repeat("")), column.values, strict=True)


def _is_json(text: str) -> bool:
    if text.lstrip().startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return bool(msgspec.json.decode(text, type=msgspec.Raw))
    return False
