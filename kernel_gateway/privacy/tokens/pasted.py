"""Finds the tokens in a text that a model wrote, a chat client drew and a person copied."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kernel_gateway.privacy.tokens.spelling import MARK
from kernel_gateway.privacy.tokens.table import TOKEN

_BRACKETS = {
    r"\\{0,4}\[|\\{1,4}(?:u005b|x5b)": r"\\{0,4}\]",
    "&#91;|&#x5b;|&lbrack;|&lsqb;": "&#93;|&#x5d;|&rbrack;|&rsqb;",
    "%5b": "%5d",
    r"[\uff3b\u3010\u27e6]": r"[\uff3d\u3011\u27e7]",
    r"\\?<|&lt;": r"\\?>|&gt;",
}
_OPEN, _CLOSE = (f"(?i:{'|'.join(side)})" for side in (_BRACKETS, _BRACKETS.values()))
_INVISIBLE = r"\u00ad\u200b-\u200d\u2060\ufeff"
_SPACE = r"[ \u00a0\u202f]"
_GAP = rf"(?:\\{{0,4}}_|&#95;|-|{_SPACE})"
_WORD = rf"[A-Za-z0-9{_INVISIBLE}]{{1,32}}+"
_BARE = r"[A-Z][A-Z0-9]{0,31}+(?:\\{0,4}_[A-Z0-9]{1,32}+){1,8}+"
_PASTED = re.compile(
    rf"(?:{MARK})?(?:(?P<exact>{TOKEN.pattern})"
    rf"|(?P<written>{_OPEN}{_SPACE}?(?P<inside>{_WORD}(?:{_GAP}{_WORD}){{1,8}}+){_SPACE}?{_CLOSE}))"
    # Underscores around it are Markdown's emphasis, unless they join it to a longer name.
    rf"|(?<![A-Za-z0-9])(?<![A-Za-z0-9]_)(?P<bare>{_BARE})(?![A-Za-z0-9]|\\?_+[A-Za-z0-9])"
)
_IS_INDEX = re.compile(r"(?<=[A-Za-z0-9)])\[").match  # as in row[email_1]


class Pasted(NamedTuple):
    """A stretch of text that may be a token.

    `respelled` is the text without its backslashes, if that is not the token itself. Data may have the same text.
    """

    start: int
    end: int
    token: str
    respelled: str


def pasted_tokens(text: str) -> Iterator[Pasted]:
    """Yields what has a token's shape, also with Markdown's escapes, other brackets or none, or in lower case."""
    place = 0
    while match := _PASTED.search(text, place):
        words = re.split(_GAP, re.sub(f"[{_INVISIBLE}]", "", match["inside"] or match["bare"] or ""))
        token = match["exact"] or f"[{'_'.join(words).upper()}]"
        written = (match["written"] or match["bare"] or token).replace("\\", "")
        if match["inside"] and written != token and _is_other_text(match, words):
            place = match.start("inside")
            continue
        if TOKEN.fullmatch(token):
            yield Pasted(match.start() + _own_backslashes(match[0]), match.end(), token, written * (written != token))
        place = match.end()


def _is_other_text(match: re.Match[str], words: list[str]) -> bool:
    """Tells whether brackets hold a list such as `[NAME_1 NAME_2]`, an index, or words such as `[Address 1]`."""
    are_words = not match["inside"].isupper() and "_" not in match["inside"]
    return any(map(str.isdecimal, words[:-1])) or are_words or bool(_IS_INDEX(match.string, match.start()))


def _own_backslashes(written: str) -> int:
    """Counts the backslashes before a bracket that escape nothing, since the rest has none: as in a Windows path."""
    rest = written.lstrip("\\")
    escapes = max(map(len, re.findall(r"\\+", rest)), default=0)
    return max(0, len(written) - len(rest) - escapes) if rest[0] in "[<" else 0
