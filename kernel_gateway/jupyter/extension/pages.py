"""A session's cells and calls, as the pages that the panel shows."""

from functools import partial
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from kernel_gateway.control.client import Control
from kernel_gateway.control.requests import MAX_WINDOW
from kernel_gateway.control.views import CallView, CellView
from kernel_gateway.journal.sanitize import safe_output
from kernel_gateway.jupyter.extension.handler import Query

T = TypeVar("T")

_MAX_CALLS_SEARCHED = 100_000
_NOT_FAILED = (None, "ok", "approved", "installed", "connected", "copied", "linked", "shown", "stopped")


class PanelPage(Struct, Generic[T], frozen=True):
    """A page of items: of `total`, those that follow the first `after`."""

    items: list[T]
    after: int
    total: int


async def cells(control: Control, query: Query, handle: str) -> PanelPage[CellView]:
    """Returns a page of a session's cells. Those up to `known` are left out, since the panel has them."""
    asked = max(query.after or 0, query.known) if query.known else query.after
    wanted = query.limit if query.after is None else query.after + query.limit - (asked or 0)
    window = await control.cells(handle, asked, wanted)
    after = _start(query, window.total)
    if asked is not None and asked < after:  # more than a page has come since it last asked
        window = await control.cells(handle, after, query.limit)
    shown = [cell for cell in window.items if cell.number <= after + query.limit]
    return PanelPage(
        [replace(cell, outputs=list(map(safe_output, cell.outputs))) for cell in shown], after, window.total
    )


async def calls(control: Control, query: Query, handle: str) -> PanelPage[CallView]:
    read = partial(control.calls, handle, joins_approvals=True)
    if not query.query and not query.failed:
        window = await read(query.after, query.limit)
        return PanelPage(window.items, _start(query, window.total), window.total)
    total, words = (await read(limit=0)).total, query.query.lower().split()
    found: list[CallView] = []
    for start in range(max(0, total - _MAX_CALLS_SEARCHED), total, MAX_WINDOW):
        for call in (await read(start, MAX_WINDOW)).items:
            text = f"{call.tool} {call.arguments} {call.outcome or ''} {call.detail}".lower()
            text += " approved" * bool(call.approval)
            if not (query.failed and call.outcome in _NOT_FAILED) and all(word in text for word in words):
                found.append(call)
    after = _start(query, len(found))
    return PanelPage(found[after : after + query.limit], after, len(found))


def _start(query: Query, total: int) -> int:
    return max(0, total - query.limit) if query.after is None else min(query.after, total)
