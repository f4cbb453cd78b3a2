"""Tool calls that wait for a person's approval.

Each is one `PendingApproval`. Operators see it at the control socket, and the agent's client is shown it too if it has
a `ClientPrompt`. The first answer holds.
"""

import json
import math
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import anyio

from kernel_gateway.errors import CallError
from kernel_gateway.journal.records import SessionHeader
from kernel_gateway.sessions.operators import Operators
from kernel_gateway.tools.context import CallToApprove

MAX_SHOWN_CHARS = 200_000

_UNWATCHED_SECONDS = 3  # for an operator who is just arriving
_NOT_PLAIN_ASCII = re.compile(r"[^\n -~]")
# Python counts these as printable, but they draw nothing.
_INVISIBLE = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


class PendingApproval:
    """One call that waits for an answer. `tool` and `arguments` are its own, as text that is safe to show."""

    def __init__(self, session: SessionHeader, cell: int, call: CallToApprove, seconds: float) -> None:
        self.id = secrets.token_hex(4)
        self.session = session
        self.cell = cell
        self.call = call
        self.tool = visible_json(call.tool)[1:-1]
        self.arguments = visible_json(call.arguments)
        self.asked = time.time()
        self.expires = self.asked + seconds
        self._answer: bool | CallError | None = None
        self._answered = anyio.Event()

    @property
    def is_answered(self) -> bool:
        return self._answer is not None

    def answer(self, answer: bool | CallError) -> bool:
        """Gives the decision, or the reason why there can be none. Returns False if another answer came first."""
        if self.is_answered:
            return False
        self._answer = answer
        self._answered.set()
        return True

    async def wait(self, seconds: float) -> None:
        """Waits for an answer, at most that long."""
        with anyio.move_on_after(seconds):
            await self._answered.wait()

    def decision(self) -> bool:
        """Returns whether it was approved, or raises the reason that it was given in place of an answer."""
        if isinstance(self._answer, CallError):
            raise self._answer
        return self._answer is True


class ClientPrompt(Protocol):
    """A way to put an approval to the person at the agent's client."""

    @property
    def has_own_deadline(self) -> bool:
        """Whether it cancels the cell itself when no answer comes in time."""

    async def show(self, approval: PendingApproval) -> None:
        """Shows the approval, and gives it the person's answer. It is cancelled once the approval has any answer."""


class Approvals:
    """The approvals that are pending in all of a gateway's sessions."""

    def __init__(self) -> None:
        self._pending: dict[str, PendingApproval] = {}

    def pending(self) -> list[PendingApproval]:
        return [approval for approval in self._pending.values() if not approval.is_answered]

    def decide(self, approval_id: str, is_approved: bool) -> bool:
        """Answers an approval by its id. Returns False if it is not waiting."""
        return approval_id in self._pending and self._pending[approval_id].answer(is_approved)

    @contextmanager
    def listing(self, approval: PendingApproval) -> Iterator[None]:
        """Lists an approval as pending for the block."""
        self._pending[approval.id] = approval
        try:
            yield
        finally:
            del self._pending[approval.id]


class CellApprover:
    """Gets the approvals of one cell. Each waits `seconds` at most."""

    def __init__(
        self,
        approvals: Approvals,
        operators: Operators,
        prompt: ClientPrompt | None,
        *,
        session: SessionHeader,
        cell: int,
        seconds: float,
    ) -> None:
        self._approvals = approvals
        self._operators = operators
        self._prompt = prompt
        self._session = session
        self._cell = cell
        self._seconds = seconds
        self._is_unattended = False  # or a cell that retries would hold its session for ever
        self._has_waited_for_anyone = False

    async def ask(self, call: CallToApprove) -> bool:
        """Returns a person's decision. Raises CallError if there is nobody to ask, or nobody answers in time."""
        approval, prompt = PendingApproval(self._session, self._cell, call, self._seconds), self._prompt
        deadline = math.inf if prompt and prompt.has_own_deadline else anyio.current_time() + self._seconds
        with self._approvals.listing(approval):
            if prompt is None:
                await self._require_operator(approval)
            if not (self._is_unattended or approval.is_answered):
                async with anyio.create_task_group() as tasks:
                    if prompt is not None:
                        tasks.start_soon(prompt.show, approval)
                    await approval.wait(deadline - anyio.current_time())
                    tasks.cancel_scope.cancel()
            self._is_unattended |= approval.answer(
                CallError(f"it needs approval, and nobody answered within {self._seconds:g} s (policy.ask_seconds).")
            )
        return approval.decision()

    async def _require_operator(self, approval: PendingApproval) -> None:
        """Refuses the call if no operator is watching. The cell's first call waits a moment for one."""
        endpoint = self._operators.endpoint
        if endpoint is not None and not endpoint.is_watched() and not self._has_waited_for_anyone:
            self._has_waited_for_anyone = True
            await approval.wait(min(_UNWATCHED_SECONDS, self._seconds))
        if endpoint is None or not endpoint.is_watched():
            reason = (
                "it needs a person's approval (policy.ask), and this client has no way to ask for it. It can be "
                "tried again once the user has `kernel-gateway approve` or `kernel-gateway lab` running."
            )
            approval.answer(CallError(reason))


def visible_json(data: object) -> str:
    """Returns the data as JSON, whole, with every character that cannot be seen written as an escape."""
    text = json.dumps(data, indent=2, ensure_ascii=False)
    if len(text) > MAX_SHOWN_CHARS:
        raise CallError(
            f"it needs approval, and its arguments are too long to show in full ({MAX_SHOWN_CHARS:,} characters at "
            "most). Send them in parts."
        )
    return _NOT_PLAIN_ASCII.sub(_visible, text)


def _visible(match: re.Match[str]) -> str:
    character = match[0]
    return character if character.isprintable() and not _INVISIBLE.match(character) else json.dumps(character)[1:-1]
