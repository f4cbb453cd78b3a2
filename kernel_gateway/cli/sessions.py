"""`kernel-gateway sessions`: lists the sessions in the state folder, or erases some."""

import json
import sys
import time
from argparse import Namespace

from kernel_gateway.control.client import Control
from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.control.views import SessionView
from kernel_gateway.errors import SessionError
from kernel_gateway.journal.notebook import timestamp


async def main(options: Namespace) -> int:
    control = Control(GatewayOptions.of(options))
    if options.action == "rm":
        if not options.handles:
            raise SessionError("Name the sessions to erase: kernel-gateway sessions rm HANDLE")
        for handle in options.handles:
            await control.erase(handle)
            print(f"Erased {handle}.", file=sys.stderr)
        return 0
    await control.sweep()
    views = await control.sessions()
    if options.json:
        print(json.dumps([_describe(view) for view in views], indent=2))
    elif views:
        print(f"{'SESSION':34}  {'STATE':14}  {'CELLS':>5}  {'MEMORY':>8}  {'LAST USED':16}  CALLER")
        for view in views:
            state = f"live, {view.state}" if view.gateway else view.state
            memory = f"{view.memory / 2**20:.0f} MB" if view.memory else ""
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(view.last_used))
            print(f"{view.handle:34}  {state:14}  {view.cells:>5}  {memory:>8}  {used}  {view.caller or ''}")
    else:
        print(f"There are no sessions in {control.state_dir / 'sessions'}.", file=sys.stderr)
    return 0


def _describe(view: SessionView) -> dict[str, object]:
    return {
        "session": view.handle,
        "state": "live" if view.gateway else view.state,
        "activity": view.state if view.gateway else None,
        "cells": view.cells,
        "memory": view.memory,
        "caller": view.caller,
        "created": view.created and timestamp(view.created),
        "last_used": timestamp(view.last_used),
        "folder": view.folder,
        "problem": view.problem,
    }
