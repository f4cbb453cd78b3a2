"""A cell that outlives its requests. From 2026-07-28, a question ends a request, and the client repeats it."""

import itertools
import math
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import anyio
from mcp_types import ElicitRequest

from kernel_gateway.errors import CallError, GatewayError
from kernel_gateway.server.approval_form import question
from kernel_gateway.sessions.approvals import ClientPrompt, PendingApproval
from kernel_gateway.sessions.notices.notice import Notice
from kernel_gateway.sessions.session import Session
from kernel_gateway.sessions.submitted_cell import CellResult

_GATHER_SECONDS = 0.05  # clients allow few rounds, so calls made together are asked about together


class CellFailure(NamedTuple):
    """The gateway's own error, which stands in for a cell's reply, and the handle of the cell's session."""

    error: GatewayError
    session: str


CellOutcome = CellResult | CellFailure
RunCell = Callable[[Session, ClientPrompt | None], Awaitable[CellOutcome]]


class ParkedCell:
    """The `ClientPrompt` that hands its questions to the client's request, and waits for the next one."""

    has_own_deadline = True

    def __init__(self, session: Session, arguments: dict[str, Any] | None) -> None:
        self.handle = session.handle
        self.arguments = arguments
        self._session = session
        self._scope = anyio.CancelScope()
        self._keys = itertools.count(1)
        self._questions: dict[str, tuple[PendingApproval, ElicitRequest]] = {}
        self._shown: set[str] = set()
        self._changed = anyio.Event()
        self._outcome: CellOutcome | Exception | None = None
        self._is_parked = False
        self._notice: Notice | None = None

    async def run(self, run: RunCell) -> None:
        with self._scope:
            try:
                self._outcome = await run(self._session, self)
                if self._is_parked:
                    self._keep_for_next_reply(self._outcome)
            except Exception as error:  # it belongs to a request, and must not end the server
                self._outcome = error
            self._changed.set()

    def cancel(self) -> None:
        self._scope.cancel()

    async def next_outcome(self) -> CellOutcome | dict[str, ElicitRequest]:
        """Waits for the cell to end, or for questions, which it returns by their keys."""
        self._is_parked = False
        if self._notice is not None:
            self._session.withdraw(self._notice)
        while self._outcome is None:
            self._changed = anyio.Event()
            with anyio.move_on_after(_GATHER_SECONDS if self._questions else math.inf) as quiet:
                await self._changed.wait()
            if quiet.cancelled_caught and self._questions:
                self._shown, self._is_parked = set(self._questions), True
                return {key: request for key, (_, request) in self._questions.items()}
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def answer(self, key: str, is_approved: bool) -> None:
        """Answers a question, if the client has been shown it."""
        if key in self._shown and key in self._questions:
            self._questions.pop(key)[0].answer(is_approved)

    async def show(self, approval: PendingApproval) -> None:
        key = f"approval_{next(self._keys)}"
        try:
            self._questions[key] = approval, ElicitRequest(params=question(approval.call))
            self._changed.set()
            await anyio.sleep_forever()
        except CallError as error:
            approval.answer(error)
        finally:
            self._questions.pop(key, None)

    def _keep_for_next_reply(self, outcome: CellOutcome) -> None:
        """Leaves a notice of the outcome. The client may never come back for it, and a model might repeat its calls."""
        if isinstance(outcome, CellResult):
            ended = f"Cell {outcome.cell} ended ({outcome.reply.status}) while a question was open; read_output has it."
            self._notice = self._session.keep_undelivered(outcome, ended)
        else:
            self._notice = Notice(f"A cell ended while a question was open. {outcome.error}")
            self._session.notify(self._notice)
