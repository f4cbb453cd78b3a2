"""The gateway's handle on one node's actor."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

import anyio
import ray
from ray.exceptions import RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.cluster.node import Node

logger = logging.getLogger(__name__)

_MAX_CALLS = 1_000_000  # each link bounds its own, and a call must never wait behind another kernel's
_ACTOR: Any = ray.remote(Node)


class NodeLostError(HostError):
    """A node's actor has died or cannot be reached. `detail` says why."""

    def __init__(self, detail: str) -> None:
        super().__init__("The cluster node that had this session was lost. Try again.")
        self.detail = detail


class NodeClient:
    """Calls one node's actor. Once lost it stays lost; if the node is still there, the pool makes a new client."""

    def __init__(self, node_id: str, name: str, cpus: float) -> None:
        self.name = name
        self.cpus = cpus
        self.placements = 0
        self.is_lost = False
        self._actor = _ACTOR.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False),
            num_cpus=0,
            max_concurrency=_MAX_CALLS,
            max_restarts=0,
            enable_task_events=False,
        ).remote()

    def start(self, method: str, *arguments: bytes | str | int) -> "NodeCall":
        """Sends a call without waiting. Calls may overtake one another, and are not withdrawn if nobody waits."""
        return NodeCall(self, None if self.is_lost else self._actor.call.remote(method, *arguments))

    async def call(self, method: str, *arguments: bytes | str | int) -> bytes:
        return await self.start(method, *arguments).result()

    def drop(self) -> None:
        """Marks the node as lost and kills its actor, which must not carry on with sessions that have moved."""
        if not self.is_lost:
            self.is_lost = True
            ray.kill(self._actor)


class NodeCall:
    """A call that has been sent to a node. Waiting for it can be cancelled and taken up again."""

    def __init__(self, node: NodeClient, reference: Any) -> None:
        self._node = node
        self._reference = reference
        self._future: Any = None
        self._done = anyio.Event()

    async def result(self) -> bytes:
        """Waits for the node's answer. Raises HostError if the call failed or the node was lost."""
        if self._reference is None:
            raise NodeLostError("it was lost earlier")
        if self._future is None:
            loop, done = asyncio.get_running_loop(), self._done

            def wake(_: object) -> None:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(done.set)

            self._future = self._reference.future()
            self._future.add_done_callback(wake)
        await self._done.wait()
        try:
            answer: bytes | str = self._future.result()
        except (RayActorError, ray.exceptions.ActorUnschedulableError) as error:
            self._node.drop()
            raise NodeLostError(_last_line(error)) from None
        except RayError as error:
            logger.error("%s: a call failed: %s", self._node.name, error)
            raise HostError(f"A call to the cluster failed ({_last_line(error)}).") from None
        if isinstance(answer, str):
            raise HostError(answer)
        return answer


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2].rstrip(".")
