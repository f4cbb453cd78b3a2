"""Confined kernels on the nodes of a Ray cluster."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, get_args
from weakref import WeakValueDictionary

import anyio
from msgspec.structs import replace

from kernel_gateway.config.tables import ClusterSettings
from kernel_gateway.errors import HostError
from kernel_gateway.hosts.cluster.connect import joined
from kernel_gateway.hosts.cluster.protocol import NodeConfig
from kernel_gateway.hosts.interface import KernelLink, NodeReport
from kernel_gateway.hosts.languages import Languages, find_languages
from kernel_gateway.wire.launch import KernelSpec, Language, LauncherSpec

if TYPE_CHECKING:  # these import Ray, which has to be set up first
    from kernel_gateway.hosts.cluster.placement import RayPlacement
    from kernel_gateway.hosts.cluster.pool import NodePool

_STRAGGLER_SECONDS = 10


class RayHost:
    """The `RemoteHost` that runs confined kernels on the nodes of a Ray cluster."""

    def __init__(self, pool: "NodePool", wanted: tuple[Language, ...]) -> None:
        """Offers only what every node can do now, and requires it of later nodes, since models are told only once."""
        fit = pool.fit.values()
        self.proof = min(
            (each.proof for each in fit), key=lambda proof: (proof.tier == "namespaces", proof.landlock_abi)
        )
        refused = {language: why for each in fit for language, why in each.languages.refused.items()}
        refused |= find_languages(wanted).refused
        pool.needed = tuple(language for language in get_args(Language) if language not in refused)
        self.languages = Languages(pool.needed, refused)
        self._pool = pool
        self._placements: WeakValueDictionary[str, RayPlacement] = WeakValueDictionary()

    def placement(self, spec: KernelSpec) -> "RayPlacement":
        from kernel_gateway.hosts.cluster.placement import RayPlacement

        placement = RayPlacement(spec, self._pool.choose)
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

    async def nodes(self) -> list[NodeReport]:
        return await self._pool.reports()


@asynccontextmanager
async def ray_host(cluster: ClusterSettings, spec: LauncherSpec) -> AsyncIterator[RayHost]:
    """Joins the cluster and yields its host. Raises HostError unless some node proves its sandbox."""
    assert cluster.ray_address is not None
    async with joined(cluster.ray_address):
        from kernel_gateway.hosts.cluster.pool import NodePool

        failure = None
        async with anyio.create_task_group() as tasks:
            # A node has a temp folder of its own, and a mount may be in the one that it shares with other programs.
            private = tuple(path for path in spec.private_paths if path != tempfile.gettempdir())
            pool = NodePool(NodeConfig(replace(spec, private_paths=private), cluster.node_dir), tasks)
            try:
                while not pool.fit:
                    await pool.choose()
                    with anyio.move_on_after(_STRAGGLER_SECONDS):
                        await pool.reports()
            except HostError as error:
                failure = error
            else:
                tasks.start_soon(pool.watch)
                yield RayHost(pool, spec.languages)
            tasks.cancel_scope.cancel()
        if failure is not None:
            raise failure  # out here, so that it is in no exception group
