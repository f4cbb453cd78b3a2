"""Asking the person at the client while a cell waits, in both protocol eras."""

import secrets
from collections.abc import Callable
from typing import Any

import anyio
from anyio.abc import TaskGroup
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types import (
    CallToolRequestParams,
    CallToolResult,
    ClientCapabilities,
    ElicitationCapability,
    FormElicitationCapability,
    InputRequiredResult,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from kernel_gateway.config.policy import Policy
from kernel_gateway.errors import CallError, SessionError
from kernel_gateway.server.approval import is_approved, question
from kernel_gateway.server.job import Job, Work
from kernel_gateway.sessions.operators import unanswered
from kernel_gateway.sessions.session import Session
from kernel_gateway.tools.context import CallToApprove

_FORMS = ClientCapabilities(elicitation=ElicitationCapability(form=FormElicitationCapability()))
_OVERTAKEN_SECONDS = 30


class Asker:
    def __init__(self, policy: Policy, tasks: TaskGroup) -> None:
        self._policy = policy
        self._tasks = tasks
        self._parked: dict[str, Job] = {}

    async def run(
        self, ctx: ServerRequestContext[Any], params: CallToolRequestParams, find: Callable[[], Session], work: Work
    ) -> CallToolResult | InputRequiredResult:
        """Does the work, unless this request is the repeat of one whose work has begun."""
        if params.request_state is not None or params.input_responses:
            return await self._follow(self._rejoin(params))
        session = find()
        if not self._policy.ask or not ctx.session.check_client_capability(_FORMS):
            return await work(session, None)
        if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            return await work(session, _Elicitor(ctx, self._policy.ask_seconds).ask)
        for parked in self._parked.values():
            if parked.session.handle == session.handle:  # a client that gives up on a question just carries on
                parked.parking.deadline = min(parked.parking.deadline, anyio.current_time() + _OVERTAKEN_SECONDS)
        job = Job(session, params.arguments)
        self._tasks.start_soon(job.run, work)
        return await self._follow(job)

    async def _follow(self, job: Job) -> CallToolResult | InputRequiredResult:
        try:
            outcome = await job.next_outcome()
        except BaseException:
            job.scope.cancel()
            raise
        if isinstance(outcome, CallToolResult):
            return outcome
        state = secrets.token_urlsafe(32)
        self._parked[state] = job
        job.parking = anyio.CancelScope(deadline=anyio.current_time() + self._policy.ask_seconds)
        self._tasks.start_soon(self._expire, state, job.parking)
        return InputRequiredResult(input_requests=dict(outcome), request_state=state)

    def _rejoin(self, params: CallToolRequestParams) -> Job:
        job = self._parked.get(params.request_state or "")
        if job is None or job.arguments != params.arguments:
            raise SessionError(
                "No cell is waiting for this answer: it had one already, or was stopped because none came in time "
                "(policy.ask_seconds). Nothing was run now. read_output has what the cell printed."
            )
        del self._parked[params.request_state or ""]
        job.parking.cancel()
        for key, answer in (params.input_responses or {}).items():
            job.answer(key, is_approved(answer))
        return job

    async def _expire(self, state: str, parking: anyio.CancelScope) -> None:
        with parking:
            await anyio.sleep_forever()
        if job := self._parked.pop(state, None):
            job.scope.cancel()


class _Elicitor:
    """Up to 2025-11-25, the server sends a request of its own while the client's stays open."""

    def __init__(self, ctx: ServerRequestContext[Any], seconds: float) -> None:
        self._ctx = ctx
        self._seconds = seconds
        self._is_unattended = False  # or a cell that retries would hold its session for ever

    async def ask(self, approval: CallToApprove) -> bool:
        form = question(approval)
        if not self._is_unattended:
            with anyio.move_on_after(self._seconds):
                try:
                    session = self._ctx.session
                    return is_approved(
                        await session.elicit_form(form.message, form.requested_schema, self._ctx.request_id)
                    )
                except (MCPError, ValidationError):
                    raise CallError("it needs a person's approval, and the client failed to ask for it.") from None
        self._is_unattended = True
        raise unanswered(self._seconds)
