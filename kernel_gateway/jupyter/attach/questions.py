"""Puts a running cell's questions to the person, one at a time: its approvals, and its calls of `input`."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from kernel_gateway.control.client import Control
from kernel_gateway.control.connection import ControlConnection, ControlError
from kernel_gateway.control.requests import Typed
from kernel_gateway.control.views import Asked, Prompted, typed_answer
from kernel_gateway.jupyter.attach.frontend import Frontend

_WHERE_REAL = "The panel and `kernel-gateway approve` show the real values.\n"


class Questions:
    """The questions of one cell that are still open."""

    def __init__(self, control: Control, connection: ControlConnection, frontend: Frontend) -> None:
        self._control = control
        self._connection = connection
        self._frontend = frontend
        self._open: dict[str, anyio.CancelScope] = {}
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
        self._open[question.id] = anyio.CancelScope()
        self._sender.send_nowait(question)

    def withdraw(self, question_id: str) -> None:
        """Gives up a question that was answered elsewhere, or has run out of time."""
        if scope := self._open.pop(question_id, None):
            scope.cancel()

    async def _ask_each(self) -> None:
        async for question in self._waiting:
            if scope := self._open.get(question.id):
                with scope:
                    await (self._approve(question) if isinstance(question, Asked) else self._read_line(question))

    async def _read_line(self, question: Prompted) -> None:
        prompt = self._frontend.prompt
        line = await prompt(question.text, is_password=question.is_password) if prompt else None
        await self._connection.reply(Typed(question.id, line))

    async def _approve(self, asked: Asked) -> None:
        """Asks about a call. JupyterLab saves the prompt in the notebook, so it has the arguments as they are shown."""
        approval = asked.approval
        if self._frontend.prompt is None or approval not in await self._control.approvals():
            return
        note = _WHERE_REAL * (asked.shown_arguments != approval.arguments)
        call = f"Call {approval.id}: {approval.tool} {asked.shown_arguments}"
        answer = await self._frontend.prompt(f"{call}\n{note}{approval.question}")
        try:
            await self._control.decide(approval.id, **typed_answer(answer or ""))
        except ControlError as error:
            self._frontend.say(str(error), "stderr")
