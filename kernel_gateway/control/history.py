"""A session's record, a window at a time. A gateway reads it for its own sessions, and a client for the rest."""

from functools import partial
from itertools import islice
from typing import Literal

from msgspec.structs import asdict, replace

from kernel_gateway.control.requests import MAX_WINDOW, ReadCalls
from kernel_gateway.control.views import Approved, CallView, CellView, DeliveryView, Window
from kernel_gateway.journal import files
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.notebook import Mask, Node, notebook, outputs
from kernel_gateway.journal.records import CellRecord, CellReply, is_persons_action
from kernel_gateway.journal.timeline import Row, Timeline

_MAX_DELIVERIES = 200


def cells(journal: Journal, mask: Mask, after: int | None, limit: int) -> Window[CellView]:
    total, _ = journal.latest()
    after, limit = _bounds(after, limit, total)
    return Window([_cell(journal, record, mask) for record in islice(journal.cells(after), limit)], total)


def calls(journal: Journal, mask: Mask, request: ReadCalls) -> Window[CallView]:
    timeline = Timeline(journal, joins_approvals=request.joins_approvals)
    rows = timeline.rows(*_bounds(request.after, request.limit, timeline.total))
    return Window([_call(row, mask) for row in rows], timeline.total)


def deliveries(journal: Journal, mask: Mask) -> Window[DeliveryView]:
    """Returns the latest deliveries. A link is left out, since whoever has it can fetch the file."""
    every = files.deliveries(journal)
    views = [
        DeliveryView(
            it.id, it.cell, mask(it.name), it.size, "" if it.expires else mask(it.location), files.is_in_place(it)
        )
        for it in every[-_MAX_DELIVERIES:]
    ]
    return Window(views, len(every))


def as_notebook(journal: Journal, mask: Mask) -> Node:
    return notebook(journal, mask, partial(_shown, journal, cut="as it was"))


def with_whole_output(journal: Journal, cell: CellView) -> CellView:
    """Returns a cell with all of its output that is kept."""
    record = next(journal.cells(cell.number - 1))
    if record.reply is None or not record.reply.is_cut:
        return cell
    return replace(cell, outputs=list(outputs(cell.number, _shown(journal, record, "whole"))))


def _shown(journal: Journal, record: CellRecord, cut: Literal["as it was", "for a person", "whole"]) -> CellReply:
    """Returns a cell's reply, with its pictures in their places. The cut as it was tells a model how to read on."""
    if not (reply := record.shown).is_cut:
        return reply
    from kernel_gateway.sessions.output.masked import MaskedText  # slow to import, and most cells are not cut

    if not isinstance(text := journal.output(record.number, MaskedText), MaskedText):
        return reply
    if cut == "for a person":
        parts = text.cut_parts(len(reply.text), None, how=f"; in its notebook, %output {record.number} shows them")
    else:
        parts = text.whole_parts() if cut == "whole" else text.parts_of(reply.text)
    lines = tuple(text.line_in(parts, line) for line in reply.image_lines)
    return replace(reply, text="".join(parts), image_lines=lines, is_cut=False)


def _bounds(after: int | None, limit: int, total: int) -> tuple[int, int]:
    limit = max(0, min(limit, MAX_WINDOW))
    return max(0, total - limit if after is None else min(after, total)), limit


def _call(row: Row, mask: Mask) -> CallView:
    return CallView(
        row.number,
        **asdict(row.entry.masked(mask)),
        approval=Approved(row.approval.seconds or 0, mask(row.approval.detail)) if row.approval else None,
        awaits_approval=row.entry.awaits_approval,
        is_by_person=is_persons_action(row.entry.tool),
    )


def _cell(journal: Journal, record: CellRecord, mask: Mask) -> CellView:
    request, reply = record.request, record.reply
    return CellView(
        number=record.number,
        author=request.author,
        language=request.language,
        status=reply.status if reply else "unfinished",
        started=record.started,
        seconds=record.seconds,
        source=mask(request.code),
        outputs=list(outputs(record.number, _shown(journal, record, "for a person"))),
        notices=reply.notices if reply else "",
        remarks=(reply and reply.remarks) or "",
        tool_calls=reply.tool_calls if reply else 0,
    )
