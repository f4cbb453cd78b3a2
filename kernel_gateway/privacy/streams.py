"""How much of a text that is still being written can be shown."""

import re

from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.detect.wrapped_values import KEY_START
from kernel_gateway.privacy.learn.seen import SeenValues
from kernel_gateway.privacy.text.folding import fold

REACH = 400

# No value has a bar or a closing bracket in it, and none starts with a dot. Progress lines are made of these.
_STOP = re.compile(r".*(?:[\n\r|\]]|\A)(?:[.#*=> -]*\Z)?", re.DOTALL)
_OPEN_KEY = re.compile(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?!.*-----END [A-Z0-9 ]+-----)", re.DOTALL)
_WRAPPED = re.compile(r"""(?:[^\n]*(?: |\\n)['"]\n *+)+\Z""")
_WORD = re.compile(r"\w+")
_BROKEN = re.compile(
    r"[^\W\d][,.:]? (?:\+\d{1,3}(?: \d{1,5})*|\(\d{2,4}\)(?: \d{3})?|\d{3,4}(?: \d{3,4})+|[A-Z]{2}\d\d(?: [\dA-Z]{4})*"
    rf"|[\w.+() -]{{0,20}}\w-|[\w.+-]+@[\w-]*\.?\w?|{KEY_START})\n\Z"
)
_KEY_CHARS = 20_000
_MAX_BROKEN_LINES = 3


def settled_length(text: str, seen_values: SeenValues, credentials: Credentials, following: str) -> int:
    """Returns the length of the start of `text` that nothing written after it can make a part of a value.

    `following` is what has been written after it already.
    """
    stop = _STOP.match(text)
    end = stop.end() if stop else 0
    if text.endswith("-", 0, end):  # perhaps of a key's first line
        end = len(text[:end].rstrip("-"))
    if key := _OPEN_KEY.search(text, max(0, end - _KEY_CHARS), end):
        end = key.start()
    if text.endswith(("'\n", '"\n'), 0, len(text[:end].rstrip(" "))) and (
        wrapped := _WRAPPED.search(text, max(0, end - REACH), end)
    ):
        end = text.rfind("\n", 0, wrapped.start()) + 1
    starts = [_start_of(value, text, end) for value in credentials.values]
    starts.append(_start_of_seen(text, end, seen_values, following))
    return end if min(starts) == end else text.rfind("\n", 0, min(starts)) + 1


def unbroken_length(text: str) -> int:
    """Returns the length of a text without any last lines that may end in the middle of a value.

    Those are lines of prose that end as `textwrap` would leave the start of one.
    """
    end = text.rfind("\n") + 1
    length = len(text)
    for _ in range(_MAX_BROKEN_LINES):
        start = text.rfind("\n", 0, max(0, end - 1)) + 1
        if not _BROKEN.search(text, max(start, end - REACH), end):
            break
        length = end = start
    return length


def _start_of_seen(text: str, end: int, seen_values: SeenValues, following: str) -> int:
    """Returns the start of a seen value that may go on past `end`, such as an address of several lines, or `end`."""
    offset = max(0, end - REACH)
    words = list(_WORD.finditer(fold(text[offset:end]))) if seen_values.phrases.anchors else []
    next_word = "".join(_WORD.findall(fold((text[end : end + REACH] + following)[:REACH]))[:1]) if words else ""
    for index, first in enumerate(words):
        if first[0] in seen_values.phrases.anchors and not first[0].isdigit():
            low = index
            while low and index - low < 3 and words[low - 1][0].isdigit():
                low -= 1
            for start in range(low, index + 1):
                key = "".join(word[0] for word in words[start:]) + next_word
                if seen_values.kind_starting(key) not in (None, "NAME", "EMAIL"):
                    return offset + words[start].start()
    return end


def _start_of(credential: str, text: str, end: int) -> int:
    """Returns where the credential starts if it may go on past `end`, or else `end`."""
    start = max(0, end - len(credential) + 1) - 1
    while (start := text.find(credential[0], start + 1, end)) >= 0:
        if credential.startswith(text[start:end]):
            return start
    return end
