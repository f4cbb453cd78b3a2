"""Puts a running cell's questions to the person, one at a time: its approvals, and its calls of `input`."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio

from kernel_gateway.control.client import Control
from kernel_gateway.control.connection import ControlConnection, ControlError
from kernel_gateway.control.requests import Typed
from kernel_gateway.control.views import Asked, Prompted, Withdrawn, typed_answer
from kernel_gateway.jupyter.attach.frontend import Frontend

_WHERE_REAL = "The panel and `kernel-gateway approve` show the real values.\n"
_OUTCOMES = {
    True: "Approved elsewhere.",
    False: "Declined elsewhere.",
    None: "No answer came, so the call was not made.",
}


@dataclass
class _Open:
    """A question that has no answer yet. `closed` is set when its prompt has gone, and is None until it has one."""

    question: Asked | Prompted
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    closed: anyio.Event | None = None


class Questions:
    """The questions of one cell that are still open."""

    def __init__(self, control: Control, connection: ControlConnection, frontend: Frontend) -> None:
        self._control = control
        self._connection = connection
        self._frontend = frontend
        self._open: dict[str, _Open] = {}
        # The gateway bounds them, since a kernel has only so many requests open.
        self._sender, self._waiting = anyio.create_memory_object_stream[Asked | Prompted](math.inf)

    @asynccontextmanager
    async def asking(self) -> AsyncIterator[None]:
        """Asks the questions that are added during the block."""
        with self._sender, self._waiting:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._ask_each)
                yield
                tasks.cancel_scope.cancel()

    def add(self, question: Asked | Prompted) -> None:
        self._open[question.id] = _Open(question)
        self._sender.send_nowait(question)

    async def withdraw(self, withdrawn: Withdrawn) -> None:
        """Gives up an approval that was answered elsewhere or has run out of time, and says so below its question."""
        if (waiting := self._open.pop(withdrawn.id, None)) is None or not isinstance(waiting.question, Asked):
            return
        waiting.scope.cancel()
        if waiting.closed is None:
            self._frontend.say(_call(waiting.question))
        else:
            await waiting.closed.wait()
        self._frontend.say(_OUTCOMES[withdrawn.is_approved])

    async def _ask_each(self) -> None:
        async for question in self._waiting:
            if waiting := self._open.get(question.id):
                with waiting.scope:
                    await (
                        self._approve(question, waiting) if isinstance(question, Asked) else self._read_line(question)
                    )
                if waiting.closed is not None:
                    waiting.closed.set()

    async def _read_line(self, question: Prompted) -> None:
        prompt = self._frontend.prompt
        line = await prompt(question.text, is_password=question.is_password) if prompt else None
        await self._connection.reply(Typed(question.id, line))

    async def _approve(self, asked: Asked, waiting: _Open) -> None:
        """Asks about a call. JupyterLab saves the prompt in the notebook, so it has the arguments as they are shown."""
        approval = asked.approval
        if self._frontend.prompt is None or approval not in await self._control.approvals():
            return
        note = _WHERE_REAL * (asked.shown_arguments != approval.arguments)
        waiting.closed = anyio.Event()
        answer = await self._frontend.prompt(f"{_call(asked)}\n{note}{approval.question}")
        if self._open.pop(asked.id, None) is None:
            return
        try:
            await self._control.decide(approval.id, **typed_answer(answer or ""))
        except ControlError as error:
            self._frontend.say(str(error), "stderr")


def _call(asked: Asked) -> str:
    return f"Call {asked.id}: {asked.approval.tool} {asked.shown_arguments}"
