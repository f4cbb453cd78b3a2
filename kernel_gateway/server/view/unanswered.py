"""Pairs views with cells that have no reply yet. Until there is one, a view knows only its call's arguments."""

from typing import NamedTuple

import anyio

from kernel_gateway.server.open_cell import OpenCell

_WAITING_SECONDS = 6  # a view that has no cell asks more often than this
_MAX_WAITING = 1000


class Sent(NamedTuple):
    """The arguments that sent a cell."""

    code: str
    session: str | None
    connection: str | None


class UnansweredCells:
    """One caller's cells that have neither a reply nor an end. Each is given to one view at most."""

    def __init__(self) -> None:
        self._cells: dict[OpenCell, tuple[Sent, str | None]] = {}  # each with the view that has it
        self._waiting: dict[str, tuple[int, float]] = {}  # views, with the hash of what they want and when they asked

    def add(self, cell: OpenCell, sent: Sent) -> None:
        self._cells = {each: about for each, about in self._cells.items() if not each.run.has_ended}
        self._cells[cell] = sent, None

    def discard(self, cell: OpenCell) -> None:
        self._cells.pop(cell, None)

    def find(self, view: str, sent: Sent) -> OpenCell | None:
        """Returns a view's cell. It gets one only if no other cell or view could be meant: Stop must not guess."""
        views = {cell: its for cell, (each, its) in self._cells.items() if each == sent and not cell.run.has_ended}
        if own := next((cell for cell, its in views.items() if its == view), None):
            return own
        now, wanted = anyio.current_time(), hash(sent)
        others = list(self._waiting.items())[-_MAX_WAITING:]
        self._waiting = {each: asked for each, asked in others if each != view and now - asked[1] < _WAITING_SECONDS}
        match [cell for cell, its in views.items() if its is None]:
            case [cell] if all(each != wanted for each, _ in self._waiting.values()):
                self._cells[cell] = sent, view
                return cell
        self._waiting[view] = wanted, now
        return None
