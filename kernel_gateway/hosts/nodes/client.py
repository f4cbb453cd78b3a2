"""The gateway's handle on one node, whatever carries its calls."""

import asyncio
from abc import ABC, abstractmethod

import anyio
import msgspec

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.nodes.protocol import Argument, NodeCapabilities, NodeConfig
from kernel_gateway.wire.interpreter import Interpreter

_PROOF_SECONDS = 180


class NodeLostError(HostError):
    """A node has died or cannot be reached. `detail` says why, in words that can follow a colon."""

    def __init__(self, detail: str) -> None:
        super().__init__(f"The node that had this session was lost: {detail}. Try again.")
        self.detail = detail


class NodeCall:
    """A call that has been sent to a node. Waiting for it can be cancelled and taken up again."""

    _answer: bytes | str | HostError

    def __init__(self) -> None:
        self._done = asyncio.Event()

    def finish(self, answer: bytes | str | HostError) -> None:
        """Gives it what `Node.call` returned, or the reason why nothing will come."""
        self._answer = answer
        self._done.set()

    async def result(self) -> bytes:
        """Waits for the node's answer. Raises HostError if the call failed or the node was lost."""
        await self._done.wait()
        if isinstance(self._answer, bytes):
            return self._answer
        raise HostError(self._answer) if isinstance(self._answer, str) else self._answer


class NodeClient(ABC):
    """Calls the methods of one `Node`. Once lost it stays lost; the same machine is used again through a new client."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.placements = 0
        self.loss: str | None = None  # why it was lost
        self._interpreter: Interpreter | None = None

    @property
    def is_lost(self) -> bool:
        return self.loss is not None

    def start(self, method: str, *arguments: Argument) -> NodeCall:
        """Sends a call without waiting. Calls may overtake one another, and are not withdrawn if nobody waits."""
        self.send(call := NodeCall(), method, *arguments)
        return call

    def send(self, call: NodeCall, method: str, *arguments: Argument) -> None:
        """Sends a call that may already be waited for."""
        if self.loss is None:
            self._send(method, arguments, call)
        else:
            call.finish(NodeLostError(self.loss))

    def tell(self, method: str, *arguments: Argument) -> None:
        """Sends a call whose answer nobody needs."""
        if self.loss is None:
            self._send(method, arguments, None)

    async def call(self, method: str, *arguments: Argument) -> bytes:
        return await self.start(method, *arguments).result()

    async def prove(self, config: NodeConfig) -> NodeCapabilities:
        """Has the node start and prove its sandbox. Raises HostError if it does not."""
        with anyio.move_on_after(_PROOF_SECONDS):
            return msgspec.json.decode(await self.call("start", msgspec.json.encode(config)), type=NodeCapabilities)
        raise HostError(f"It did not prove its sandbox within {_PROOF_SECONDS} s.")

    async def interpreter(self) -> Interpreter:
        if self._interpreter is None:
            try:
                self._interpreter = msgspec.msgpack.decode(await self.call("interpreter"), type=Interpreter)
            except msgspec.DecodeError as error:
                raise HostError(f"The node's list of its packages cannot be read: {error}.") from None
        return self._interpreter

    def drop(self, why: str) -> None:
        """Marks the node as lost and ends it, since it must not carry on with sessions that have moved."""
        if self.loss is None:
            self.loss = why
            self._end(why)

    @abstractmethod
    def _send(self, method: str, arguments: tuple[Argument, ...], call: NodeCall | None) -> None:
        """Sends a call, and sees to it that `call` is finished."""

    @abstractmethod
    def _end(self, why: str) -> None:
        """Ends the node, and sees to it that the calls that are still open fail."""
