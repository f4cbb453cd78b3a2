"""Which places this machine has for a node, in what order they are tried, and what to say if there is none."""

import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import anyio
from msgspec.structs import replace

from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import HostError
from kernel_gateway.hosts.nodes.command_host import CommandHost, command_host
from kernel_gateway.hosts.prepared.container import Container
from kernel_gateway.hosts.prepared.environment import Download, Environment
from kernel_gateway.hosts.prepared.mounts import checked_mounts
from kernel_gateway.hosts.prepared.programs import find_program
from kernel_gateway.hosts.prepared.source import Place, PreparedSource, prepare_once, print_step
from kernel_gateway.hosts.prepared.wsl import Wsl
from kernel_gateway.wire.deno import find_deno
from kernel_gateway.wire.launch import LauncherSpec

_GET_WSL = "To get a distribution that works, run `wsl --install Ubuntu-24.04`. Docker Desktop or Podman will do too."
_GET_ENGINE = {
    "darwin": "Install Docker Desktop, or run `brew install podman && podman machine init --now`",
    "win32": "Install Docker Desktop or Podman",
}
_GET_ENGINE_ELSEWHERE = "Install Podman or Docker"
_THEN = "Then run `kernel-gateway doctor`. Or pass --no-sandbox, which gives every cell your files and your network."


@asynccontextmanager
async def prepared_host(
    settings: Settings, spec: LauncherSpec, download: Download, *, may_wait: bool, local_refusal: str = ""
) -> AsyncIterator[CommandHost]:
    """Yields the host of a node in WSL or in a container. Raises HostError if this machine has neither.

    With `may_wait`, it first waits for the node to be prepared. `local_refusal` is why this Linux has no sandbox.
    """
    wsl = find_program("wsl.exe") if _may_use_wsl(settings) else None
    engines = [] if settings.sandbox.node == "wsl" else _engines(settings)
    explain = partial(_refusal, settings, local_refusal, bool(engines))
    if not (programs := [*filter(None, [wsl]), *engines]):
        raise HostError(explain([]))
    mounts = checked_mounts(spec, programs)
    environment = _environment(settings, download)
    places: list[Place] = [Wsl(wsl, settings.sandbox.wsl_distribution, environment, mounts)] if wsl else []
    places += [Container(program, settings, environment, mounts) for program in engines]
    failure = None
    async with anyio.create_task_group() as tasks:
        source = PreparedSource(places, settings.state_dir, explain, tasks)
        try:
            if may_wait:
                await source.prepared()
        except HostError as error:
            failure = error
        else:
            # The gateway's own paths have been checked, and mean nothing on the node.
            async with command_host(source, replace(spec, mounts=mounts, private_paths=(), programs=())) as host:
                yield host
        tasks.cancel_scope.cancel()
    if failure is not None:
        raise failure  # out here, so that it is in no exception group


async def build_image(settings: Settings, download: Download, tag: str | None) -> str:
    """Builds the node's image with the first engine that works, unless it has it. Returns the image's name."""
    reasons = []
    for program in _engines(settings):
        container = Container(program, settings, _environment(settings, download), mounts=())
        try:
            await prepare_once(container, settings.state_dir, partial(print_step, container.name))
            return await container.image_name(tag)
        except HostError as error:
            reasons.append(str(error))
    raise HostError("\n".join(reasons) or f"{_no_engine(settings)} {_get_engine()}.")


def _may_use_wsl(settings: Settings) -> bool:
    return settings.sandbox.node == "wsl" or (settings.sandbox.node == "auto" and sys.platform == "win32")


def _engines(settings: Settings) -> list[str]:
    names = [settings.sandbox.container.engine] if settings.sandbox.container.engine else ["docker", "podman"]
    return list(filter(None, map(find_program, names)))


def _environment(settings: Settings, download: Download) -> Environment:
    has_typescript = "typescript" in settings.runtimes.languages and find_deno() is not None
    return Environment(download, settings.sandbox.preload, has_typescript=has_typescript)


def _refusal(settings: Settings, local_refusal: str, has_engine: bool, reasons: Sequence[str]) -> str:
    """Says why no code will run, and the shortest way forward. `reasons` has one for each place that was tried."""
    if local_refusal:
        return "\n".join([local_refusal, *(f"A container was tried too. {reason}" for reason in reasons)])
    lines = ["No code will run, because kernels need a Linux sandbox, and none could be set up.", *reasons]
    ways = []
    if _may_use_wsl(settings) and not has_engine:
        ways.append(_GET_WSL if reasons else f"WSL was not found. {_GET_WSL}")
    elif not has_engine:
        ways.append(f"{_no_engine(settings)} {_get_engine()}.")
    return "\n".join([*lines, *ways, _THEN])


def _no_engine(settings: Settings) -> str:
    if chosen := settings.sandbox.container.engine:
        return f"{chosen} (sandbox.container.engine) was not found."
    return "Neither Docker nor Podman was found."


def _get_engine() -> str:
    return _GET_ENGINE.get(sys.platform, _GET_ENGINE_ELSEWHERE)
