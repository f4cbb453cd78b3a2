"""Builds a gateway from its settings. This is the only place that picks a host and a kind of workspace."""

import hashlib
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kernel_gateway.config.places import open_project, repository_of
from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import ConfigError, NoSandboxError
from kernel_gateway.hosts.local.forkserver import ForkServer
from kernel_gateway.hosts.spec import launcher_spec
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.logs import masked_logs
from kernel_gateway.system.processes import CAN_CONFINE
from kernel_gateway.wire.launch import Language, LauncherSpec, Mount

if TYPE_CHECKING:
    from kernel_gateway.hosts.interface import KernelHost
    from kernel_gateway.journal.store import SessionStore
    from kernel_gateway.packages.installer import Installer
    from kernel_gateway.sessions.approvals import Approvals
    from kernel_gateway.sessions.operators import Operators
    from kernel_gateway.sessions.registry import SessionRegistry
    from kernel_gateway.sessions.workspace.interface import MakeWorkspace
    from kernel_gateway.tools.broker import Broker
    from kernel_gateway.tools.upstreams.local_client import Clients
    from kernel_gateway.tracing import Tracing

logger = logging.getLogger(__name__)


@dataclass
class Gateway:
    """The parts of a running gateway that its servers and commands use."""

    settings: Settings
    sessions: "SessionRegistry"
    broker: "Broker"
    host: "KernelHost"
    installer: "Installer"
    store: "SessionStore"
    credentials: Credentials
    approvals: "Approvals"
    operators: "Operators"
    mounts: tuple[Mount, ...]
    tracing: "Tracing | None"

    @property
    def is_confined(self) -> bool:
        return self.host.is_confined

    @property
    def languages(self) -> tuple[Language, ...]:
        return self.host.languages.available

    def reload(self, settings: Settings) -> None:
        """Takes settings that differ from its own only in the policy, and in who may call and how much."""
        self.settings = settings
        self.broker.reload(settings)
        self.sessions.reload(settings.http)
        self.approvals.refuse_denied()

    async def refusal(self) -> str | None:
        """Waits for the host's nodes to start. Returns why none can run kernels, if that is so."""
        from kernel_gateway.hosts.interface import RemoteHost

        nodes = await self.host.nodes() if isinstance(self.host, RemoteHost) else []
        return nodes[0].text if nodes and all(node.is_refused for node in nodes) else None


@asynccontextmanager
async def open_gateway(
    settings: Settings,
    *,
    sandbox: bool = True,
    config_file: Path | None = None,
    keep_spare: bool = True,
    host: "KernelHost | None" = None,
    clients: "Clients" = "none",
    is_server: bool = False,
) -> AsyncIterator[Gateway]:
    """Runs a gateway for the block, on the given host or else on the one that the settings call for.

    Raises HostError, before any server is started, if the sandbox cannot be proved. A node that a command runs starts
    in the background, and what needs a kernel gets that error instead. A node that has to be prepared is waited for,
    unless `is_server` says that a client is waiting.
    """
    async with AsyncExitStack() as stack:
        tracing = None
        if is_server and settings.tracing.endpoint:  # first, so that it is closed after the sessions have been saved
            from kernel_gateway.tracing import Tracing

            tracing = stack.enter_context(closing(Tracing(settings.tracing.endpoint)))
        spec = launcher_spec(settings, config_file)
        is_cluster, node = settings.cluster.ray_address is not None, settings.sandbox.node
        if is_cluster and not sandbox:
            raise ConfigError("--no-sandbox cannot be used with cluster.ray_address: a cell could take the cluster.")
        if is_cluster and node != "auto":
            raise ConfigError("sandbox.node and cluster.ray_address both say where kernels run. Leave out one.")
        if host is None and sandbox and isinstance(node, tuple):
            host = await stack.enter_async_context(_node(node, settings, spec))
        prepared = partial(_prepared, settings, spec, may_wait=not is_server)
        is_local = node == "local" or (node == "auto" and CAN_CONFINE)
        if host is None and sandbox and not (is_cluster or is_local):
            host = await stack.enter_async_context(prepared())
        forks = stack.enter_context(closing(ForkServer(spec))) if sandbox and not (is_cluster or host) else None
        # Imported only now, so that the MCP SDK loads while the fork server does.
        from kernel_gateway.hosts.interface import RemoteHost
        from kernel_gateway.journal.store import SessionStore
        from kernel_gateway.journal.token_numbers import TokenNumbers
        from kernel_gateway.packages.installer import Installer
        from kernel_gateway.sessions.approvals import Approvals
        from kernel_gateway.sessions.operators import Operators
        from kernel_gateway.sessions.registry import SessionRegistry
        from kernel_gateway.sessions.services import Services
        from kernel_gateway.tools.broker import Broker

        if host is None:
            try:
                host = await (stack.enter_async_context(_cluster(settings, spec)) if is_cluster else _host(forks, spec))
            except NoSandboxError as refusal:
                is_narrowed = settings.sandbox.tier != "auto" or settings.sandbox.max_landlock_abi
                if node != "auto" or is_narrowed:  # those settings would refuse a container's sandbox too
                    raise
                host = await stack.enter_async_context(prepared(local_refusal=str(refusal)))
        store = SessionStore(settings.state_dir, settings.limits.given_retention_days)
        numbers = stack.enter_context(closing(TokenNumbers(settings.state_dir, store)))
        credentials = Credentials()
        stack.enter_context(masked_logs(settings.pii, credentials))
        broker = await stack.enter_async_context(Broker(settings, credentials, clients).running())
        installer = Installer(settings, host.interpreter if isinstance(host, RemoteHost) else None)
        approvals, operators = Approvals(), Operators()
        services = Services(
            settings=settings,
            config_file=config_file,
            mounts=spec.mounts,
            scope=_scope(settings, config_file, sandbox),
            host=host,
            make_workspace=_workspace_for(host),
            broker=broker,
            credentials=credentials,
            installer=installer,
            store=store,
            token_numbers=numbers,
            approvals=approvals,
            operators=operators,
        )
        sessions = await stack.enter_async_context(SessionRegistry.running(services, keep_spare=keep_spare))
        yield Gateway(
            settings, sessions, broker, host, installer, store, credentials, approvals, operators, spec.mounts, tracing
        )


def _scope(settings: Settings, config_file: Path | None, sandbox: bool) -> str:
    """Returns a digest of the open project and of where the settings come from. Editing a file does not change it."""
    project = open_project("CLAUDE_PROJECT_DIR")
    files = [project and (repository_of(project) or project), config_file, *settings.imports]
    return hashlib.sha256(ascii([sandbox, *(file and str(file.resolve()) for file in files)]).encode()).hexdigest()[:32]


def _workspace_for(host: "KernelHost") -> "MakeWorkspace":
    from kernel_gateway.hosts.interface import RemoteHost
    from kernel_gateway.sessions.workspace.local import LocalWorkspace

    if not isinstance(host, RemoteHost):
        return LocalWorkspace
    from kernel_gateway.sessions.workspace.remote import RemoteWorkspace

    return partial(RemoteWorkspace, host)


def _cluster(settings: Settings, spec: LauncherSpec) -> AbstractAsyncContextManager["KernelHost"]:
    from kernel_gateway.hosts.cluster.host import ray_host

    return ray_host(settings.cluster, spec)


def _node(
    command: tuple[str, ...], settings: Settings, spec: LauncherSpec
) -> AbstractAsyncContextManager["KernelHost"]:
    from kernel_gateway.hosts.nodes.command_host import command_host
    from kernel_gateway.hosts.nodes.source import GivenCommand

    return command_host(GivenCommand(command), spec, settings.cluster.node_dir)


def _prepared(
    settings: Settings, spec: LauncherSpec, *, may_wait: bool, local_refusal: str = ""
) -> AbstractAsyncContextManager["KernelHost"]:
    from kernel_gateway.hosts.prepared.choice import prepared_host
    from kernel_gateway.packages.libraries import download_libraries

    download = partial(download_libraries, settings.packages)
    return prepared_host(settings, spec, download, may_wait=may_wait, local_refusal=local_refusal)


async def _host(forks: ForkServer | None, spec: LauncherSpec) -> "KernelHost":
    if forks is None:
        from kernel_gateway.hosts.unconfined.python import UnconfinedHost

        logger.warning(
            "NO SANDBOX (--no-sandbox): any code that a model sends can read your files and credentials, use the "
            "network and run programs as you, with no memory, process or disk limit."
        )
        return UnconfinedHost(spec=spec)

    from kernel_gateway.hosts.local.host import LocalHost

    return LocalHost(forks, await forks.ready())
