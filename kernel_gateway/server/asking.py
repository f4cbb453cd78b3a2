"""Asking the person at the client while a cell waits, in both protocol eras."""

import itertools
import math
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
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
    ElicitRequest,
    FormElicitationCapability,
    InputRequiredResult,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from kernel_gateway.config.policy import Policy
from kernel_gateway.errors import CallError, SessionError
from kernel_gateway.server.approval import is_approved, question
from kernel_gateway.tools.origin import Approval, Ask

Work = Callable[[Ask | None], Awaitable[CallToolResult]]

_FORMS = ClientCapabilities(elicitation=ElicitationCapability(form=FormElicitationCapability()))
_GATHER_SECONDS = 0.05  # clients allow few rounds, so calls made together are asked about together


class Asker:
    def __init__(self, policy: Policy, tasks: TaskGroup) -> None:
        self._policy = policy
        self._tasks = tasks
        self._parked: dict[str, _Job] = {}

    async def run(
        self, ctx: ServerRequestContext[Any], params: CallToolRequestParams, work: Work
    ) -> CallToolResult | InputRequiredResult:
        """Does the work, unless this request is the repeat of one whose work has begun."""
        if params.request_state is not None or params.input_responses:
            job = self._rejoin(params)
        elif not self._policy.ask or not ctx.session.check_client_capability(_FORMS):
            return await work(None)
        elif ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            return await work(_Elicitor(ctx, self._policy.ask_seconds).ask)
        else:
            job = _Job(params.arguments)
            self._tasks.start_soon(job.run, work)
        try:
            outcome = await job.next_outcome()
        except BaseException:
            job.scope.cancel()
            raise
        if isinstance(outcome, CallToolResult):
            return outcome
        state = secrets.token_urlsafe(32)
        self._parked[state] = job
        job.parking = anyio.CancelScope()
        self._tasks.start_soon(self._expire, state, job.parking)
        return InputRequiredResult(input_requests=dict(outcome), request_state=state)

    def _rejoin(self, params: CallToolRequestParams) -> "_Job":
        job = self._parked.get(params.request_state or "")
        if job is None or job.arguments != params.arguments:
            raise SessionError(
                "No cell is waiting for this answer: it was answered already, or stopped after "
                f"{self._policy.ask_seconds:g} s without one (policy.ask_seconds). Nothing was run now. "
                "read_output has what the cell printed."
            )
        del self._parked[params.request_state or ""]
        job.parking.cancel()
        for key, answer in (params.input_responses or {}).items():
            job.answer(key, is_approved(answer))
        return job

    async def _expire(self, state: str, parking: anyio.CancelScope) -> None:
        with parking:
            await anyio.sleep(self._policy.ask_seconds)
            if job := self._parked.pop(state, None):
                job.scope.cancel()


class _Elicitor:
    """Up to 2025-11-25, the server sends a request of its own while the client's stays open."""

    def __init__(self, ctx: ServerRequestContext[Any], seconds: float) -> None:
        self._ctx = ctx
        self._seconds = seconds
        self._is_unattended = False  # or a cell that retries would hold its session for ever

    async def ask(self, approval: Approval) -> bool:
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
        raise CallError(f"it needs approval, and nobody answered within {self._seconds:g} s (policy.ask_seconds).")


@dataclass
class _Question:
    request: ElicitRequest
    is_shown: bool = False
    is_approved: bool = False
    answered: anyio.Event = field(default_factory=anyio.Event)


class _Job:
    """From 2026-07-28, a question ends the request and the client repeats it, so the cell outlives its requests."""

    def __init__(self, arguments: dict[str, Any] | None) -> None:
        self.arguments = arguments
        self.scope = anyio.CancelScope()
        self.parking = anyio.CancelScope()
        self._keys = itertools.count(1)
        self._questions: dict[str, _Question] = {}
        self._changed = anyio.Event()
        self._result: CallToolResult | Exception | None = None

    async def run(self, work: Work) -> None:
        with self.scope:
            try:
                self._result = await work(self._ask)
            except Exception as error:  # it belongs to a request, and must not end the server
                self._result = error
            self._changed.set()

    async def next_outcome(self) -> CallToolResult | dict[str, ElicitRequest]:
        while self._result is None:
            self._changed = anyio.Event()
            with anyio.move_on_after(_GATHER_SECONDS if self._questions else math.inf) as quiet:
                await self._changed.wait()
            if quiet.cancelled_caught and self._questions:
                for waiting in self._questions.values():
                    waiting.is_shown = True
                return {key: waiting.request for key, waiting in self._questions.items()}
        if isinstance(self._result, Exception):
            raise self._result
        return self._result

    def answer(self, key: str, approved: bool) -> None:
        if (waiting := self._questions.get(key)) and waiting.is_shown:
            del self._questions[key]
            waiting.is_approved = approved
            waiting.answered.set()

    async def _ask(self, approval: Approval) -> bool:
        key = f"approval_{next(self._keys)}"
        waiting = self._questions[key] = _Question(ElicitRequest(params=question(approval)))
        self._changed.set()
        try:
            await waiting.answered.wait()
        finally:
            self._questions.pop(key, None)
        return waiting.is_approved
