"""Where a node comes from, when the gateway reaches it through a command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Protocol

from msgspec.structs import replace

from kernel_gateway.hosts.spec import linux_path
from kernel_gateway.wire.launch import LauncherSpec


class NodeSource(Protocol):
    """Gives the command that runs `kernel-gateway node` on some Linux system."""

    @property
    def name(self) -> str:
        """What messages call the node, such as "the Podman container". Models read it too."""

    async def command(self) -> Sequence[str]:
        """Returns the command. It is asked for before each start. Raises HostError if there is none yet."""

    def localize(self, spec: LauncherSpec) -> LauncherSpec:
        """Returns the spec for the node of the last command, with each mount's source where that node sees it."""


@dataclass(frozen=True)
class GivenCommand:
    """The `NodeSource` for a command in `sandbox.node`."""

    words: tuple[str, ...]

    @property
    def name(self) -> str:
        """Names only the program, since its arguments may hold a password."""
        return f"the node behind `{PurePath(self.words[0]).name}`"

    async def command(self) -> Sequence[str]:
        return self.words

    def localize(self, spec: LauncherSpec) -> LauncherSpec:
        """Names the gateway's files as WSL would, in case the command leads there and a mount holds them."""
        private, programs = (tuple(map(_in_wsl, paths)) for paths in (spec.private_paths, spec.programs))
        return replace(spec, private_paths=private, programs=programs)


def _in_wsl(path: str) -> str:
    return linux_path(path) if path[1:2] == ":" else path
