"""A cell that a client has sent, until it has ended. It can outlast many requests."""

import secrets
from collections.abc import Callable
from typing import TypeVar

from mcp_types import Result

from kernel_gateway.journal.records import CellRequest
from kernel_gateway.server.open_question import OpenQuestion
from kernel_gateway.server.request_spans import request_span
from kernel_gateway.server.waiting_request import WaitingRequest
from kernel_gateway.sessions.session import Session
from kernel_gateway.tools.context import CellClient, Question

_Answer = TypeVar("_Answer", bound=Result)


class OpenCell(CellClient):
    """Submits a cell, and is that cell's way to whichever request is waiting for it."""

    def __init__(
        self,
        session: Session,
        cell: CellRequest,
        request: WaitingRequest,
        on_end: Callable[["OpenCell"], None],
        on_question: Callable[[], None],
    ) -> None:
        self.session = session
        self.questions: dict[str, OpenQuestion] = {}
        self.request: WaitingRequest | None = request
        self.was_left = False  # whether the session keeps its output, since no request may have been there to take it
        self._latest = request
        self._on_question = on_question
        self._on_end = on_end
        if parent := request_span.get():
            attributes = {"kernel_gateway.session": session.id, "kernel_gateway.language": cell.language}
            self.span = parent.child("cell", attributes)
        self.run = session.cells.submit(cell, self, on_end=self._end)

    def attach(self, request: WaitingRequest) -> None:
        """Gives it to a request, in place of any other that is waiting: that one's client has probably given up."""
        if self.request not in (None, request):
            self.request.wake()
        self.request = self._latest = request

    def detach(self, request: WaitingRequest) -> None:
        if self.request is request:
            self.request = None

    def outlast(self) -> None:
        """Has the session keep its output for later requests."""
        self.was_left = True
        self.session.cells.let_outlast(self.run)

    def _end(self) -> None:
        if self.span:
            reply = self.run.result and self.run.result.reply
            attributes = {
                "kernel_gateway.cell": self.run.number,
                "kernel_gateway.tool_calls": reply.tool_calls if reply else None,
            }
            self.span.end(reply.status if reply else "failed" if self.run.failure else "cancelled", attributes)
        self._on_end(self)

    # As the cell's client

    @property
    def wants_progress(self) -> bool:
        return self._latest.progress.is_wanted

    @property
    def address(self) -> str | None:
        return self._latest.address

    def report(self, text: str) -> None:
        if self.request is not None:
            self.request.progress.report(text, self.session.mask)

    def can_elicit(self, mode: str) -> bool:
        return self._latest.can_elicit(mode)

    async def ask(self, question: Question, answer: type[_Answer]) -> _Answer:
        self.questions[key := f"question_{secrets.token_hex(8)}"] = waiting = OpenQuestion(question)
        self._on_question()
        try:
            return await waiting.wait(answer)
        finally:
            del self.questions[key]

    async def complete_elicitation(self, elicitation_id: str) -> None:
        if not self._latest.is_modern:
            during = self.request.ctx.request_id if self.request else None
            await self._latest.ctx.session.send_elicit_complete(elicitation_id, during)
