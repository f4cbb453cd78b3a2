"""A node as a Ray actor, and the gateway's handle on it."""

import asyncio
import logging
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError, RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.cluster import isolation
from kernel_gateway.hosts.nodes.client import NodeCall, NodeClient, NodeLostError
from kernel_gateway.hosts.nodes.protocol import Argument
from kernel_gateway.hosts.nodes.serving.node import Node

logger = logging.getLogger(__name__)

_MAX_CALLS = 1_000_000  # each link bounds its own, and a call must never wait behind another kernel's


class RayNode(Node):
    """A `Node` whose kernels are kept away from Ray."""

    def __init__(self) -> None:
        super().__init__(tuple(isolation.private_paths()), isolation.ClusterAllowlist)


_ACTOR: Any = ray.remote(RayNode)


class ActorClient(NodeClient):
    """The `NodeClient` that starts an actor on one machine of the cluster, and calls it."""

    def __init__(self, node_id: str, name: str, cpus: float) -> None:
        super().__init__(name)
        self.cpus = cpus
        self._loop = asyncio.get_running_loop()
        self._actor = _ACTOR.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False),
            num_cpus=0,
            max_concurrency=_MAX_CALLS,
            max_restarts=0,
            enable_task_events=False,
        ).remote()

    def _send(self, method: str, arguments: tuple[Argument, ...], call: NodeCall | None) -> None:
        reference = self._actor.call.remote(method, *arguments)
        if call is not None:
            reference.future().add_done_callback(partial(self._hand_over, call, reference))

    def _end(self, why: str) -> None:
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
