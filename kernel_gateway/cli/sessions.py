"""kernel-gateway sessions"""

import json
import sys
import time
from argparse import Namespace

from kernel_gateway.cli.stored import open_store
from kernel_gateway.errors import SessionError
from kernel_gateway.journal.notebook import timestamp
from kernel_gateway.journal.store import Store, Summary


async def main(options: Namespace) -> int:
    _, store = open_store(options)
    if options.action == "rm":
        if not options.handles:
            raise SessionError("Name the sessions to erase: kernel-gateway sessions rm HANDLE")
        for handle in options.handles:
            _remove(store, handle)
        return 0
    summaries = sorted(store.summaries(), key=lambda summary: -summary.last_used)
    if options.json:
        print(json.dumps([_describe(summary) for summary in summaries], indent=2))
    elif summaries:
        print(f"{'SESSION':34}  {'STATE':10}  {'CELLS':>5}  {'LAST USED':16}  CALLER")
        for summary in summaries:
            row = _describe(summary)
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(summary.last_used))
            print(f"{row['session']:34}  {row['state']:10}  {row['cells']:>5}  {used}  {row['caller'] or ''}")
    else:
        print(f"There are no sessions in {store.root}.", file=sys.stderr)
    return 0


def _describe(summary: Summary) -> dict[str, object]:
    """A damaged session goes by its folder's name, since its handle cannot be read."""
    header = summary.header
    return {
        "session": header.handle if header else summary.folder.path.name,
        "state": summary.state(),
        "cells": summary.cells,
        "caller": header and header.caller,
        "created": header and timestamp(header.created),
        "last_used": timestamp(summary.last_used),
        "folder": str(summary.folder.path),
        "problem": summary.problem,
    }


def _remove(store: Store, name: str) -> None:
    folder = store.folder_named(name) or store.folder(name)
    if not folder.path.exists():
        raise SessionError(f"There is no session {name} in {store.root}.")
    if not folder.take():
        raise SessionError(f"Session {name} is open in a running gateway. Close it there, or stop that gateway.")
    folder.erase()
    if folder.path.exists():
        raise SessionError(f"Some files in {folder.path} could not be erased.")
    print(f"Erased {name}.", file=sys.stderr)
