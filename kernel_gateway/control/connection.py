"""One connection to a control socket, from either end."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, BinaryIO

import anyio
import msgspec
from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from kernel_gateway.control.directory import GatewayAddress
from kernel_gateway.control.requests import VERSION, Answer, ControlRequest, Envelope, Typed
from kernel_gateway.errors import GatewayError
from kernel_gateway.system import sockets
from kernel_gateway.wire import frames
from kernel_gateway.wire.chores import CHUNK_BYTES, Chunk

LOST = (anyio.EndOfStream, anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError)

_MAX_FRAME_BYTES = 2**30


class ControlError(GatewayError):
    """A gateway refused an operator's request, or could not be asked."""


class GoneError(ControlError):
    """The gateway has ended. Nothing was asked of it."""


class NoAnswerError(ControlError):
    """A gateway is running, and does not answer."""

    def __init__(self, silent: Iterable[GatewayAddress], consequence: str) -> None:
        processes = ", ".join(str(address.gateway.pid) for address in silent)
        super().__init__(f"The gateway does not answer; {consequence}. Its process ({processes}) may be suspended.")


class ControlConnection:
    """Sends and receives the framed messages of one request on a control socket."""

    def __init__(self, stream: SocketStream) -> None:
        self._stream = stream
        self._reader = BufferedByteReceiveStream(stream)
        self._sending = anyio.Lock(fast_acquire=True)

    async def send(self, message: msgspec.Struct) -> None:
        async with self._sending:
            await self._stream.send(frames.pack(message))

    async def answer(self, value: Any) -> None:
        await self.send(Answer(msgspec.Raw(msgspec.json.encode(value))))

    async def receive(self, max_bytes: int = _MAX_FRAME_BYTES) -> bytes:
        (size,) = frames.HEADER.unpack(await self._reader.receive_exactly(frames.HEADER.size))
        if size > max_bytes:
            raise ControlError(f"A message on the control socket may have {max_bytes >> 20} MB at most.")
        return await self._reader.receive_exactly(size)

    async def answers(self, kind: Any) -> AsyncGenerator[Any, None]:
        while not (answer := _answer_in(await self._receive_from_gateway())).is_last:
            yield msgspec.json.decode(answer.value, type=kind)

    async def send_file(self, file: BinaryIO) -> None:
        """Sends the rest of a file, as chunks. The last is empty."""
        while data := await anyio.to_thread.run_sync(file.read, CHUNK_BYTES, abandon_on_cancel=True):
            await self.send(Chunk(data))
        await self.send(Chunk(b"", is_last=True))

    async def receive_file(self) -> AsyncIterator[bytes]:
        """Yields what `send_file` sent."""
        while True:
            if (chunk := Chunk.parse(frame := await self._receive_from_gateway())) is None:
                _answer_in(frame)
                raise ControlError("A file ended too soon.")
            if chunk.is_last:
                return
            yield frame[1:]

    async def _receive_from_gateway(self) -> bytes:
        try:
            return await self.receive()
        except LOST:
            raise ControlError("The gateway ended before it had answered. Its sessions can be woken.") from None

    async def reply(self, typed: Typed) -> None:
        """Answers a prompt of the cell that this connection asked for."""
        with suppress(*LOST):
            await self.answer(typed)

    async def interrupt(self) -> None:
        """Interrupts the cell that this connection asked for, whether it runs or waits."""
        with suppress(*LOST):
            await self.send(Answer())


def _answer_in(frame: bytes) -> Answer:
    if (answer := msgspec.json.decode(frame, type=Answer)).error is not None:
        raise ControlError(answer.error)
    return answer


@asynccontextmanager
async def connected(address: GatewayAddress) -> AsyncIterator[ControlConnection]:
    if not (sockets.REFUSAL_MEANS_GONE or address.is_process_running()):
        raise GoneError("The gateway has ended.")
    try:
        stream = await sockets.connect(address.socket, address.key)
    except OSError as error:
        raise _unreachable(address, error) from None
    async with stream:
        yield ControlConnection(stream)


def _unreachable(address: GatewayAddress, error: OSError) -> ControlError:
    if isinstance(error, sockets.StrangerError):
        return GoneError("Another user has put a socket where the gateway's was.")
    if isinstance(error, FileNotFoundError) or (
        isinstance(error, ConnectionRefusedError) and sockets.REFUSAL_MEANS_GONE
    ):
        return GoneError("The gateway has ended.")
    return ControlError(f"The gateway with process id {address.gateway.pid} cannot be reached: {error}.")


@asynccontextmanager
async def requested(address: GatewayAddress, request: ControlRequest) -> AsyncIterator[ControlConnection]:
    async with connected(address) as connection:
        try:
            await connection.send(Envelope(VERSION, address.key, msgspec.Raw(msgspec.json.encode(request))))
        except LOST:
            raise GoneError("The gateway has ended.") from None
        yield connection


async def ask(address: GatewayAddress, request: ControlRequest, kind: Any) -> Any:
    """Sends a request that has one answer, and returns that answer as a `kind`."""
    async with requested(address, request) as connection:
        (value,) = [value async for value in connection.answers(kind)]
    return value
