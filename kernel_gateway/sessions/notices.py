"""The gateway's own words about a cell."""

import errno
import re
from collections.abc import Collection, Iterator

from kernel_gateway.hosts.seam import Died, Raised
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.wire.launch import Limit, Quota

UNCONFINED = "NO SANDBOX: this code runs with the user's own access to files, programs and the network."

_MAX_TOOLS_NAMED = 10
_QUOTED = re.compile(r"'(\w+)'")
_AWAITING = re.compile(r"'await'|awaitable|be awaited|coroutine was expected|, in gather")
_LOST = "All variables are lost; workspace files and tokens are kept."
_ADVICE: dict[Limit, str] = {
    "memory_mb": "Work in smaller pieces, and delete what is no longer needed.",
    "processes": "Wait for processes and threads to end before starting more.",
    "disk_mb": "Writes fail while the workspace and temp folder are full. Delete files, then write in a later cell.",
}


def about_calls(cell: Cell) -> Iterator[str]:
    if called := [name if count == 1 else f"{name} x{count}" for name, count in cell.calls.counts.items()]:
        more = " and others" if len(called) > _MAX_TOOLS_NAMED else ""
        yield f"Tools called: {', '.join(called[:_MAX_TOOLS_NAMED])}{more}."


def about_cell(cell: Cell, quota: Quota | None, servers: Collection[str]) -> list[str]:
    notices = [*about_calls(cell), *cell.calls.warnings.values(), *cell.gallery.notices(), *_hints(cell, servers)]
    if quota is not None:
        notices += [_limit(limit, quota) for limit in sorted(cell.limits_hit.union(_limits_met(cell.error)))]
    if cell.timed_out:
        kept = "" if isinstance(cell.outcome, Died) else " Variables are kept."
        notices.append(f"Timeout: the cell was interrupted after {cell.timeout:g} s.{kept} `timeout` allows longer.")
    if isinstance(cell.outcome, Died):
        notices.append(about_death(cell.outcome, quota, ""))
    return notices


def about_death(death: Died, quota: Quota | None, when: str) -> str:
    limit = f" {_limit(death.limit, quota)}" if death.limit and quota else ""
    return f"The kernel {death.cause}{when}.{limit} {_LOST}"


def _hints(cell: Cell, servers: Collection[str]) -> Iterator[str]:
    match cell.error:
        case Raised("NameError" | "ModuleNotFoundError", value) if name := _QUOTED.search(value):
            if name[1] in servers:
                yield f"Hint: that server is tools.{name[1]}."
            elif name[1] == "tools":
                yield "Hint: `tools` is preloaded; there is nothing to import."
        case Raised("TypeError", value, traceback) if cell.calls.counts and _AWAITING.search(value + traceback[-500:]):
            yield "Hint: a plain tool call is made at once and returns data. For a coroutine, use TOOL.aio(...)."


def _limits_met(error: Raised | None) -> Iterator[Limit]:
    """Linux enforces these itself, so no warden reports them."""
    if error is not None and error.name == "MemoryError":
        yield "memory_mb"
    if error is not None and error.value.startswith(f"[Errno {errno.EFBIG}]"):
        yield "disk_mb"


def _limit(limit: Limit, quota: Quota) -> str:
    noun = {"memory_mb": "memory", "processes": "process", "disk_mb": "disk"}[limit]
    return f"The {noun} limit was hit (limits.{limit} = {getattr(quota, limit)}). {_ADVICE[limit]}"
