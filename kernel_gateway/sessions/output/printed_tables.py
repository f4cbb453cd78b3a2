"""Finds the tables in printed text whose columns are lined up with spaces, as by `print(frame)`.

It reads the text before masking, since a token is not as wide as its value.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from kernel_gateway.wire.cells import Table

_MIN_ROWS = 2
_IS_NUMBER = re.compile(r"[-+$]?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?%?|NaN|\.\.\.?").fullmatch


def printed_tables(lines: list[str]) -> Iterator[tuple[range, Table]]:
    """Yields each table with the numbers of its lines, which all have one length."""
    start = 0
    for _, group in groupby(lines, len):
        run = list(group)
        if len(run) > _MIN_ROWS and (table := _table(run)):
            yield range(start, start + len(run)), table
        start += len(run)


def _table(lines: list[str]) -> Table | None:
    heading, *body = lines
    heading = re.sub(r"(?<= )\\$", " ", heading)  # pandas goes on with more columns below
    indent = len(heading) - len(heading.lstrip())
    index_names = body.pop(0) if len(body[0].rstrip()) < indent else ""
    has_index = bool(index_names) or not any(line.startswith(" ") for line in body)
    cuts = _cuts(heading, index_names or " " * len(heading), body, indent if has_index else 0)
    edges = list(pairwise([0, *cuts, len(heading)]))
    columns = [heading[start:end].strip() or index_names[start:end].strip() for start, end in edges]
    rows = [[line[start:end].strip() for start, end in edges] for line in body]
    if len(rows) < _MIN_ROWS or len(columns) < 2 or not all(columns[1:]) or not all(map(all, rows)):
        return None
    # Any lines of one pattern line up. The first is a heading if it is blank over an index, or names some numbers.
    names_numbers = (
        not _IS_NUMBER(name) and all(map(_IS_NUMBER, cells)) for name, *cells in zip(columns, *rows, strict=True)
    )
    return Table(columns, rows) if edges[0][1] <= indent or any(names_numbers) else None


def _cuts(heading: str, index_names: str, body: list[str], index_width: int) -> list[int]:
    """Returns where columns end: at two spaces in every line, at one after text in every line, and after an index."""
    filled = "".join(" " if set(it) == {" "} else "x" for it in zip(heading, index_names, *body, strict=True))
    gaps = [gap.start() for gap in re.finditer("(?<=x) +(?=x)", filled)]
    cuts = {at for at in gaps if filled[at + 1] == " " or all(line[at - 1] != " " for line in (heading, *body))}
    in_index = [at for at in gaps if at < index_width]  # an index or a cell may have a space of its own, as a time does
    cuts.update(at for at in in_index if index_names[at + 1] != " ")  # the next level of the index
    if not (ends := [at for at in in_index if all(line[at + 1] == " " for line in body)]) and cuts.isdisjoint(in_index):
        ends = in_index[:1]
    return sorted(cuts.union(ends))
