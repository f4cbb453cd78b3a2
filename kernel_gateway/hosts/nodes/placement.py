"""Which node has a session's folders, and moving them to another."""

import hashlib
import logging
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, suppress

import anyio
from msgspec.structs import replace

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.nodes.client import NodeCall, NodeClient, NodeLostError
from kernel_gateway.hosts.nodes.link import RemoteLink
from kernel_gateway.hosts.nodes.package_sync import PackageSync
from kernel_gateway.wire.launch import KernelSpec

logger = logging.getLogger(__name__)

_RELEASE_SECONDS = 10

Choose = Callable[[Collection[NodeClient]], Awaitable[NodeClient]]


class NodePlacement:
    """The `Placement` of one session on a node."""

    def __init__(self, spec: KernelSpec, choose: Choose) -> None:
        """Starts on no node. `choose` returns a node other than those that it is given."""
        # The same on every node, so that a path that is held in a variable still leads to its file.
        self._name = hashlib.sha256(spec.workspace.encode(errors="replace")).hexdigest()[:32]
        self._spec = spec
        self._choose = choose
        self._node: NodeClient | None = None
        self._claim: NodeCall | None = None
        self._package_sync: PackageSync | None = None

    def open(self, spec: KernelSpec) -> AbstractAsyncContextManager[RemoteLink]:
        return RemoteLink(self._held()).running(self._name, spec)

    async def is_held(self) -> bool:
        with suppress(NodeLostError):
            return bool(await self._held().call("holds", self._name))
        return False

    async def move(self) -> None:
        await self.release()
        tried: list[NodeClient] = []
        failure: HostError | None = None
        while True:
            try:
                self._node = node = await self._choose(tried)
            except HostError as error:
                raise failure or error from None
            node.placements += 1
            self._claim = node.start("claim", self._name)
            try:
                await self._claim.result()
            except HostError as error:
                await self.release()
                tried.append(node)
                if not isinstance(error, NodeLostError):
                    logger.warning("%s took no session: %s", node.name, failure := error)
            else:
                self._package_sync = PackageSync(self._spec.packages, node, self._name) if self._spec.packages else None
                return

    async def send_packages(self) -> None:
        try:
            if self._package_sync is not None:
                await self._package_sync.update()
        except NodeLostError:
            pass  # its next node is sent them all
        except OSError as error:
            raise HostError(f"The gateway could not read the session's packages: {error.strerror}.") from None

    async def digest(self) -> bytes:
        if await self._held().call("is_empty", self._name):
            return b""
        async with self.open(replace(self._spec, packages="", language="python")) as link:
            return await link.digest()

    async def release(self) -> None:
        node, self._node, self._package_sync = self._node, None, None
        if node is not None and self._claim is not None:
            node.placements -= 1
            with anyio.move_on_after(_RELEASE_SECONDS, shield=True), suppress(HostError):
                await self._claim.result()  # it may still be under way
                await node.call("release", self._name)

    def _held(self) -> NodeClient:
        if self._node is None:
            raise NodeLostError("it is on none")
        return self._node
