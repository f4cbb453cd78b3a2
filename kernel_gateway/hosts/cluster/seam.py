"""What a session knows of a host whose kernels cannot see the state folder. Importing this does not import Ray."""

from typing import NamedTuple, Protocol, runtime_checkable

from kernel_gateway.hosts.seam import KernelHost
from kernel_gateway.wire.launch import KernelSpec


class NodeReport(NamedTuple):
    """`text` is one sentence or more that names the node."""

    is_refused: bool
    text: str


class Berth(Protocol):
    """A session's own folders on one node. While it is held, that is where the session's kernels start."""

    async def is_held(self) -> bool:
        """Asks the node."""

    async def move(self) -> None:
        """To empty folders on a node that is alive. Raises HostError, as the next two do."""

    async def send_packages(self) -> None:
        """Makes the node's copy equal to the gateway's."""

    async def digest(self) -> bytes:
        """The SHA-256 of what the `pack` chore would send, or nothing if the workspace is empty."""

    async def release(self) -> None:
        """Ends its kernels and erases its folders."""


@runtime_checkable
class RemoteHost(KernelHost, Protocol):
    def berth(self, spec: KernelSpec) -> Berth:
        """For all kernels that have this workspace. It is on no node until it is moved."""

    async def nodes(self) -> list[NodeReport]:
        """Waits for those that are still starting."""
