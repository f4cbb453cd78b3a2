"""The cluster's nodes: each is tried as it joins, and takes kernels only if it passes."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field

import anyio
import ray
from anyio.abc import TaskGroup

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.cluster.actor import ActorClient
from kernel_gateway.hosts.interface import NodeReport
from kernel_gateway.hosts.languages import find_languages
from kernel_gateway.hosts.nodes.client import NodeClient, NodeLostError
from kernel_gateway.hosts.nodes.protocol import NodeCapabilities, NodeConfig, build_name
from kernel_gateway.wire.interpreter import Interpreter, this_interpreter
from kernel_gateway.wire.launch import Language

logger = logging.getLogger(__name__)

_SURVEY_SECONDS = 2
_RETRY_SECONDS = 60
_ACTOR_SECONDS = 120
_MAX_NAMED = 5
_THROUGH_RAY = " The gateway could not connect to a free port of it, so calls go through Ray, which is slower."
_NO_CPUS = "No node with CPUs is alive, and one that was started with --num-cpus=0 takes no kernels."


@dataclass
class _Entry:
    """What the pool knows of one node. The node is on trial until it has a report."""

    node: ActorClient
    since: float = field(default_factory=anyio.current_time)
    capabilities: NodeCapabilities | None = None
    report: NodeReport | None = None

    @property
    def is_due(self) -> bool:
        """Whether the node was lost or refused, and should now be tried again."""
        has_waited = self.capabilities is not None or anyio.current_time() > self.since + _RETRY_SECONDS
        return self.report is not None and self.node.is_lost and has_waited


class NodePool:
    """Tracks the cluster's nodes, tests each one, and chooses among those that pass."""

    def __init__(self, config: NodeConfig, tasks: TaskGroup) -> None:
        self.needed: tuple[Language, ...] = ()  # what has been offered to models
        self._config = config
        self._tasks = tasks
        self._entries: dict[str, _Entry] = {}
        self._changed = anyio.Event()
        self._surveying = anyio.Lock()
        self._own_node = ray.get_runtime_context().get_node_id()
        self._is_cut_off = False

    @property
    def fit(self) -> dict[ActorClient, NodeCapabilities]:
        """The nodes that have passed their trial and are not lost, with what each can do."""
        return {
            each.node: each.capabilities
            for each in self._entries.values()
            if each.capabilities and not each.node.is_lost
        }

    async def choose(self, other_than: Collection[NodeClient] = ()) -> NodeClient:
        """Returns the fit node with the fewest sessions for its CPUs. Waits if the only candidates are on trial."""
        if not self.fit.keys() - other_than:
            await self._survey()
        while not (nodes := [node for node in self.fit if node not in other_than]):
            if not self._has_trials():
                refusals = [report.text for report in await self.reports() if report.is_refused]
                why = refusals[:_MAX_NAMED] if self._entries else [_NO_CPUS]
                raise HostError("\n".join(["No node of the Ray cluster can take a kernel.", *why]))
            await self._changed.wait()
        return min(nodes, key=lambda node: (node.placements + 1) / node.cpus)

    async def reports(self) -> list[NodeReport]:
        while self._has_trials():
            await self._changed.wait()
        return [entry.report for entry in self._entries.values() if entry.report]

    async def watch(self) -> None:
        """Follows nodes as they join and leave.

        Raises HostError if the gateway's own node is lost: Ray would then fail only at the next large message.
        """
        while not self._is_cut_off:
            await anyio.sleep(_SURVEY_SECONDS)
            await self._survey()
        raise HostError("The Ray node on this machine has left the cluster. Start it again, and then the gateway.")

    def close(self) -> None:
        """Ends the connections. Ray ends the actors when the gateway leaves the cluster."""
        for entry in self._entries.values():
            entry.node.disconnect("the gateway has stopped")

    def _has_trials(self) -> bool:
        return any(entry.report is None for entry in self._entries.values())

    async def _survey(self) -> None:
        async with self._surveying:
            try:
                nodes = await anyio.to_thread.run_sync(ray.nodes, abandon_on_cancel=True)
            except Exception as error:  # Ray's have no common base
                logger.warning("Cannot list the cluster's nodes: %s", error)
                return
            self._is_cut_off = not any(node["Alive"] for node in nodes if node["NodeID"] == self._own_node)
            alive = {node["NodeID"]: node for node in nodes if node["Alive"] and node["Resources"].get("CPU")}
            for node_id in self._entries.keys() - alive:
                gone = self._entries.pop(node_id).node
                gone.drop("it has left the cluster")
                logger.warning("%s has left the cluster.", gone.name)
            for node_id, node in alive.items():
                if (last := self._entries.get(node_id)) is None or last.is_due:
                    name = f"Node {node_id[:8]} at {node['NodeManagerAddress']}"
                    self._entries[node_id] = entry = _Entry(ActorClient(node_id, name, node["Resources"]["CPU"]))
                    self._tasks.start_soon(self._try, entry, node["NodeManagerAddress"], last.report if last else None)

    async def _try(self, entry: _Entry, address: str, last: NodeReport | None) -> None:
        node = entry.node
        try:
            capabilities = await self._examine(node)
            is_direct = await node.connect_directly(address)
            unlike = _differences(await node.interpreter()) + ("" if is_direct else _THROUGH_RAY)
        except HostError as error:
            node.drop("it was refused")
            why = f"It did not start: {error.detail}." if isinstance(error, NodeLostError) else error
            entry.report, level = NodeReport(True, f"{node.name} takes no kernels. {why}"), logging.WARNING
        else:
            entry.capabilities = capabilities
            for language in find_languages(self._config.launcher.languages).available:
                if why_not := capabilities.languages.refused.get(language):
                    unlike += f" It cannot run {language}, so that is not offered. {why_not}"
            text = f"{node.name} has proved the {capabilities.proof.tier} tier, and takes kernels.{unlike}"
            entry.report, level = NodeReport(False, text), logging.WARNING if unlike else logging.INFO
        if entry.report != last:
            logger.log(level, "%s", entry.report.text)
        self._changed.set()
        self._changed = anyio.Event()

    async def _examine(self, node: NodeClient) -> NodeCapabilities:
        try:
            with anyio.fail_after(_ACTOR_SECONDS):
                theirs = (await node.call("build")).decode()
        except TimeoutError:
            raise HostError(f"Its actor did not start within {_ACTOR_SECONDS} s.") from None
        if theirs != build_name():
            raise HostError(f"It has {theirs}, and the gateway is {build_name()}.")
        capabilities = await node.prove(self._config)
        for language in self.needed:
            capabilities.languages.require(language)
        return capabilities


def _differences(node: Interpreter) -> str:
    theirs = {name: one.version for name, one in node.distributions.items()}
    unlike = sorted(name for name, one in this_interpreter().distributions.items() if theirs.get(name) != one.version)
    more = f" and {len(unlike) - _MAX_NAMED} more" if len(unlike) > _MAX_NAMED else ""
    named = ", ".join(unlike[:_MAX_NAMED])
    return named and f" Cells may fail there, because it lacks the gateway's version of {named}{more}."
