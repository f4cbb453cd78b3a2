"""The formats in which a value is written the same way throughout, or nearly: plain text, Markdown and JSON."""

import json
import re
from dataclasses import dataclass

from kernel_gateway.privacy.files.values import PLAIN, WITH_NUMBERS, Escape, Values, as_ascii

_ACTIVE_IN_MARKDOWN = re.compile(r"\||<(?=[A-Za-z/!?])|(?<=\])\(")  # a table's cell, a tag, a link
_KEY = re.compile(r'(?<!\\)"([\w/+.-]{1,60})"\s{0,40}:(?:\s{0,40}"(markdown|raw)")?')
_ACTIVE_OUTPUTS = ("text/html", "image/svg+xml", "application/javascript")
_IS_INERT = re.compile(r"[\w @.+-]*|[\d ()+./:-]*").fullmatch


@dataclass(frozen=True)
class Uniform:
    """A format with one way to escape a value."""

    values: Values
    escape: Escape
    tokens: re.Pattern[str] = PLAIN

    def restore(self, text: str, start: int, stop: int) -> tuple[str, int]:
        return self.values.replace(text, start, stop, self.escape, self.tokens)


def in_markdown(value: str) -> str:
    """Escapes only what would change the page's structure, since in a code block the backslashes would show."""
    return _ACTIVE_IN_MARKDOWN.sub(r"\\\g<0>", value)


def in_json(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)[1:-1]


def in_ascii_json(value: str) -> str:
    return as_ascii(in_json(value))


class Notebook:
    """A Jupyter notebook. Its code and its HTML get only values that cannot change what they do."""

    def __init__(self, values: Values, escape: Escape) -> None:
        self._values = values
        self._escape = escape
        self._is_prose_cell = self._is_in_code = False

    def restore(self, text: str, start: int, stop: int) -> tuple[str, int]:
        parts: list[str] = []
        for key in _KEY.finditer(text, start):
            if key.start() >= stop:
                break
            parts.append(self._replace(text, start, key.end(), key.end())[0])
            start = key.end()
            if key[1] == "cell_type":
                self._is_prose_cell = bool(key[2])
            self._is_in_code = key[1] in _ACTIVE_OUTPUTS or (key[1] == "source" and not self._is_prose_cell)
        rest, end = self._replace(text, start, stop, len(text))
        return "".join([*parts, rest]), end

    def _replace(self, text: str, start: int, stop: int, limit: int) -> tuple[str, int]:
        if self._is_in_code:
            return self._values.replace(text, start, stop, self._in_code, PLAIN, limit)
        return self._values.replace(text, start, stop, self._escape, WITH_NUMBERS, limit)

    def _in_code(self, value: str) -> str | None:
        return self._escape(value) if _IS_INERT(value) else None
