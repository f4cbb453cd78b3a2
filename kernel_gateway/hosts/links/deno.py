"""A KernelLink to the TypeScript kernel."""

import math
from typing import Any

import anyio
from anyio.abc import ByteStream

from kernel_gateway.errors import ProtocolError
from kernel_gateway.hosts.interface import Display, Raised, Stream
from kernel_gateway.hosts.links.base import BaseLink
from kernel_gateway.hosts.links.jupyter_messages import decode
from kernel_gateway.hosts.links.process import KernelProcess
from kernel_gateway.hosts.links.streams import CLOSED, BoundedReader, OutputReader
from kernel_gateway.wire import frames
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.deno import DenoCell, Finished, Picture

_REPORT: Any = Picture | Finished
_CLOSED_PIPE_SECONDS = 0.02


class DenoLink(BaseLink):
    """The link to a TypeScript kernel.

    The gateway reads the output pipe itself, since the kernel's one thread cannot while a cell is busy.
    """

    def __init__(self, process: KernelProcess, output: OutputReader, cells: ByteStream, tools: ByteStream) -> None:
        super().__init__(process, tools)
        self._output = output
        self._cells = BoundedReader(cells)
        self._passing = anyio.Lock(fast_acquire=True)

    async def _shake_hands(self) -> None:
        await self._cells.frame()

    async def _run(self, code: str, inputs: CellInputs) -> tuple[bool, float]:
        outcome: Finished | Exception
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._follow_output)
            try:
                outcome = await self._converse(DenoCell(code, inputs))
            except (ProtocolError, *CLOSED) as error:  # or the task group would wrap it
                outcome = error
            async with self._passing:  # text that has been taken must not be dropped
                tasks.cancel_scope.cancel()
        await self._pass_output()
        if isinstance(outcome, Exception):
            raise outcome
        if outcome.text is not None:
            await self._emit(Display({"text/plain": outcome.text}, is_result=True))
        if raised := outcome.raised:
            await self._emit(Raised(raised.name, raised.value, raised.traceback))
        return raised is None, math.inf

    async def _converse(self, cell: DenoCell) -> Finished:
        await self._cells.stream.send(frames.pack(cell))
        while not isinstance(report := decode(await self._cells.frame(), _REPORT), Finished):
            await self._emit(Display({report.mime: report.data}))
        return report

    async def _follow_output(self) -> None:
        while True:
            await anyio.wait_readable(self._output.descriptor)
            if not await self._pass_output():
                await anyio.sleep(_CLOSED_PIPE_SECONDS)

    async def _pass_output(self) -> bool:
        async with self._passing:
            if text := self._output.take():
                await self._emit(Stream("stdout", text))
        return bool(text)
