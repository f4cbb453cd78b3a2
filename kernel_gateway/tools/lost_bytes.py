"""Keeps text that has lost bytes in decoding from being written over its source.

A server that reads a file which is not UTF-8 puts U+FFFD in place of each byte that it cannot decode. A cell may write
that text back before the model has read a word, so the call is refused. Where the character came from is not tracked:
text that a cell has decoded in that way, or has kept in a file or a checkpoint, does the same harm.
"""

import re
from typing import Any

import msgspec

from kernel_gateway.errors import CallError

_REPLACEMENT = "\ufffd"
_ALLOWED = re.compile(r"(#|//) *allow U\+FFFD\b", re.IGNORECASE)
_REFUSAL = (
    "its arguments have U+FFFD, which stands for bytes that could not be decoded, as when a file is not UTF-8. Writing "
    "that text would lose those bytes, and so may a tool that edits the same file. Work on the bytes instead (from a "
    "tool that gives base64, or request_file) and deliver the result, or tell the user. If the character is meant, "
    "put `{} allow U+FFFD` in the cell."
)


def is_in_json(data: bytes) -> bool:
    return b"\xef" in data and _REPLACEMENT.encode() in data  # one byte is found many times as fast


def is_in_text(text: str) -> bool:
    """Tells whether a text has U+FFFD, as it is or as JSON escapes it."""
    return _REPLACEMENT in text or (text.startswith(("{", "[")) and "\\" in text and "\\ufffd" in text)


def refuse_in(arguments: dict[str, Any], code: str, language: str) -> None:
    """Raises CallError if a call's arguments have U+FFFD, unless the code of its cell allows that."""
    if is_in_json(msgspec.json.encode(arguments)) and not _ALLOWED.search(code):
        raise CallError(_REFUSAL.format("#" if language == "python" else "//"))
