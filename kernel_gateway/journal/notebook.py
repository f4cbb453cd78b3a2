"""A session as a notebook: what the model saw, with its code masked too."""

import base64
import html
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import AuditEntry, Block, CellRecord, CellReply, Image
from kernel_gateway.wire.cells import METADATA_KEY, Table

Node = dict[str, Any]
Mask = Callable[[str], str]

KERNELSPEC = {"name": "kernel-gateway", "display_name": "Kernel Gateway", "language": "python"}

# The attach kernel obeys these itself, outside the sandbox, so none must come from an agent's cell.
NOTEBOOK_MAGICS = ("attach", "detach", "reveal", "mask", "put", "get", "output", "called")
NOTEBOOK_MAGIC = re.compile(rf"^[ \t]*%({'|'.join(NOTEBOOK_MAGICS)})(?:[ \t]+([^\n]*))?(?:\r?\n|\Z)", re.MULTILINE)
RECORDED = "%%recorded"  # as a cell's first line, it keeps the cell from running
# An exported cell that called tools begins with this line. It is in the source, as only JupyterLab sends metadata.
CALLED = re.compile(r"%called ([^\n#]*)[^\n]*\n")
REPEAT_VARIABLE = "KERNEL_GATEWAY_REPEAT_CALLS"

_MAX_CALLS_SHOWN = 50
_MAX_SHOWN_CHARS = 300
_MAX_CONTEXT_CHARS = 20_000


def notebook(journal: Journal, mask: Mask, shown: Callable[[CellRecord], CellReply]) -> Node:
    """Returns a session as an nbformat 4.5 notebook. It holds no handle, and is not signed or marked as trusted.

    `shown` gives the reply that a cell's outputs are made from.
    """
    entries: dict[int, list[AuditEntry]] = defaultdict(list)
    for entry in journal.entries():
        entries[entry.cell].append(entry.masked(mask))
    cells: list[Node] = []
    for record in journal.cells():
        own = entries[record.number]
        cells += _code_cell(record, shown(record), own, mask), _caption(record, own)
    metadata = {"kernelspec": KERNELSPEC, "language_info": {"name": "python"}}
    return {"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": cells}


def source_of(language: str, code: str) -> str:
    """Returns some code as a notebook's cell, whose kernel takes it for Python unless it is told."""
    return code if language == "python" else f"%%{language}\n{code}"


def tools_among(labels: Iterable[str]) -> str:
    """Lists the tools among the labels of a cell's audit entries, which also name installs and a person's actions."""
    return ", ".join(dict.fromkeys(_short(label) for label in labels if "." in label))


def may_repeat_calls() -> bool:
    """Tells whether the person has said beforehand that an exported notebook is to make its calls again."""
    return os.environ.get(REPEAT_VARIABLE) == "1"


def about_unrepeated(tools: str) -> str:
    return (
        f"When this cell was recorded, it called {tools}. It was not run again. To run it with real calls, delete any "
        f"%called line at its top, or set {REPEAT_VARIABLE}=1 for all cells."
    )


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def outputs(number: int, reply: CellReply) -> Iterator[Node]:
    """Yields a reply as nbformat outputs. Their text, joined, is the reply's."""
    lines, done = reply.text.split("\n"), 0
    is_placed = len(reply.image_lines) == len(reply.images) and not reply.is_cut
    places = reply.image_lines if is_placed else [len(lines)] * len(reply.images)
    parts = [(line, 0, _picture(image)) for line, image in zip(places, reply.images, strict=True)]
    for block in (each for each in reply.blocks if each.kind != "printed" or has_tokens(each.table)):
        own = lines[block.first_line : block.first_line + block.lines]
        parts.append((block.first_line, block.lines, _block(number, block, own, reply.error)))
    for first, count, output in sorted(parts, key=lambda part: part[:2]):
        if text := "\n".join(lines[done:first]) + "\n" * (done < first < len(lines)):
            yield _stream(text)
        done = max(done, first + count)
        yield output
    if rest := "\n".join(lines[done:]):
        yield _stream(rest)
    if reply.error and all(block.kind != "error" for block in reply.blocks):  # its traceback is in the cut text
        yield {"output_type": "error", "ename": reply.error, "evalue": "", "traceback": []}


def bundle(text: str, forms: dict[str, str]) -> Node:
    """Returns a display's data by MIME type. Invalid JSON, which could not be written out again, is left out."""
    data: Node = {"text/plain": text, **forms}
    if form := data.pop("application/json", None):
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            data["application/json"] = msgspec.json.decode(form)
    return data


def has_tokens(table: Table | None) -> bool:
    """Tells whether masking has changed a table, whose printed columns then no longer line up."""
    from kernel_gateway.privacy.tokens.table import TOKEN  # which a command that only lists sessions does not need

    return table is not None and any(TOKEN.search(cell) for row in (table.columns, *table.rows) for cell in row)


def table_forms(table: Table | None, show: Mask = str) -> dict[str, str]:
    """Returns a table as a display's HTML form. `show` gives the text of each cell."""
    if table is None:
        return {}

    def row(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(show(cell))}</{tag}>' for cell in cells)}</tr>" if cells else ""

    types = table.types if all(table.types) else []  # a pivot repeats its axis's name there, which would read as data
    head, body = row("th", table.columns) + row("td", types), "".join(row("td", cells) for cells in table.rows)
    rest = f"<pre>{html.escape(show(table.rest))}</pre>" if table.rest else ""
    return {"text/html": f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{rest}"}


def _stream(text: str) -> Node:
    return {"output_type": "stream", "name": "stdout", "text": text}


def _picture(image: Image) -> Node:
    data = {image.mime_type: base64.b64encode(image.data).decode()}
    return {"output_type": "display_data", "data": data, "metadata": {}}


def _block(number: int, block: Block, lines: list[str], error: str) -> Node:
    if block.kind == "error":
        return {"output_type": "error", "ename": error, "evalue": lines[-1].partition(": ")[2], "traceback": lines}
    data = bundle("\n".join(lines), block.forms or table_forms(block.table))
    if block.kind == "result":
        return {"output_type": "execute_result", "execution_count": number, "data": data, "metadata": {}}
    return {"output_type": "display_data", "data": data, "metadata": {}}


def _code_cell(record: CellRecord, shown: CellReply, entries: list[AuditEntry], mask: Mask) -> Node:
    from kernel_gateway.journal.sanitize import safe_output  # slow to import, and a gateway seldom needs it

    request, reply = record.request, record.reply
    own: Node = {
        "author": request.author,
        "language": request.language,
        "status": reply.status if reply else "unfinished",
        "seconds": record.seconds,
        "tool_calls": [describe(entry) for entry in entries],
    }
    if request.packages:
        own["packages"] = list(map(mask, request.packages))
    if request.context:
        text = json.dumps(request.context, ensure_ascii=False)
        own["context"] = mask(text if len(text) <= _MAX_CONTEXT_CHARS else json.dumps(dict.fromkeys(request.context)))
    execution = {"iopub.status.busy": timestamp(record.started)}
    if record.seconds is not None:
        execution["iopub.status.idle"] = timestamp(record.started + record.seconds)
    source = source_of(request.language, mask(request.code))
    if NOTEBOOK_MAGIC.search(source):
        source = f"{RECORDED} {record.number}\n{source}"
    elif tools := tools_among(entry.tool for entry in entries):
        source = f"%called {tools}  # asks before it runs again\n{source}"
    if entries:
        own["is_guarded"] = True  # so the metadata need not ask too
    return {
        "cell_type": "code",
        "id": f"cell-{record.number}",
        "execution_count": record.number,
        "metadata": {METADATA_KEY: own, "execution": execution},
        "source": source,
        "outputs": list(map(safe_output, outputs(record.number, shown))),
    }


def describe(entry: AuditEntry) -> Node:
    return {
        "time": timestamp(entry.started),
        "tool": entry.tool,
        "arguments": entry.arguments,
        "outcome": entry.outcome or "unfinished",
        "detail": entry.detail,
        "seconds": entry.seconds,
    }


def _caption(record: CellRecord, entries: list[AuditEntry]) -> Node:
    reply = record.reply
    took = f" in {duration(record.seconds)}" if record.seconds else ""
    who = "the agent" if record.request.author == "agent" else "a person"
    parts = [f"*Cell {record.number}, run by {who}: {reply.status if reply else 'unfinished'}{took}*"]
    lines = [call_line(entry) for entry in entries[:_MAX_CALLS_SHOWN]]
    if len(entries) > _MAX_CALLS_SHOWN:
        lines.append(f"... and {len(entries) - _MAX_CALLS_SHOWN} more, in the cell's metadata")
    lines += reply.remarks.splitlines() if reply and reply.remarks else []
    if reply and reply.is_cut:
        lines.append(f"This is the output as the model got it. After %attach, %output {record.number} shows it all.")
    if text := "\n".join(lines):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        parts.append(f"{fence}text\n{text}\n{fence}")
    return {"cell_type": "markdown", "id": f"about-{record.number}", "metadata": {}, "source": "\n\n".join(parts)}


def call_line(entry: AuditEntry) -> str:
    """Describes an audit entry on one line, with no character that a terminal would act on."""
    took = "" if entry.seconds is None else f", {duration(entry.seconds)}"
    detail = f": {_short(entry.detail)}" if entry.detail else ""
    return f"{_short(entry.tool)} {_short(entry.arguments)} -> {entry.outcome or 'unfinished'}{took}{detail}"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _short(text: str) -> str:
    shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text[:_MAX_SHOWN_CHARS])
    return shown + "..." * (len(text) > _MAX_SHOWN_CHARS)
