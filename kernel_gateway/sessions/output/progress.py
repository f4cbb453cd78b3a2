"""How much of a running cell's unfinished line can be shown, although masking cannot yet judge that line."""

import re

_WORD = re.compile(r"(\S+?)(?:\s+|\.\.\.\Z)")
_PIECES = re.compile(r"\d+|[^\W\d_]+")
_NOT_COUNTING = re.compile(r"[@+]")


def counting_length(line: str, code: str) -> int:
    """Returns the length of the start of a line that only counts, as `print(i, end=" ")` does.

    That is whole words which the cell's own code has, and numbers that go on from one of those, 0 or 1, in steps that
    the code has or of 1. Anything else could be the start of a value.
    """
    own = set(_PIECES.findall(code))
    steps = {1, -1, *(sign * int(it) for it in own if it.isdecimal() and len(it) < 10 for sign in (1, -1))}
    last: int | None = None
    end = len(line) - len(line.lstrip())
    while word := _WORD.match(line, end):
        if _NOT_COUNTING.search(word[1]):
            break
        for piece in _PIECES.findall(word[1]):
            is_number = piece.isdecimal() and len(piece) < 10
            if is_number and (piece in ("0", "1") or piece in own if last is None else int(piece) - last in steps):
                last = int(piece)
            elif piece not in own:
                return end
        end = word.end()
    return end
