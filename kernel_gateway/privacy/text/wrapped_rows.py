"""Rows that are printed over several lines: by pandas in blocks of columns, by NumPy and pprint, and in HTML."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterator

# A string, a number, or a call such as Timestamp('2024-05-01').
CELL = r"""(?:'[^'\n]*+'|"[^"\n]*+"|[\w.+<>-]++(?:\([^()\n]*+\))?)"""
BRACKETED_ROW = re.compile(rf"[(\[] *+(?:{CELL}(?:,\s*+|\s++)){{0,100}}+(?:{CELL})?[)\]]")

_BLOCK_GOES_ON = "  \\"
_MAY_WRAP = re.compile(r"\n (?<![)\]}]\n )(?<![)\]}],\n )").search
_HTML_ROW = re.compile(r"<tr[^<>]*+>(?:\s*+<t[dh][^<>]*+>[^<>]*+</t[dh]>)++")


def first_lines(text: str, line_ends: list[int]) -> dict[int, int]:
    """Returns the line on which a row starts, for each later line of that row. Lines are numbered from 0."""
    firsts: dict[int, int] = {}
    if f"{_BLOCK_GOES_ON}\n" in text:
        for first, *later in _tables(text.split("\n")):
            for block in later:
                firsts.update(zip(block, first, strict=True))
    for pattern in [BRACKETED_ROW] * bool(_MAY_WRAP(text)) + [_HTML_ROW] * ("<tr" in text):
        for row in pattern.finditer(text):
            if count := row[0].count("\n"):
                line = bisect_left(line_ends, row.start())
                firsts.update(dict.fromkeys(range(line + 1, line + count + 1), firsts.get(line, line)))
    return firsts


def with_blocks_joined(text: str) -> str:
    """Returns the text with each table that pandas has wrapped put together again, as one wide table."""
    if f"{_BLOCK_GOES_ON}\n" not in text:
        return text
    lines, joined, done = text.split("\n"), list[str](), 0
    for table in _tables(lines):
        first, *later = ([lines[index].removesuffix("\\") for index in block] for block in table)
        # Each block repeats the index.
        index = min(len(os.path.commonprefix(row)) for row in zip(first, *later, strict=True))  # noqa: RUF071
        blocks = [_padded(first), *(_padded([line[index:] for line in block]) for block in later)]
        joined += [*lines[done : table[0].start], *map("  ".join, zip(*blocks, strict=True))]
        done = table[-1].stop
    return "\n".join(joined + lines[done:])


def _padded(lines: list[str]) -> list[str]:
    width = max(len(line.rstrip()) for line in lines)
    return [line.rstrip().ljust(width) for line in lines]


def _tables(lines: list[str]) -> Iterator[list[range]]:
    """Yields the lines of each block, for each wrapped table. All blocks but the last have `\\` after their heading."""
    start = 0
    while start < len(lines):
        end = start + 1
        if lines[start].endswith(_BLOCK_GOES_ON):
            while end < len(lines) and lines[end]:
                end += 1
            blocks = [range(start, end)]
            while lines[blocks[-1].start].endswith(_BLOCK_GOES_ON) and (block := _next_block(lines, blocks[-1])):
                blocks.append(block)
            if len(blocks) > 1:
                yield blocks
            end = blocks[-1].stop
        start = end


def _next_block(lines: list[str], block: range) -> range | None:
    """Returns the block after this one: it follows a blank line, is as high, and ends with the same index."""
    following = range(block.stop + 1, block.stop + 1 + len(block))
    if len(block) < 2 or following.stop > len(lines) or lines[block.stop]:
        return None
    return following if lines[following[-1]].partition(" ")[0] == lines[block[-1]].partition(" ")[0] else None
