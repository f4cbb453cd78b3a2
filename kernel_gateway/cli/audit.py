"""`kernel-gateway audit`: prints the calls, refusals and approvals on record, oldest first."""

import json
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from fnmatch import fnmatchcase
from heapq import nlargest

from kernel_gateway.cli.stored import open_store
from kernel_gateway.config.pii import Pii
from kernel_gateway.errors import JournalError
from kernel_gateway.journal.notebook import call_line, describe, timestamp
from kernel_gateway.journal.records import AuditEntry, SessionHeader
from kernel_gateway.journal.store import SessionStore
from kernel_gateway.journal.stored_vault import own_mask


async def main(options: Namespace) -> int:
    settings, store = open_store(options)
    problems: list[str] = []
    found = _entries(store, settings.pii, options, problems)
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


def _entries(
    store: SessionStore, pii: Pii, options: Namespace, problems: list[str]
) -> Iterator[tuple[SessionHeader, AuditEntry]]:
    if options.session is None:
        summaries = list(store.summaries())
        problems += [summary.problem for summary in summaries if summary.problem]
        sessions = [(summary.folder, summary.header) for summary in summaries if summary.header]
    else:
        sessions = [store.look_up(options.session)]
    for folder, header in sessions:
        if options.caller not in (None, header.caller):
            continue
        try:
            with folder.read() as journal:
                entries = (each for each in journal.entries(header.inherited) if fnmatchcase(each.tool, options.tool))
                if last := deque(entries, options.limit or None):
                    mask = own_mask(journal, pii)
                    yield from ((header, entry.masked(mask)) for entry in last)
        except JournalError as error:
            problems.append(str(error))
