"""kernel-gateway audit"""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from fnmatch import fnmatchcase
from heapq import nlargest

from kernel_gateway.cli.stored import find, open_store
from kernel_gateway.errors import JournalError
from kernel_gateway.journal.notebook import call_line, describe, timestamp
from kernel_gateway.journal.records import AuditEntry, Header
from kernel_gateway.journal.store import Store


async def main(options: Namespace) -> int:
    _, store = open_store(options)
    problems: list[str] = []
    found = (
        (header, entry)
        for header, entry in _entries(store, options.session, problems)
        if options.caller in (None, header.caller) and fnmatchcase(entry.tool, options.tool)
    )
    latest = nlargest(options.limit or sys.maxsize, found, key=lambda item: item[1].started)
    for header, entry in reversed(latest):
        if options.json:
            row = {"caller": header.caller, "session": header.handle, "cell": entry.cell, **describe(entry)}
            print(json.dumps(row))
        else:
            print(f"{timestamp(entry.started)} {header.caller} {header.handle} cell {entry.cell}: {call_line(entry)}")
    if not latest:
        print("No calls are on record.", file=sys.stderr)
    for problem in problems:
        print(f"kernel-gateway: {problem}", file=sys.stderr)
    return int(bool(problems))


def _entries(store: Store, handle: str | None, problems: list[str]) -> Iterator[tuple[Header, AuditEntry]]:
    if handle is None:
        summaries = list(store.summaries())
        problems += [summary.problem for summary in summaries if summary.problem]
        sessions = [(summary.folder, summary.header) for summary in summaries if summary.header]
    else:
        sessions = [find(store, handle)]
    for folder, header in sessions:
        try:
            with folder.read() as journal:
                yield from ((header, entry) for entry in journal.entries(after_cell=header.inherited))
        except JournalError as error:
            problems.append(str(error))
