"""A KernelLink over the Jupyter protocol and the tool socket."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import cache

import anyio
import msgspec
from anyio.abc import ByteStream, TaskGroup
from jupyter_client.session import Session

from kernel_gateway.errors import HostError, ProtocolError
from kernel_gateway.hosts.inbox import CLOSED, Inbox
from kernel_gateway.hosts.messages import Message, decode
from kernel_gateway.hosts.process import KernelProcess
from kernel_gateway.hosts.seam import Died, Done, Event, Stream
from kernel_gateway.hosts.zmtp import ZmtpSocket
from kernel_gateway.wire import frames
from kernel_gateway.wire.calls import MAX_OPEN_CALLS, ToolCall, ToolReply
from kernel_gateway.wire.cells import METADATA_KEY, CellInputs

START_SECONDS = 30

_EXIT_SECONDS = 2
_QUIET_SECONDS, _STUCK_SECONDS = 0.2, 0.005
_MAX_QUEUED_EVENTS = 4
_BYTES_PER_SLOT = 2**20  # a large call takes the place of several


@cache
def unsigned_session() -> Session:
    """For kernels whose sockets nobody else can reach."""
    session = Session()
    session.key = b""
    return session


class JupyterLink:
    def __init__(
        self, process: KernelProcess, session: Session, shell: ByteStream, iopub: ByteStream, tools: ByteStream
    ) -> None:
        self._process = process
        self._session = session
        self._shell, self._iopub, self._tools = ZmtpSocket(shell), ZmtpSocket(iopub), Inbox(tools)
        self._sender, self._events = anyio.create_memory_object_stream[Event](_MAX_QUEUED_EVENTS)
        self._open_calls = anyio.Semaphore(MAX_OPEN_CALLS, fast_acquire=True)
        self._weights: deque[int] = deque()  # not by id, which the kernel chooses
        self._replying = anyio.Lock(fast_acquire=True)
        self._following = anyio.Lock(fast_acquire=True)
        self._started = 0.0
        self._interrupted = False
        self._tasks: TaskGroup

    @asynccontextmanager
    async def running(self) -> AsyncIterator["JupyterLink"]:
        with self._sender, self._events:
            await self._connect()
            async with anyio.create_task_group() as self._tasks:
                self._tasks.start_soon(self._watch)
                self._tasks.start_soon(self._guard, self._read_calls)
                yield self
                self._tasks.cancel_scope.cancel()

    async def execute(self, code: str, inputs: CellInputs) -> None:
        self._started, self._interrupted = anyio.current_time(), False
        content = {"code": code, "silent": False, "store_history": False, "allow_stdin": False, "stop_on_error": False}
        # As text, because Jupyter's packers turn large integers into floats.
        metadata = {METADATA_KEY: msgspec.json.encode(inputs).decode()}
        request = self._session.msg("execute_request", content, metadata=metadata)
        self._tasks.start_soon(self._guard, self._follow, request["msg_id"], self._session.serialize(request))

    async def interrupt(self) -> None:
        self._interrupted = True
        await self._process.interrupt(anyio.current_time() - self._started)

    async def kill(self) -> None:
        await self._process.kill()

    async def reply(self, reply: ToolReply) -> None:
        with suppress(*CLOSED):
            async with self._replying:
                await self._tools.stream.send(frames.pack(reply))
        for _ in range(self._weights.popleft()):
            self._open_calls.release()

    async def receive(self) -> Event:
        return await self._events.receive()

    async def _emit(self, event: Event) -> None:
        try:
            self._sender.send_nowait(event)  # saves a turn of the event loop
        except anyio.WouldBlock:
            await self._sender.send(event)

    async def _connect(self) -> None:
        try:
            with anyio.fail_after(START_SECONDS):
                await self._iopub.shake_hands(b"SUB")
                await self._shell.shake_hands(b"DEALER")
                await self._iopub.receive()  # iopub_welcome: nothing printed from now on is missed
        except TimeoutError:
            raise HostError(f"The kernel did not start within {START_SECONDS} s. Is the machine overloaded?") from None
        except CLOSED:
            died = Died("closed its sockets")
            with anyio.move_on_after(_EXIT_SECONDS):
                died = await self._process.watch(self._emit)
            words = self._process.unsent_output(only_if_stuck=False)
            raise HostError(f"The kernel {died.cause} while starting. Try `kernel-gateway doctor`.\n{words}") from None

    async def _guard(self, reader: Callable[..., Awaitable[None]], *args: object) -> None:
        try:
            await reader(*args)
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
            frame = await self._tools.frame()
            weight = 1 + len(frame) // _BYTES_PER_SLOT
            for _ in range(weight):
                await self._open_calls.acquire()
            self._weights.append(weight)
            await self._emit(decode(frame, ToolCall))
            del frame

    async def _follow(self, request_id: str, request: list[bytes]) -> None:
        """iopub is read only here, so a kernel costs the gateway nothing between cells."""
        async with self._following:
            await self._shell.send(request)
            while not (message := await self._next_published(request_id)).is_idle():
                if output := message.output():
                    await self._emit(output)
            while (reply := Message.parse(await self._shell.receive())).parent != request_id:
                pass
        ok, age = reply.is_ok(), anyio.current_time() - self._started
        await self._process.settle(age, failed=not ok, interrupted=self._interrupted)
        await self._emit(Done(ok))

    async def _next_published(self, request_id: str) -> Message:
        patience = _QUIET_SECONDS
        while True:
            with anyio.move_on_after(patience):
                if (message := Message.parse(await self._iopub.receive())).parent == request_id:
                    return message
                continue
            if patience == _QUIET_SECONDS:  # look once more: it may be the gateway that was held up
                patience = _STUCK_SECONDS
            elif text := self._process.unsent_output(only_if_stuck=True):
                # C code that prints without releasing the GIL would fill the pipe and wait for ever.
                await self._emit(Stream("stdout", text))
            else:
                patience = _QUIET_SECONDS
