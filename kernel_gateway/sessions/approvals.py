"""Tool calls that wait for a person's approval.

Each is one `PendingApproval`. Operators see it at the control socket, and the agent's client is shown it too if it
can ask. The first answer holds.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from kernel_gateway.errors import CallError
from kernel_gateway.journal.records import SessionHeader
from kernel_gateway.sessions.approval_form import visible_json
from kernel_gateway.tools.audited_call import denied
from kernel_gateway.tools.context import CallToApprove, Decision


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
        self._answer: Decision | CallError | None = None
        self._answered = anyio.Event()

    @property
    def is_answered(self) -> bool:
        return self._answer is not None

    @property
    def is_approved(self) -> bool | None:
        """Whether a person has approved it, or None if nobody has decided."""
        return self._answer is not Decision.DECLINED if isinstance(self._answer, Decision) else None

    def answer(self, answer: Decision | CallError) -> bool:
        """Gives the decision, or the reason why there can be none. Returns False if another answer came first."""
        if self.is_answered:
            return False
        is_too_wide = answer is Decision.FOR_SESSION and not self.call.can_be_remembered
        self._answer = Decision.ONCE if is_too_wide else answer
        self._answered.set()
        return True

    async def wait(self, seconds: float) -> None:
        """Waits for an answer, at most that long."""
        with anyio.move_on_after(seconds):
            await self._answered.wait()

    def decision(self) -> Decision:
        """Returns the decision, or raises the reason that it was given in place of one."""
        if isinstance(self._answer, CallError):
            raise self._answer
        return self._answer or Decision.DECLINED


class Approvals:
    """The approvals that are pending in all of a gateway's sessions."""

    def __init__(self) -> None:
        self._pending: dict[str, PendingApproval] = {}

    def pending(self) -> list[PendingApproval]:
        return [approval for approval in self._pending.values() if not approval.is_answered]

    def decide(self, approval_id: str, decision: Decision) -> bool:
        """Answers an approval by its id. Returns False if it is not waiting."""
        return approval_id in self._pending and self._pending[approval_id].answer(decision)

    def approve_others_like(self, approval: PendingApproval) -> None:
        """Approves the calls of the same tool that are still waiting in the same session."""
        for other in self.pending():
            if (other.session.handle, other.call.tool) == (approval.session.handle, approval.call.tool):
                other.answer(Decision.FOR_SESSION)

    def refuse_denied(self) -> None:
        """Refuses the waiting calls that the policy has come to deny."""
        for approval in self.pending():
            if approval.call.is_denied is not None and approval.call.is_denied():
                approval.answer(denied())

    @contextmanager
    def listing(self, approval: PendingApproval) -> Iterator[None]:
        """Lists an approval as pending for the block."""
        self._pending[approval.id] = approval
        try:
            yield
        finally:
            del self._pending[approval.id]
