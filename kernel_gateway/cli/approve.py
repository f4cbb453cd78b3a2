"""`kernel-gateway approve`: lists, approves or denies the tool calls that wait for a person."""

import sys
import textwrap
import time
from argparse import Namespace

import anyio
import msgspec

from kernel_gateway.control.client import Control
from kernel_gateway.control.connection import ControlError
from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.control.views import ApprovalView, typed_answer
from kernel_gateway.system.terminal import TypedLine

_POLL_SECONDS, _KEY_SECONDS = 0.25, 0.02


async def main(options: Namespace) -> int:
    if options.deny and not options.ids:
        raise ControlError("Name the calls to refuse: kernel-gateway approve --deny ID")
    if options.remember and (options.deny or not options.ids):
        raise ControlError("--remember goes with the calls to approve: kernel-gateway approve --remember ID")
    async with Control(GatewayOptions.of(options)) as control:
        if options.ids:
            for approval_id in options.ids:
                await control.decide(approval_id, approve=not options.deny, remember=options.remember)
                print(f"{'Denied' if options.deny else 'Approved'} {approval_id}.", file=sys.stderr)
        elif options.json:
            print(msgspec.json.format(msgspec.json.encode(await control.approvals())).decode())
        elif options.list or not sys.stdin.isatty():
            waiting, silent = await control.approvals_and_silence()
            for approval in waiting:
                print(_describe(approval))
            advice = "Answer with: kernel-gateway approve [--deny | --remember] ID"
            for gateway in silent:
                print(
                    f"A gateway (process {gateway.pid}) does not answer, so its calls are not listed.", file=sys.stderr
                )
            if waiting or not silent:
                print(advice if waiting else "No call is waiting for approval.", file=sys.stderr)
        else:
            await _attend(control)
    return 0


async def _attend(control: Control) -> None:
    print("Waiting for calls that need approval. Ctrl-C ends.", file=sys.stderr)
    while True:
        if not (waiting := await control.approvals()):
            await anyio.sleep(_POLL_SECONDS)
            continue
        if (line := await _ask(control, waiting[0])) == "":
            return
        if line is None:
            print("\nIt was answered elsewhere, or is no longer waiting.")
            continue
        try:
            await control.decide(waiting[0].id, **(answer := typed_answer(line)))
            print("Approved." if answer["approve"] else "Denied.")
        except ControlError as error:
            print(error)


async def _ask(control: Control, approval: ApprovalView) -> str | None:
    """Asks about a call on the terminal, and returns the line typed, or None if the call stops waiting first."""
    typed = TypedLine()  # what was typed before this call was shown is no answer to it
    print(f"\n{_describe(approval)}\n{approval.question}", end="", flush=True)
    while approval in await control.approvals():
        with anyio.move_on_after(_POLL_SECONDS):
            while (line := typed.take()) is None:
                await anyio.sleep(_KEY_SECONDS)
            return line
    return None


def _describe(approval: ApprovalView) -> str:
    left = max(0, round(approval.expires - time.time()))
    origin = f"cell {approval.cell} of {approval.session}, caller {approval.caller!r}"
    return f"{approval.id}  {approval.tool}  ({origin}; {left} s left)\n{textwrap.indent(approval.arguments, '    ')}"
