"""The gateway's own words about a cell."""

from kernel_gateway.hosts.seam import Died
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.wire.launch import Limit, Quota

UNCONFINED = "NO SANDBOX: this code runs with the user's own access to files, programs and the network."

_MAX_TOOLS_NAMED = 10
_LOST = "All variables are lost; workspace files and tokens are kept."
_ADVICE: dict[Limit, str] = {
    "memory_mb": "Work in smaller pieces, and delete what is no longer needed.",
    "processes": "Wait for processes and threads to end before starting more.",
    "disk_mb": "Writes fail while the workspace and temp folder are full. Delete files, then write in a later cell.",
}


def about_cell(cell: Cell, quota: Quota | None) -> list[str]:
    notices = []
    if cell.calls.counts:
        called = [name if count == 1 else f"{name} x{count}" for name, count in cell.calls.counts.items()]
        more = " and others" if len(called) > _MAX_TOOLS_NAMED else ""
        notices.append(f"Tools called: {', '.join(called[:_MAX_TOOLS_NAMED])}{more}.")
    notices += [*cell.calls.warnings.values(), *cell.gallery.notices()]
    if quota is not None:
        notices += [_limit(limit, quota) for limit in sorted(cell.limits_hit)]
    if cell.timed_out:
        kept = "" if isinstance(cell.outcome, Died) else " Variables are kept."
        notices.append(f"Timeout: the cell was interrupted after {cell.timeout:g} s.{kept} `timeout` allows longer.")
    if isinstance(cell.outcome, Died):
        notices.append(about_death(cell.outcome, quota, ""))
    return notices


def about_death(death: Died, quota: Quota | None, when: str) -> str:
    limit = f" {_limit(death.limit, quota)}" if death.limit and quota else ""
    return f"The kernel {death.cause}{when}.{limit} {_LOST}"


def _limit(limit: Limit, quota: Quota) -> str:
    noun = {"memory_mb": "memory", "processes": "process", "disk_mb": "disk"}[limit]
    return f"The {noun} limit was hit (limits.{limit} = {getattr(quota, limit)}). {_ADVICE[limit]}"
