"""What sessions know of the people at the control socket, who can approve calls and borrow a session."""

import json
import re
import secrets
import time
from dataclasses import dataclass, field
from typing import Protocol

import anyio

from kernel_gateway.errors import CallError
from kernel_gateway.journal.records import SessionHeader
from kernel_gateway.tools.context import Ask, CallToApprove

MAX_SHOWN_CHARS = 200_000

_UNWATCHED_SECONDS = 3  # for an operator who is just arriving
_NOT_PLAIN_ASCII = re.compile(r"[^\n -~]")
# Python counts these as printable, but they draw nothing.
_INVISIBLE = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


class ControlEndpoint(Protocol):
    """The control socket, while it is open."""

    @property
    def home(self) -> object:
        """How to find this gateway, or start another like it."""

    def is_watched(self) -> bool: ...

    async def reclaim(self, handle: str) -> None:
        """Returns once any gateway that had the session only for operators has let it go."""


@dataclass
class PendingApproval:
    session: SessionHeader
    cell: int
    tool: str
    arguments: str
    seconds: float
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    asked: float = field(default_factory=time.time)
    is_approved: bool = False
    answered: anyio.Event = field(default_factory=anyio.Event)

    def answer(self, approved: bool) -> bool:
        """False if another answer came first."""
        if self.answered.is_set():
            return False
        self.is_approved = approved
        self.answered.set()
        return True


@dataclass
class Operators:
    endpoint: ControlEndpoint | None = None
    questions: dict[str, PendingApproval] = field(default_factory=dict)


class Approver:
    """For one cell. It asks the operators, and the client too if that can ask. The first answer holds."""

    def __init__(
        self, operators: Operators, session: SessionHeader, cell: int, seconds: float, client: Ask | None
    ) -> None:
        self._operators = operators
        self._session = session
        self._cell = cell
        self._seconds = seconds
        self._client = client
        self._is_unattended = False  # or a cell that retries would hold its session for ever
        self._has_waited_for_anyone = False

    async def ask(self, approval: CallToApprove) -> bool:
        tool = visible_json(approval.tool)[1:-1]
        question = PendingApproval(self._session, self._cell, tool, visible_json(approval.arguments), self._seconds)
        self._operators.questions[question.id] = question
        try:
            await (self._race(self._client, approval, question) if self._client else self._wait(question))
        finally:
            del self._operators.questions[question.id]
        return question.is_approved

    async def _race(self, client: Ask, approval: CallToApprove, question: PendingApproval) -> None:
        """The client's own wait is bounded."""
        failure = None

        async def ask_client() -> None:
            nonlocal failure
            try:
                question.answer(await client(approval))
            except CallError as error:
                if question.answer(False):
                    failure = error

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ask_client)
            await question.answered.wait()
            tasks.cancel_scope.cancel()
        if failure is not None:
            raise failure

    async def _wait(self, question: PendingApproval) -> None:
        endpoint, deadline = self._operators.endpoint, anyio.current_time() + self._seconds
        if endpoint is not None and not endpoint.is_watched() and not self._has_waited_for_anyone:
            self._has_waited_for_anyone = True
            with anyio.move_on_after(min(_UNWATCHED_SECONDS, self._seconds)):
                return await question.answered.wait()
        if endpoint is None or not endpoint.is_watched():
            raise CallError(
                "it needs a person's approval (policy.ask), and this client has no way to ask for it. It can be "
                "tried again once the user has `kernel-gateway approve` or `kernel-gateway lab` running."
            )
        if not self._is_unattended:
            with anyio.move_on_at(deadline):
                return await question.answered.wait()
        self._is_unattended = True
        raise unanswered(self._seconds)


def unanswered(seconds: float) -> CallError:
    return CallError(f"it needs approval, and nobody answered within {seconds:g} s (policy.ask_seconds).")


def visible_json(data: object) -> str:
    """Whole, with every character that cannot be seen written as an escape."""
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
