"""Puts values in the place of the tokens in a stretch of a file, and counts them."""

import re
from collections.abc import Callable
from typing import Protocol

from kernel_gateway.privacy.files.encoding import Encoding
from kernel_gateway.privacy.tokens.spelling import spelled
from kernel_gateway.privacy.vault import Vault

# Gives a value as it has to be written at its place, or None if it cannot safely be written there.
Escape = Callable[[str], str | None]

_NAME = r"[A-Za-z]\w{0,37}_[0-9]{1,15}"  # in any letter case, to count the tokens that code has changed
_MARKS = {"u005b": "u001a", "u005B": "u001A", "x5b": "x1a"}  # see `spelling`
_TOKEN = (
    r"(?:(?P<slashes>\\{1,8})(?:(?P<bracket>u005[bB]|x5b)|(?P<mark>u001[aA]|x1a)\[)|\x1a?\[)"
    rf"(?P<name>{_NAME})\]"
)
PLAIN = re.compile(rf"(?=[\[\\\x1a]){_TOKEN}", re.ASCII)
# A number in JSON text is a quoted token, and loses its quotes again, unless it has become a key.
_QUOTED_NUMBER = r'(?<!\\)(?P<quote>\\{0,7}")\[(?P<number>NUMBER_[0-9]{1,15})\](?P=quote)(?!\s{0,40}:)'
WITH_NUMBERS = re.compile(rf'(?=[\[\\\x1a"])(?:{_QUOTED_NUMBER}|{_TOKEN})', re.ASCII)
_ESCAPED_FOR_MARKDOWN = r"\\?\[(?=\w{1,60}\\)(?P<escaped>[A-Z][A-Z0-9_\\]{0,60}_[0-9]{1,15})\\?\]"
IN_MARKDOWN = re.compile(rf"(?=[\[\\\x1a])(?:{_ESCAPED_FOR_MARKDOWN}|{_TOKEN})", re.ASCII)

may_have_token = re.compile(r"_[0-9]{1,15}\\?\]").search
_IS_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?").fullmatch


class Format(Protocol):
    """Restores a file's text, one stretch after another."""

    def restore(self, text: str, start: int, stop: int) -> tuple[str, int]:
        """Returns the restored form of `text[start:end]`, and that end, which is near `stop`.

        Enough text follows `stop` to complete any token or sign that begins before it. If none does, the file ends.
        """


class Values:
    """One file's use of a vault: it replaces tokens, and counts those that it restored and those that it left."""

    def __init__(self, vault: Vault, encoding: Encoding) -> None:
        self.restored = self.left = self.not_ascii = 0
        self._vault = vault
        self._encoding = encoding

    def replace(
        self,
        text: str,
        start: int,
        stop: int,
        escape: Escape,
        tokens: re.Pattern[str] = PLAIN,
        limit: int | None = None,
    ) -> tuple[str, int]:
        """Replaces the tokens that begin from `start` to `stop` and end by `limit`. Returns the text, and its end."""
        limit = len(text) if limit is None else limit
        parts: list[str] = []
        for token in tokens.finditer(text, start, limit) if may_have_token(text, start, limit) else ():
            if token.start() >= stop:
                break
            parts += text[start : token.start()], self._written(token, escape) or token[0]
            start = token.end()
        parts.append(text[start:stop])
        return "".join(parts), max(start, stop)

    def _written(self, token: re.Match[str], escape: Escape) -> str | None:
        name = token["name"] or token[token.lastgroup or 0].replace("\\", "")
        if (value := self._vault.value_of(f"[{name}]")) is None:
            self.left += self._vault.has_token(f"[{name.upper()}]")
            return None
        if (written := escape(value)) is not None:
            if slashes := token["slashes"]:
                depth = 1 if len(slashes) % 2 else min(len(slashes), 4)
                written = slashes[depth:] + spelled("\\" * depth + (token["mark"] or _MARKS[token["bracket"]]), written)
            elif token.lastgroup == "number" and not _IS_JSON_NUMBER(value):
                written = token["quote"] + written + token["quote"]
        if written is None or not (written.isascii() or self._encoding.can_hold(written)):
            self.left += 1
            return None
        self.restored += 1
        self.not_ascii += not written.isascii()
        return written


def never(value: str) -> None:
    """The `Escape` for a place where no value is written."""


def as_ascii(text: str) -> str:
    """Returns a text with each letter outside ASCII as JSON and JavaScript escape it."""
    return spelled("\\u001a", text)
