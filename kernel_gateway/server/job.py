"""A cell that outlives its requests. From 2026-07-28, a question ends a request, and the client repeats it."""

import itertools
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import anyio
from mcp_types import CallToolResult, ElicitRequest, TextContent

from kernel_gateway.server.approval import question
from kernel_gateway.sessions.session import Session
from kernel_gateway.tools.context import Ask, CallToApprove
from kernel_gateway.wire.cells import METADATA_KEY

Work = Callable[[Session, Ask | None], Awaitable[CallToolResult]]

_GATHER_SECONDS = 0.05  # clients allow few rounds, so calls made together are asked about together


@dataclass
class _Question:
    request: ElicitRequest
    is_shown: bool = False
    is_approved: bool = False
    answered: anyio.Event = field(default_factory=anyio.Event)


class Job:
    def __init__(self, session: Session, arguments: dict[str, Any] | None) -> None:
        self.session = session
        self.arguments = arguments
        self.scope = anyio.CancelScope()
        self.parking = anyio.CancelScope()
        self._keys = itertools.count(1)
        self._questions: dict[str, _Question] = {}
        self._changed = anyio.Event()
        self._result: CallToolResult | Exception | None = None
        self._is_parked = False
        self._notice = ""

    async def run(self, work: Work) -> None:
        with self.scope:
            try:
                self._result = await work(self.session, self._ask)
                if self._is_parked:
                    self._leave_word(self._result)
            except Exception as error:  # it belongs to a request, and must not end the server
                self._result = error
            self._changed.set()

    async def next_outcome(self) -> CallToolResult | dict[str, ElicitRequest]:
        self._is_parked = False
        if self.session.awake is not None:
            self.session.awake.notices.withdraw(self._notice)
        while self._result is None:
            self._changed = anyio.Event()
            with anyio.move_on_after(_GATHER_SECONDS if self._questions else math.inf) as quiet:
                await self._changed.wait()
            if quiet.cancelled_caught and self._questions:
                for waiting in self._questions.values():
                    waiting.is_shown = True
                self._is_parked = True
                return {key: waiting.request for key, waiting in self._questions.items()}
        if isinstance(self._result, Exception):
            raise self._result
        return self._result

    def answer(self, key: str, approved: bool) -> None:
        if (waiting := self._questions.get(key)) and waiting.is_shown:
            del self._questions[key]
            waiting.is_approved = approved
            waiting.answered.set()

    def _leave_word(self, result: CallToolResult) -> None:
        """The client may never come back for this reply, and a model that knew nothing of it might repeat its calls."""
        if (live := self.session.awake) is None:
            return
        meta = (result.meta or {}).get(METADATA_KEY, {})
        text, *notices = (block.text for block in result.content if isinstance(block, TextContent))
        if "cell" in meta:
            opening = f"Cell {meta['cell']} ended ({meta['status']}) while a question was open; read_output has it."
        else:  # the gateway's own error stands in for the reply
            opening = f"A cell ended while a question was open. {text}"
        self._notice = "\n".join([opening, *notices])
        live.notices.add(self._notice, meta.get("state", "kept"))

    async def _ask(self, approval: CallToApprove) -> bool:
        key = f"approval_{next(self._keys)}"
        waiting = self._questions[key] = _Question(ElicitRequest(params=question(approval)))
        self._changed.set()
        try:
            await waiting.answered.wait()
        finally:
            self._questions.pop(key, None)
        return waiting.is_approved
