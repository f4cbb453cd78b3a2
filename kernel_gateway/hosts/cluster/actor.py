"""A node as a Ray actor, and the gateway's handle on it."""

import asyncio
import logging
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
import msgspec
import ray
from ray.exceptions import ActorUnschedulableError, RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.cluster import direct, isolation
from kernel_gateway.hosts.nodes.client import NodeCall, NodeClient, NodeLostError
from kernel_gateway.hosts.nodes.protocol import Argument
from kernel_gateway.hosts.nodes.serving.node import Node
from kernel_gateway.hosts.nodes.stream_calls import StreamCalls

logger = logging.getLogger(__name__)

_MAX_CALLS = 1_000_000  # each link bounds its own, and a call must never wait behind another kernel's


class RayNode(Node):
    """A `Node` whose kernels are kept away from Ray."""

    def __init__(self) -> None:
        super().__init__(tuple(isolation.private_paths()), isolation.ClusterAllowlist)

    async def _listen(self, address: str, certificate: bytes) -> bytes:
        return msgspec.msgpack.encode(await direct.listen(self, address, certificate))


_ACTOR: Any = ray.remote(RayNode)


class ActorClient(NodeClient):
    """The `NodeClient` that starts an actor on one machine of the cluster, and calls it."""

    def __init__(self, node_id: str, name: str, cpus: float) -> None:
        super().__init__(name)
        self.cpus = cpus
        self._loop = asyncio.get_running_loop()
        self._direct: StreamCalls | None = None
        self._actor = _ACTOR.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False),
            num_cpus=0,
            max_concurrency=_MAX_CALLS,
            max_restarts=0,
            enable_task_events=False,
        ).remote()

    async def connect_directly(self, address: str) -> bool:
        """Sends later calls on a connection of their own, if the network lets it be made."""
        identity = direct.Identity("gateway")
        try:
            answer = await self.call("listen", address, identity.certificate)
            port, theirs = msgspec.msgpack.decode(answer, type=tuple[int, bytes])
            with anyio.fail_after(direct.CONNECT_SECONDS):
                transport, connection = await self._loop.create_connection(
                    lambda: direct.Connection(self._lose_connection),
                    address,
                    port,
                    ssl=identity.context(theirs, is_server=False),
                )
        except (HostError, OSError):
            return False
        self._direct = None if transport.is_closing() else connection.calls
        return self._direct is not None

    def disconnect(self, why: str) -> None:
        """Ends the direct connection, and the calls on it."""
        calls, self._direct = self._direct, None
        if calls is not None:
            calls.end(why)

    def _lose_connection(self) -> None:
        if self._direct is not None:
            self.drop("its connection to the gateway has ended")

    def _send(self, method: str, arguments: tuple[Argument, ...], call: NodeCall | None) -> None:
        if self._direct is not None:
            self._direct.send(method, arguments, call)
            return
        reference = self._actor.call.remote(method, *arguments)
        if call is not None:
            reference.future().add_done_callback(partial(self._hand_over, call, reference))

    def _end(self, why: str) -> None:
        self.disconnect(why)
        ray.kill(self._actor)

    def _hand_over(self, call: NodeCall, reference: object, answer: Future[bytes | str]) -> None:
        """Passes an answer from Ray's thread to the event loop. Ray keeps the answer only while `reference` lives."""
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._finish, call, answer)

    def _finish(self, call: NodeCall, answer: Future[bytes | str]) -> None:
        try:
            call.finish(answer.result())
        except (RayActorError, ActorUnschedulableError) as error:
            self.drop(f"its Ray actor has gone ({_last_line(error)})")
            call.finish(NodeLostError(str(self.loss)))
        except RayError as error:
            logger.error("%s: a call failed: %s", self.name, error)
            call.finish(HostError(f"A call to the cluster failed ({_last_line(error)})."))


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2].rstrip(".")
