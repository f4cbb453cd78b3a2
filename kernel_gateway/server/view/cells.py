"""What the view shows of a cell. All of it is masked, and looking takes nothing that the model has yet to get."""

from itertools import islice
from typing import Any, NamedTuple
from zlib import crc32

from msgspec import Struct

from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import VIEW_PREFIX, AuditEntry, Image, ShownFile, is_persons_action
from kernel_gateway.journal.timeline import Timeline
from kernel_gateway.server.view.parts import Part, parts_of
from kernel_gateway.sessions.output.stream import Redactor
from kernel_gateway.sessions.session import Session
from kernel_gateway.sessions.submitted_cell import SubmittedCell

MAX_CALLS = 200


class FoundCell(NamedTuple):
    """A cell of a session. It has a `run` until it ends, and may have no number until it begins."""

    session: Session
    number: int | None
    run: SubmittedCell | None


class ShownCell(Struct, frozen=True):
    """A cell as the view draws it.

    `status` is a reply's, or `queued` or `running`, or `unfinished` if another gateway has the cell or was killed.
    `tool_calls` counts all that `calls` would list, such as deliveries and refused calls.
    """

    status: str
    seconds: float | None = None
    parts: list[Part] = []
    images: tuple[Image, ...] = ()
    tool_calls: int = 0
    remarks: str = ""
    percent: float | None = None
    waits_for_person: bool = False
    files: tuple[ShownFile, ...] = ()

    @property
    def images_id(self) -> int:
        return crc32(b"".join(image.data for image in self.images))


async def shown(cell: FoundCell) -> ShownCell:
    session, number, run = cell
    if run is not None and run.number is None:
        return ShownCell("queued")
    assert number is not None
    listed = sum(count for tool, count in session.cells.entry_counts(number).items() if not is_persons_action(tool))
    if now := await session.cells.look_at(number):
        parts = list(parts_of(now.text))
        return ShownCell("running", now.seconds, parts, now.images, listed, "", now.percent, now.is_asking)
    record = session.cells.recorded(number)
    if run is not None and not run.has_ended and not (record and record.reply):  # it is just beginning or ending
        return ShownCell("running")
    if record is None:
        return ShownCell("cancelled", remarks="The cell did not run.")
    reply = record.shown
    status = "stopped" if reply.was_stopped else reply.status if record.reply else "unfinished"
    parts = list(parts_of(reply.text, reply.blocks))
    return ShownCell(status, record.seconds, parts, reply.images, listed, reply.remarks or "", files=reply.files)


async def calls(session: Session, cell: int) -> list[AuditEntry]:
    """Returns a cell's first entries in the audit log, without those of what a person did."""

    def read(journal: Journal, redactor: Redactor) -> list[AuditEntry]:
        rows = (timeline := Timeline(journal)).rows(0, timeline.total, cell)
        entries = islice((row.entry for row in rows if not is_persons_action(row.entry.tool)), MAX_CALLS)
        return [entry.masked(redactor.mask) for entry in entries]

    return await session.read_record(read)


async def audit(session: Session, tool: str, cell: int | None, details: dict[str, Any], outcome: str) -> None:
    """Puts a tool's call in the session's audit log, as `view:values` and the like. Raises GatewayError."""
    await session.cells.audit(cell, VIEW_PREFIX + tool.removeprefix("view_"), details, outcome)
