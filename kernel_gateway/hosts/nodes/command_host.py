"""Confined kernels on the one node that a command runs."""

import logging
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint
from msgspec.structs import replace

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.interface import NodeReport
from kernel_gateway.hosts.languages import find_languages
from kernel_gateway.hosts.nodes.client import NodeClient, NodeLostError
from kernel_gateway.hosts.nodes.command_client import CommandClient
from kernel_gateway.hosts.nodes.host import NodeHost
from kernel_gateway.hosts.nodes.protocol import NodeCapabilities, NodeConfig, node_config
from kernel_gateway.hosts.nodes.source import NodeSource
from kernel_gateway.hosts.spec import certificate_environment
from kernel_gateway.network.allowlist import Allowlist
from kernel_gateway.wire.launch import LauncherSpec, Proved

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1  # until then, a failed start answers for whoever asks next
_MAX_TRIES = 3  # for one placement, since a node that dies at each start would be started for ever


class _Run:
    """One run of the command. Once `is_decided` is set, it has capabilities or a failure."""

    def __init__(self, name: str) -> None:
        self.node = CommandClient(name)
        self.is_decided = anyio.Event()
        self.capabilities: NodeCapabilities | None = None
        self.failure = ""
        self.good_until = float("inf")

    @property
    def is_over(self) -> bool:
        return self.node.is_lost if self.capabilities else anyio.current_time() > self.good_until


class CommandHost(NodeHost):
    """The `RemoteHost` whose node a command runs. It starts the node at once, and again when a lost one is needed.

    Nothing waits for the node but what needs a kernel, so the languages are offered before the node has been asked.
    """

    def __init__(self, source: NodeSource, config: NodeConfig, tasks: TaskGroup) -> None:
        super().__init__()
        self.languages = find_languages(config.launcher.languages, on_node=True)
        self._source = source
        self._config = config
        self._tasks = tasks
        self._run = self._start(last_failure="")

    @property
    def proof(self) -> Proved | None:
        return self._run.capabilities.proof if self._run.capabilities else None

    async def choose(self, other_than: Collection[NodeClient] = ()) -> NodeClient:
        run, _ = await self._ready()
        if run.node in other_than or len(other_than) >= _MAX_TRIES:
            raise HostError(f"No kernel can start, because {self._source.name} keeps failing.")
        return run.node

    async def nodes(self) -> list[NodeReport]:
        try:
            run, capabilities = await self._ready()
        except HostError as error:
            return [NodeReport(True, str(error))]
        text = f"Kernels run on {run.node.name}, which has proved the {capabilities.proof.tier} tier."
        return [NodeReport(False, text + self._remarks(run.node, capabilities))]

    async def _ready(self) -> tuple[_Run, NodeCapabilities]:
        if self._run.is_over:
            self._run = self._start(self._run.failure)
        await (run := self._run).is_decided.wait()
        if run.capabilities is None:
            raise HostError(run.failure)
        return run, run.capabilities

    def _start(self, last_failure: str) -> _Run:
        self._tasks.start_soon(self._hold, run := _Run(self._source.name), last_failure)
        return run

    async def _hold(self, run: _Run, last_failure: str) -> None:
        node = run.node
        try:
            run.capabilities = await self._prove(node)
            run.is_decided.set()
            if rules := self._config.launcher.network:
                from kernel_gateway.hosts.nodes.sockets import NodeSockets  # slow to load, and seldom needed

                self._tasks.start_soon(NodeSockets(node, Allowlist(rules)).serve)
            if remarks := self._remarks(node, run.capabilities):
                logger.warning("Kernels run on %s.%s", node.name, remarks)
            await node.watch()
            logger.warning("Lost %s: %s. It is started again when a session needs it.", node.name, node.loss)
        except HostError as error:
            run.failure, run.good_until = str(error), anyio.current_time() + _RETRY_SECONDS
            if run.failure != last_failure:
                logger.warning("%s", run.failure)
        finally:
            run.failure = run.failure or "The gateway is stopping."
            run.is_decided.set()
            await node.close()

    async def _prove(self, node: CommandClient) -> NodeCapabilities:
        command = await self._source.command()
        launcher = self._source.localize(self._config.launcher)
        try:
            await node.connect(command)
            return await node.prove(replace(self._config, launcher=launcher))
        except NodeLostError as error:
            raise HostError(f"No code can run, because {node.name} did not start: {error.detail}.") from None
        except HostError as error:
            raise HostError(f"No code can run on {node.name}. {error}") from None

    def _remarks(self, node: CommandClient, capabilities: NodeCapabilities) -> str:
        """Returns a sentence on each thing that the person may want to put right."""
        refused = capabilities.languages.refused
        text = "".join(f" It cannot run {it}. {refused[it]}" for it in self.languages.available if it in refused)
        return text + (node.banner and f' Its command first printed "{node.banner}", which was skipped.')


@asynccontextmanager
async def command_host(
    source: NodeSource, spec: LauncherSpec, node_dir: str | None = None
) -> AsyncIterator[CommandHost]:
    """Yields a host whose node is starting. The node ends with the block."""
    config = node_config(spec, node_dir)
    if spec.network and (bundle := certificate_environment().get("SSL_CERT_FILE")):
        config = replace(config, certificates=Path(bundle).read_bytes())
    async with anyio.create_task_group() as tasks:
        host = CommandHost(source, config, tasks)
        await checkpoint()  # so that the node loads while the gateway does
        yield host
        tasks.cancel_scope.cancel()
