"""Makes the connections of a node's cells, so that the node needs no network and the gateway's rules decide."""

import errno

import anyio
import msgspec
from anyio.abc import ByteStream

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.nodes.client import NodeClient
from kernel_gateway.hosts.nodes.protocol import SocketOutcome, SocketStep
from kernel_gateway.network.allowlist import Allowlist, NotListedError
from kernel_gateway.network.proxy import MAX_OPEN

_READ_BYTES = 2**18
_STEPS = msgspec.msgpack.Decoder(list[SocketStep])
_BROKEN = (OSError, KeyError, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.BusyResourceError)


class NodeSockets:
    """Holds the sockets of one node, and takes each step that the node asks for."""

    def __init__(self, node: NodeClient, allowlist: Allowlist) -> None:
        self._node = node
        self._allowlist = allowlist
        self._scopes: dict[int, anyio.CancelScope] = {}  # of each socket that is connecting or connected
        self._streams: dict[int, ByteStream] = {}

    async def serve(self) -> None:
        """Serves until the node is lost, and then closes its sockets."""
        async with anyio.create_task_group() as tasks:
            try:
                while True:
                    for step in _STEPS.decode(await self._node.call("socket_steps")):
                        if step.action == "connect":
                            self._scopes[step.socket] = scope = anyio.CancelScope()
                            tasks.start_soon(self._hold, step, scope)
                        elif step.action != "close":
                            tasks.start_soon(self._take, step)
                        elif step.socket in self._scopes:
                            self._scopes[step.socket].cancel()
            except (HostError, msgspec.DecodeError):
                self._node.drop("its network relay failed")
            tasks.cancel_scope.cancel()

    async def _hold(self, step: SocketStep, scope: anyio.CancelScope) -> None:
        try:
            with scope:
                if len(self._scopes) > MAX_OPEN:
                    raise OSError(errno.EMFILE, "too many connections are open")
                address, stream = await self._allowlist.connect(step.host, step.port)
                async with stream:
                    self._streams[step.socket] = stream
                    self._answer(step, SocketOutcome(address.encode()))
                    await anyio.sleep_forever()
        except NotListedError as error:
            self._answer(step, SocketOutcome(refusal=str(error)))
        except OSError as error:
            self._answer(step, SocketOutcome(failure=error.strerror or "the connection broke"))
        finally:
            self._scopes.pop(step.socket, None)
            self._streams.pop(step.socket, None)

    async def _take(self, step: SocketStep) -> None:
        outcome = SocketOutcome()
        try:
            stream = self._streams[step.socket]
            if step.action == "receive":
                outcome = SocketOutcome(await stream.receive(_READ_BYTES))
            else:
                await (stream.send(step.data) if step.action == "send" else stream.send_eof())
        except anyio.EndOfStream:
            pass
        except _BROKEN:
            outcome = SocketOutcome(failure="the connection broke")
        self._answer(step, outcome)

    def _answer(self, step: SocketStep, outcome: SocketOutcome) -> None:
        self._node.tell("socket_outcome", step.number, msgspec.msgpack.encode(outcome))
