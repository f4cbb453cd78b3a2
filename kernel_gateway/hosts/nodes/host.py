"""What every host of kernels on nodes does: it places each workspace on a node, and opens kernels there."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

from kernel_gateway.hosts.interface import KernelLink
from kernel_gateway.hosts.nodes.client import NodeClient
from kernel_gateway.hosts.nodes.placement import NodePlacement
from kernel_gateway.wire.interpreter import Interpreter
from kernel_gateway.wire.launch import KernelSpec


class NodeHost(ABC):
    """The part of a `RemoteHost` that does not depend on how nodes are reached."""

    is_confined = True  # a node that has not proved its sandbox is never chosen

    def __init__(self) -> None:
        self._placements: WeakValueDictionary[str, NodePlacement] = WeakValueDictionary()

    @abstractmethod
    async def choose(self, other_than: Collection[NodeClient] = ()) -> NodeClient:
        """Returns a node that has proved its sandbox. Raises HostError if there is none."""

    async def interpreter(self) -> Interpreter:
        """Returns the Python of one node. A cluster's nodes all have the same."""
        return await (await self.choose()).interpreter()

    def placement(self, spec: KernelSpec) -> NodePlacement:
        placement = NodePlacement(spec, self.choose)
        self._placements[spec.workspace] = placement
        return placement

    @asynccontextmanager
    async def open(self, spec: KernelSpec) -> AsyncIterator[KernelLink]:
        """Runs a kernel on its workspace's node. A workspace with no placement gets one for the kernel's lifetime."""
        async with AsyncExitStack() as stack:
            if (placement := self._placements.get(spec.workspace)) is None:
                placement = self.placement(spec)
                stack.callback(self._placements.pop, spec.workspace, None)
                stack.push_async_callback(placement.release)
                await placement.move()
                await placement.send_packages()
            yield await stack.enter_async_context(placement.open(spec))
