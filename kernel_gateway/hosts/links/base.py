"""What a KernelLink does in any language: it passes on tool calls, and follows the kernel's process."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Self

import anyio
from anyio.abc import ByteStream

from kernel_gateway.errors import HostError, ProtocolError
from kernel_gateway.hosts.interface import Died, Done, Event, Stream
from kernel_gateway.hosts.links.jupyter_messages import decode
from kernel_gateway.hosts.links.process import KernelProcess
from kernel_gateway.hosts.links.streams import CLOSED, BoundedReader
from kernel_gateway.wire import frames
from kernel_gateway.wire.calls import MAX_OPEN_CALLS, GatewayReply, KernelRequest
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chunk

START_SECONDS = 30

_EXIT_SECONDS = 2
_BRIEF_SECONDS = 0.01
_MAX_QUEUED_EVENTS = 4
_BYTES_PER_SLOT = 2**20  # a large call counts as several open ones


class BaseLink(ABC):
    """The part of a `KernelLink` that all languages share. A subclass adds the handshake and how a cell is sent."""

    def __init__(self, process: KernelProcess, tools: ByteStream) -> None:
        self._process = process
        self._tools = BoundedReader(tools)
        # asyncio's queue and locks, since every tool call passes through them and anyio's take several times as long.
        self._events = asyncio.Queue[Event](_MAX_QUEUED_EVENTS)
        self._emit = self._events.put
        self._open_calls = asyncio.Semaphore(MAX_OPEN_CALLS)
        self._weights: deque[int] = deque()  # not by id, which the kernel chooses
        self._replying = asyncio.Lock()
        self._following = anyio.Lock(fast_acquire=True)
        self._started = 0.0
        self._interrupted = self._is_running = self._is_chore = False
        self._sent_cells = asyncio.Queue[tuple[str, CellInputs]]()  # holds one, unless the kernel has died
        self._reported = asyncio.Event()  # set when a chore's last chunk has been emitted, or none can come

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        try:
            await self._connect()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._watch)
                tasks.start_soon(self._guard, self._read_calls)
                tasks.start_soon(self._guard, self._follow_cells)
                yield self
                tasks.cancel_scope.cancel()
        finally:
            if self._events.full():
                self._events.get_nowait()
            self._events.put_nowait(Died("was ended"))

    async def execute(self, code: str, inputs: CellInputs) -> None:
        self._started, self._interrupted, self._is_running = time.monotonic(), False, True
        self._is_chore = inputs.chore is not None
        self._sent_cells.put_nowait((code, inputs))

    async def interrupt(self) -> None:
        if self._is_running:  # any later, nothing would wait for the signal, and it could land in the next cell
            self._interrupted = True
            await self._process.interrupt(None if self._is_chore else self._started)

    async def kill(self) -> None:
        await self._process.kill()

    async def reply(self, reply: GatewayReply) -> None:
        await self._send(reply)
        for _ in range(self._weights.popleft()):
            self._open_calls.release()

    async def feed(self, chunk: Chunk) -> None:
        await self._send(chunk)

    @property
    def has_event(self) -> bool:
        """Whether `receive` would return at once."""
        return not self._events.empty()

    async def receive(self) -> Event:
        return await self._events.get()

    @abstractmethod
    async def _shake_hands(self) -> None:
        """Returns when the kernel can take a cell."""

    @abstractmethod
    async def _run(self, code: str, inputs: CellInputs) -> tuple[bool, float]:
        """Sends a cell and emits its output. Returns whether it succeeded, and at most how many seconds it took.

        The kernel can tell that better than our own clock, which also counts other sessions' turns.
        """

    async def _send(self, message: GatewayReply | Chunk) -> None:
        with suppress(*CLOSED):
            async with self._replying:
                await self._tools.stream.send(frames.pack(message))

    async def _connect(self) -> None:
        try:
            with anyio.fail_after(START_SECONDS):
                await self._shake_hands()
        except TimeoutError:
            raise HostError(f"The kernel did not start within {START_SECONDS} s. Is the machine overloaded?") from None
        except CLOSED:
            died = Died("closed its sockets")
            with anyio.move_on_after(_EXIT_SECONDS):
                died = await self._process.watch(self._emit)
            words = self._process.unsent_output(only_if_stuck=False)
            raise HostError(f"The kernel {died.cause} while starting. Try `kernel-gateway doctor`.\n{words}") from None

    async def _guard(self, reader: Callable[[], Awaitable[None]]) -> None:
        try:
            await reader()
        except ProtocolError as error:
            await self._emit(Died(f"was killed for sending {error}"))
        except CLOSED:
            await anyio.sleep(_EXIT_SECONDS)  # if it is exiting, `_watch` has the better explanation
            await self._emit(Died("was killed for closing its sockets"))

    async def _watch(self) -> None:
        died = await self._process.watch(self._emit)
        with anyio.move_on_after(_EXIT_SECONDS):
            await self._following.acquire()
        if text := self._process.unsent_output(only_if_stuck=False):
            await self._emit(Stream("stdout", text))
        await self._emit(died)

    async def _read_calls(self) -> None:
        while True:
            try:
                frame = await self._tools.frame()
            except CLOSED:
                self._reported.set()
                raise
            if (chunk := Chunk.parse(frame)) is not None:
                await self._emit(chunk)
                if chunk.is_last:
                    self._reported.set()
                continue
            weight = 1 + len(frame) // _BYTES_PER_SLOT
            for _ in range(weight):
                await self._open_calls.acquire()
            self._weights.append(weight)
            await self._emit(decode(frame, KernelRequest))
            del frame

    async def _follow_cells(self) -> None:
        while True:
            await self._follow(*await self._sent_cells.get())

    async def _follow(self, code: str, inputs: CellInputs) -> None:
        if inputs.caller:
            self._process.assign(inputs.caller)
        if needs_headroom := inputs.chore is not None and inputs.chore.needs_headroom:
            await self._process.allow_headroom(True)
        async with self._following:
            ok, seconds = await self._run(code, inputs)
        self._is_running = False
        if needs_headroom:
            await self._process.allow_headroom(False)
        # After an interrupt, settling also waits for the signal to be sent, which could otherwise hit the next cell.
        if self._interrupted or not needs_headroom:
            interrupted = self._interrupted and not self._is_chore
            is_brief = min(seconds, time.monotonic() - self._started) < _BRIEF_SECONDS
            is_ok = ok and not self._interrupted
            await self._process.settle(self._started, is_brief=is_brief, is_ok=is_ok, interrupted=interrupted)
        await self._emit(Done(ok))
