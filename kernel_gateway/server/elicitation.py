"""Asks the person at the client to approve a call while its cell waits, in both protocol eras."""

import secrets
from collections.abc import Callable
from typing import Any

import anyio
from anyio.abc import TaskGroup
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types import (
    CallToolRequestParams,
    ClientCapabilities,
    ElicitationCapability,
    FormElicitationCapability,
    InputRequiredResult,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from kernel_gateway.config.policy import Policy
from kernel_gateway.errors import CallError, SessionError
from kernel_gateway.server.approval_form import is_approved, question
from kernel_gateway.server.parked_cell import CellOutcome, ParkedCell, RunCell
from kernel_gateway.sessions.approvals import PendingApproval
from kernel_gateway.sessions.session import Session

_FORMS = ClientCapabilities(elicitation=ElicitationCapability(form=FormElicitationCapability()))
_OVERTAKEN_SECONDS = 30


class Elicitation:
    """Runs one client's cells with whichever kind of `ClientPrompt` that client supports."""

    def __init__(self, policy: Policy, tasks: TaskGroup) -> None:
        self._policy = policy
        self._tasks = tasks
        self._parked: dict[str, tuple[ParkedCell, anyio.CancelScope]] = {}  # each with the scope of its expiry

    async def run(
        self, ctx: ServerRequestContext[Any], params: CallToolRequestParams, find: Callable[[], Session], run: RunCell
    ) -> CellOutcome | InputRequiredResult:
        """Runs the cell in the session that `find` gives, unless this request repeats one whose cell has begun."""
        if params.request_state is not None or params.input_responses:
            return await self._follow(self._rejoin(params))
        session = find()
        if not self._policy.ask or not ctx.session.check_client_capability(_FORMS):
            return await run(session, None)
        if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            return await run(session, _OpenRequestPrompt(ctx))
        for other, expiry in self._parked.values():
            if other.handle == session.handle:  # a client that gives up on a question just carries on
                expiry.deadline = min(expiry.deadline, anyio.current_time() + _OVERTAKEN_SECONDS)
        cell = ParkedCell(session, params.arguments)
        self._tasks.start_soon(cell.run, run)
        return await self._follow(cell)

    async def _follow(self, cell: ParkedCell) -> CellOutcome | InputRequiredResult:
        """Waits for the cell's outcome, or parks it when it has questions."""
        try:
            outcome = await cell.next_outcome()
        except BaseException:
            cell.cancel()
            raise
        if not isinstance(outcome, dict):
            return outcome
        state = secrets.token_urlsafe(32)
        expiry = anyio.CancelScope(deadline=anyio.current_time() + self._policy.ask_seconds)
        self._parked[state] = cell, expiry
        self._tasks.start_soon(self._expire, state, expiry)
        return InputRequiredResult(input_requests=dict(outcome), request_state=state)

    def _rejoin(self, params: CallToolRequestParams) -> ParkedCell:
        """Gives a parked cell the answers that its repeated request has."""
        state = params.request_state or ""
        if state not in self._parked or self._parked[state][0].arguments != params.arguments:
            raise SessionError(
                "No cell is waiting for this answer: it had one already, or was stopped because none came in time "
                "(policy.ask_seconds). Nothing was run now. read_output has what the cell printed."
            )
        cell, expiry = self._parked.pop(state)
        expiry.cancel()
        for key, answer in (params.input_responses or {}).items():
            cell.answer(key, is_approved(answer))
        return cell

    async def _expire(self, state: str, expiry: anyio.CancelScope) -> None:
        with expiry:
            await anyio.sleep_forever()
        if state in self._parked:
            self._parked.pop(state)[0].cancel()


class _OpenRequestPrompt:
    """The `ClientPrompt` up to 2025-11-25: the server sends a request of its own, while the client's stays open."""

    has_own_deadline = False

    def __init__(self, ctx: ServerRequestContext[Any]) -> None:
        self._ctx = ctx

    async def show(self, approval: PendingApproval) -> None:
        try:
            form = question(approval.call)
            answer = await self._ctx.session.elicit_form(form.message, form.requested_schema, self._ctx.request_id)
            approval.answer(is_approved(answer))
        except (MCPError, ValidationError):
            approval.answer(CallError("it needs a person's approval, and the client failed to ask for it."))
        except CallError as error:
            approval.answer(error)
