"""The composition root, and the only place that picks a host."""

import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import ConfigError
from kernel_gateway.hosts.forkserver import ForkServer
from kernel_gateway.hosts.launching import launcher_spec
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.logs import masked_logs
from kernel_gateway.wire.launch import Language, LauncherSpec, Mount, Proved

if TYPE_CHECKING:
    from kernel_gateway.hosts.interface import KernelHost
    from kernel_gateway.packages.installer import Installer
    from kernel_gateway.sessions.registry import SessionRegistry
    from kernel_gateway.tools.broker import Broker

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gateway:
    settings: Settings
    sessions: "SessionRegistry"
    broker: "Broker"
    installer: "Installer"
    proof: Proved | None
    mounts: tuple[Mount, ...]
    languages: tuple[Language, ...]


@asynccontextmanager
async def open_gateway(
    settings: Settings, *, sandbox: bool = True, config_file: Path | None = None, keep_spare: bool = True
) -> AsyncIterator[Gateway]:
    """Raises HostError, before any server is started, if the sandbox cannot be proved."""
    async with AsyncExitStack() as stack:
        spec = launcher_spec(settings, config_file)
        is_cluster = settings.cluster.ray_address is not None
        if is_cluster and not sandbox:
            raise ConfigError("--no-sandbox cannot be used with cluster.ray_address: a cell could take the cluster.")
        forks = stack.enter_context(closing(ForkServer(spec))) if sandbox and not is_cluster else None
        # Imported only now, so that the MCP SDK loads while the fork server does.
        from kernel_gateway.journal.store import SessionStore
        from kernel_gateway.journal.token_numbers import TokenNumbers
        from kernel_gateway.packages.installer import Installer
        from kernel_gateway.sessions.registry import SessionRegistry
        from kernel_gateway.sessions.services import Services
        from kernel_gateway.tools.broker import Broker

        host = await (stack.enter_async_context(_cluster(settings, spec)) if is_cluster else _host(forks, spec))
        store = SessionStore(settings.state_dir, settings.limits.retention_days)
        numbers = stack.enter_context(closing(TokenNumbers(settings.state_dir, store)))
        credentials = Credentials()
        stack.enter_context(masked_logs(settings.pii, credentials))
        broker = await stack.enter_async_context(Broker(settings, credentials).running())
        installer = Installer(settings)
        services = partial(Services, settings, host, broker, credentials, installer, store, numbers)
        sessions = await stack.enter_async_context(SessionRegistry.running(services, keep_spare=keep_spare))
        yield Gateway(settings, sessions, broker, installer, host.proof, spec.mounts, host.languages.available)


def _cluster(settings: Settings, spec: LauncherSpec) -> AbstractAsyncContextManager["KernelHost"]:
    from kernel_gateway.hosts.cluster.host import ray_host

    return ray_host(settings.cluster, spec)


async def _host(forks: ForkServer | None, spec: LauncherSpec) -> "KernelHost":
    if forks is None:
        from kernel_gateway.hosts.plain import PlainHost

        logger.warning(
            "NO SANDBOX (--no-sandbox): any code that a model sends can read your files and credentials, use the "
            "network and run programs as you, with no memory, process or disk limit."
        )
        return PlainHost(spec=spec)

    from kernel_gateway.hosts.local import LocalHost

    return LocalHost(forks, await forks.ready())
