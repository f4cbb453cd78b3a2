"""A node in a container of Docker or Podman."""

import csv
import io
import os
import secrets
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import HostError
from kernel_gateway.hosts.prepared.engine import Engine, ask_engine
from kernel_gateway.hosts.prepared.environment import Environment, node_command
from kernel_gateway.hosts.prepared.image import PLACE, Image
from kernel_gateway.hosts.prepared.programs import ProgramError, output_of
from kernel_gateway.hosts.prepared.source import Progress
from kernel_gateway.system.clock import time_zone
from kernel_gateway.wire.launch import LauncherSpec, Mount

_NODE_MB = 512  # for the node, its fork server and the wardens
_REMOVE_SECONDS = 15


class Container:
    """The `Place` of a container that has no network, no capabilities and no host folder but `mounts`."""

    _engine: Engine

    def __init__(self, program: str, settings: Settings, environment: Environment, mounts: Sequence[Mount]) -> None:
        self._program = program
        self._title = Path(program).stem.capitalize()
        self._settings = settings
        self._mounts = mounts
        self._last_name: str | None = None
        self.name = f"the {self._title} container"
        self._image = Image(program, self._title, settings.sandbox.container.base_image, environment)

    async def is_prepared(self) -> bool:
        self._engine = await ask_engine(self._program, self._title)
        if not self._engine.can_limit:
            raise HostError(
                f"{self._title} cannot limit a container's memory and processes here. Without root, that needs cgroup "
                "v2 with the memory and pids controllers delegated to your user."
            )
        return await self._image.exists()

    async def prepare(self, folder: Path, progress: Progress) -> None:
        await self._image.build(self._engine, folder, progress)

    async def command(self) -> Sequence[str]:
        if self._last_name is not None:
            with suppress(ProgramError):  # it has gone by itself, unless its node hangs
                await output_of([self._program, "kill", self._last_name], _REMOVE_SECONDS)
        self._last_name = f"kernel-gateway-{os.getpid()}-{secrets.token_hex(4)}"
        entrypoint, *arguments = node_command(PLACE, time_zone())
        options = f"--name={self._last_name}", f"--entrypoint={entrypoint}", *self._options(), *self._sharing()
        return [self._program, "run", *options, self._image.name, *arguments]

    def localize(self, spec: LauncherSpec) -> LauncherSpec:
        """The engine puts each mount at its target, and lets the node make no namespaces."""
        mounts = tuple(Mount(each.target, each.target, each.writable) for each in spec.mounts)
        return replace(spec, mounts=mounts, tiers=("landlock",) if "landlock" in spec.tiers else spec.tiers)

    async def image_name(self, tag: str | None) -> str:
        """Returns the image's name, after giving it `tag` as a further name if there is one."""
        if tag is not None:
            await self._image.tag(tag)
        return tag or self._image.name

    def _options(self) -> Iterator[str]:
        yield from ("--rm", "--interactive", "--pull=never", "--no-healthcheck")
        yield "--log-driver=none"  # or the engine would store all that cells print and get from tools
        yield from ("--network=none", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--read-only")
        yield "--mount=type=volume,target=/tmp"  # the workspaces: on disk, and removed with the container
        yield from (f"--memory={self._memory_mb()}m", f"--memory-swap={self._memory_mb()}m")
        yield f"--pids-limit={self._settings.sandbox.container.processes}"
        yield from self._engine.resource_limits()
        if self._engine.is_podman:
            yield "--detach-keys="  # or two bytes in the stream would end it, even with no terminal
            yield from ("--http-proxy=false", "--no-hosts")

    def _memory_mb(self) -> int:
        least = self._settings.limits.memory_mb + _NODE_MB
        return self._settings.sandbox.container.memory_mb or max(least, self._engine.memory_bytes // 2 // 2**20)

    def _sharing(self) -> Iterator[str]:
        """Yields the mounts, and the user that stands for the gateway's own, who is to own what cells write."""
        if not self._mounts:
            return
        yield "--security-opt=label=disable"  # SELinux would need the person's files to be labelled anew
        if sys.platform == "win32" or self._engine.root_is_user:
            yield "--user=0:0"
        else:
            yield f"--user={os.getuid()}:{os.getgid()}"
            yield from (f"--group-add={group}" for group in os.getgroups())
        for mount in self._mounts:
            fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
            csv.writer(line := io.StringIO(), lineterminator="").writerow(fields + ["readonly"] * (not mount.writable))
            yield f"--mount={line.getvalue()}"
