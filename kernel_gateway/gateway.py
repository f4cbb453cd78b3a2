"""The composition root, and the only place that picks a host."""

import logging
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from kernel_gateway.config.settings import Settings
from kernel_gateway.hosts.forkserver import ForkServer
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.sessions.workspaces import Workspaces
from kernel_gateway.wire.launch import LauncherSpec, Proved, Tier

if TYPE_CHECKING:
    from kernel_gateway.hosts.seam import KernelHost
    from kernel_gateway.sessions.registry import Registry
    from kernel_gateway.tools.broker import Broker

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gateway:
    settings: Settings
    sessions: "Registry"
    broker: "Broker"
    proof: Proved | None


@asynccontextmanager
async def open_gateway(
    settings: Settings, *, sandbox: bool = True, config_file: Path | None = None, keep_spare: bool = True
) -> AsyncIterator[Gateway]:
    """Raises HostError, before any server is started, if the sandbox cannot be proved."""
    async with AsyncExitStack() as stack:
        forks = stack.enter_context(closing(ForkServer(_launcher_spec(settings, config_file)))) if sandbox else None
        # Imported only now, so that the MCP SDK loads while the fork server does.
        from kernel_gateway.sessions.registry import Registry
        from kernel_gateway.tools.broker import Broker

        host = await _host(forks)
        workspaces = Workspaces(settings.state_dir, settings.limits.retention_days)
        credentials = Credentials()
        broker = await stack.enter_async_context(Broker(settings, credentials).running())
        registry = Registry.running(settings, host, broker, credentials, workspaces, keep_spare=keep_spare)
        yield Gateway(settings, await stack.enter_async_context(registry), broker, host.proof)


def _launcher_spec(settings: Settings, config_file: Path | None) -> LauncherSpec:
    sandbox = settings.sandbox
    private = settings.state_dir, config_file, *settings.imports, tempfile.gettempdir()
    return LauncherSpec(
        preload=sandbox.preload,
        tiers=get_args(Tier) if sandbox.tier == "auto" else (sandbox.tier,),
        max_landlock_abi=sandbox.max_landlock_abi,
        private_paths=tuple(os.path.realpath(path) for path in private if path),
    )


async def _host(forks: ForkServer | None) -> "KernelHost":
    if forks is None:
        from kernel_gateway.hosts.plain import PlainHost

        logger.warning(
            "NO SANDBOX (--no-sandbox): any code that a model sends can read your files and credentials, use the "
            "network and run programs as you, with no memory, process or disk limit."
        )
        return PlainHost()

    from kernel_gateway.hosts.local import LocalHost

    _allow_more_open_files()
    return LocalHost(forks, await forks.ready())


def _allow_more_open_files() -> None:
    """A session takes six, and the usual soft limit is 1,024."""
    import resource

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65_536), hard))
