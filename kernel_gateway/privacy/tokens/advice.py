"""What the model is told about tokens that it could misread, or has misused."""

import re
from collections.abc import Callable, Container, Iterator

from kernel_gateway.privacy.text.escapes import Unescaped
from kernel_gateway.privacy.tokens.lookalikes import Lookalike
from kernel_gateway.privacy.tokens.table import PART, TEXT, TOKEN, kind_of

_MAX_NAMED, _MAX_LINE_CHARS = 5, 2000
_SPECIAL = re.compile(r"[+*?()\[\]{}|^$]").search
_TAKES_PATTERN = re.compile(
    r"\.str\.(?:contains|match|fullmatch|extract|extractall|findall|count)\(|\bre\.\w+\(|RegExp\(|regex=True"
    r"|\.(?:match|matchAll|search)\([\"'`]"
).search
_IS_ESCAPED = re.compile(r"regex=False|literal=True|escape\(").search
_REGEX_LITERAL = re.compile(rf"""[(=] ?/[^/\n"'`]*?({TOKEN.pattern})[^/\n"'`]*/[a-z]*[.,;)]""").search
_LONE_PART = re.compile(rf"""(?<![\]\\])(["'`])(\[\w+{PART}_\d+\])\1(?![\["'])""").search
_SPLIT = re.compile(rf"""(?:{TOKEN.pattern}(?:\\*["'`]|\\+))+{TOKEN.pattern}""")
_HAS_MARK = re.compile(rf"(\\+(?:u001[aA]|x1a)){TOKEN.pattern}").search
_IS_ENCODED = re.compile(r"%[0-9A-Fa-f]{2}|&#?\w+;|\\").search
_NO_MATCH = "In sealed mode the two never match, so a filter or a join across them misses rows. Use an id instead."

USE_ITS_SESSION = "Pass that session's handle as `session`, or print the value again in this one."
FILES_ARE_NOT_SEALED = f"Tools' results have tokens, but data that a cell read from a file has real values. {_NO_MATCH}"


def from_another_session(tokens: list[str]) -> str:
    return (
        f"The cell was not run: {', '.join(tokens[:_MAX_NAMED])} came from another session, and a token works only in "
        "the session that showed it."
    )


def unknown(token: str) -> str:
    return f"{token} is not a token of this session, so it is only text. Use one from this session's output."


def credential(token: str) -> str:
    return f"{token} stands for one of the gateway's own credentials, which are never restored or passed on."


def mangled(lookalike: Lookalike) -> str:
    meant = f"[{lookalike.kind}_{lookalike.number or 'number'}]"
    return f"{lookalike.key} is not a token, so it is only text. Write a token exactly as it was shown: {meant}."


def built(start: str) -> str:
    return (
        f"This cell builds tokens while it runs ({start}...). In a filter, a file or a variable, such a token is only "
        "text. Write each token whole in a string, such as in a list."
    )


def ambiguous(token: str) -> str:
    return f"{token} reached the call as text, from data or from code that built it. For its value, write it whole."


def only_a_part(token: str) -> str:
    return f"{token} is only a part of a value. Write all the parts as they were shown, or print the value in full."


def to_send_as_text(token: str) -> str:
    return f"If that very text is meant, write {token} for it; from then on it passes as text."


def sent_as_text(token: str, tool: str) -> str:
    return f"{tool} was sent {token} as plain text, because it was in the data and not written in the code."


def held_as_token(token: str) -> str:
    return (
        f"This cell spells out the value of {token}. In sealed mode the data has the token in its place, so a "
        "comparison with that text matches nothing. Write the token."
    )


def held_both_ways(tokens: list[str]) -> str:
    named = ", ".join(tokens[:_MAX_NAMED]) + (" and others" if len(tokens) > _MAX_NAMED else "")
    return (
        f"{named}: some of this session's data has the token, and some has the real value, from a file or from a "
        f"result in which it was not sealed. {_NO_MATCH}"
    )


def not_in_files(tokens: list[str]) -> str:
    return (
        f"{', '.join(tokens[:_MAX_NAMED])}: in sealed mode this stays a token in code, so it matches tools' results, "
        "but nothing that a cell read from a file."
    )


def about_uses(code: str, value_of: Callable[[str], str | None]) -> Iterator[str]:
    """Yields warnings of the uses of a token that would match nothing, with no error."""
    for line in code.split("\n"):
        if len(line) > _MAX_LINE_CHARS or not (tokens := TOKEN.findall(line)):
            continue
        if _TAKES_PATTERN(line) and not _IS_ESCAPED(line):
            for token in filter(lambda token: _SPECIAL(value_of(token) or ""), tokens):
                yield (
                    f"The value of {token} has characters that are special in a regular expression, so as a pattern "
                    "it does not match itself. Compare with ==, escape it, or pass regex=False."
                )
        if literal := _REGEX_LITERAL(line):
            yield f"{literal[1]} is not restored in a /regular expression/. Put it in a string."
        if part := _LONE_PART(line):
            yield only_a_part(part[2])


def about_shown(
    text: str, told: Container[str], value_of: Callable[[str], str | None], hidden: Callable[[str, str], str]
) -> dict[str, str]:
    """Returns notes on the unusual tokens in an output, by a key that is in `told` once the model has had that note.

    `hidden` is given a kind and a value, and returns the value's tokens.
    """
    notes = {}
    if "split" not in told and (split := _SPLIT.search(text)):
        notes["split"] = f"{split[0]} is one value. Its quotes and backslashes stay visible, for you to escape."
    if "mark" not in told and "\\" in text and (mark := _HAS_MARK(text)):
        notes["mark"] = (
            f"{mark[1]} before a token means that its letters are escaped there. Copy it with the text, and keep its "
            "backslash as you would any other: use a raw string, or double it."
        )
    for token in dict.fromkeys(TOKEN.findall(text)):
        if len(notes) >= _MAX_NAMED:
            break
        kind, value = kind_of(token), value_of(token) or ""
        if token in told:
            continue
        if kind == TEXT:
            shown = f"{value[1:-1]} in square brackets" if TOKEN.fullmatch(value) else repr(value)
            notes[token] = f"{token} stands for plain text that only looks like a token: {shown}."
        elif kind.endswith(PART):
            if "part" not in told:
                notes.setdefault("part", f"{token} is only a part of a value that was cut short or broken up.")
        elif kind != "SECRET" and _IS_ENCODED(value) and (decoded := Unescaped(value).text) != value:
            notes[token] = f"{token} keeps the escapes that it has there. Decoded, it is {hidden(kind, decoded)}."
    return notes
