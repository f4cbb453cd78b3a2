"""A cell's masked output as the view draws it: text, tracebacks and tables, in order."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal

from msgspec import Struct

from kernel_gateway.journal.records import Block
from kernel_gateway.wire.cells import Table

_MARKDOWN_RULE = re.compile(r"\|(?: ?:?-+:? ?\|)+")
_MARKDOWN_BAR = re.compile(r"(?<!\\)\|")
_CONSOLE_INDEXES = ("(idx)", "(iter idx)", "(index)")


class Part(Struct, frozen=True, omit_defaults=True):
    kind: Literal["text", "error", "table"]
    text: str = ""
    table: Table | None = None


def parts_of(text: str, blocks: tuple[Block, ...] = ()) -> Iterator[Part]:
    lines, done = text.split("\n"), 0
    for block in blocks:
        if block.table or block.kind == "error":
            yield from _printed(lines[done : block.first_line])
            done = block.first_line + block.lines
            own = "\n".join(lines[block.first_line : done])
            yield Part("table", table=block.table) if block.table else Part("error", own)
    yield from _printed(lines[done:])


def _printed(lines: list[str]) -> Iterator[Part]:
    """Finds the printed tables whose cells are marked off: those of Markdown, `console.table` and Polars."""
    text: list[str] = []
    for is_ruled, group in groupby(lines, lambda line: line.startswith(("|", "│", "┌", "├", "╞", "└"))):
        run = list(group)
        if is_ruled and (table := _markdown_table(run) or _console_table(run) or _polars_table(run)):
            yield from _text(text)
            yield Part("table", table=table)
            text = []
        else:
            text += run
    yield from _text(text)


def _text(lines: list[str]) -> Iterator[Part]:
    if text := "\n".join(lines).strip("\n"):
        yield Part("text", text)


def _markdown_table(lines: list[str]) -> Table | None:
    if len(lines) < 3 or not _MARKDOWN_RULE.fullmatch(lines[1]):
        return None
    return _table([[cell.replace(r"\|", "|") for cell in _MARKDOWN_BAR.split(line)] for line in (lines[0], *lines[2:])])


def _console_table(lines: list[str]) -> Table | None:
    if len(lines) < 5 or "".join(line[0] for line in lines) != f"┌│├{'│' * (len(lines) - 4)}└":
        return None
    table = _table([line.split("│") for line in lines if line[0] == "│"])
    return table if table and table.columns[0] in _CONSOLE_INDEXES else None


def _polars_table(lines: list[str]) -> Table | None:
    """Reads a frame whose heading has its names, a rule and its types. One with a cell of several lines stays text."""
    if len(lines) < 7 or "".join(line[0] for line in lines) != f"┌│││╞{'│' * (len(lines) - 6)}└":
        return None
    if not (table := _table([re.split("[│┆]", line) for line in lines if line[0] == "│"])):
        return None
    rule, types, *rows = table.rows
    return Table(table.columns, rows, types) if set(rule) == {"---"} and all(map(all, rows)) else None


def _table(split: list[list[str]]) -> Table | None:
    """Returns the table of lines that were split at their bars, if each starts and ends with one and has as many."""
    if len(split[0]) < 3 or any(len(row) != len(split[0]) or row[0] or row[-1].strip() for row in split):
        return None
    columns, *rows = ([cell.strip() for cell in row[1:-1]] for row in split)
    return Table(columns, rows)
