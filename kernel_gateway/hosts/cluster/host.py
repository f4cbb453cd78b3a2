"""Confined kernels on the nodes of a Ray cluster."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, get_args

import anyio

from kernel_gateway.config.tables import ClusterSettings
from kernel_gateway.errors import HostError
from kernel_gateway.hosts.cluster.connect import joined
from kernel_gateway.hosts.interface import NodeReport
from kernel_gateway.hosts.languages import Languages, find_languages
from kernel_gateway.hosts.nodes.client import NodeClient
from kernel_gateway.hosts.nodes.host import NodeHost
from kernel_gateway.hosts.nodes.protocol import node_config
from kernel_gateway.wire.launch import Language, LauncherSpec

if TYPE_CHECKING:  # this imports Ray, which has to be set up first
    from kernel_gateway.hosts.cluster.pool import NodePool

_STRAGGLER_SECONDS = 10


class RayHost(NodeHost):
    """The `RemoteHost` that runs confined kernels on the nodes of a Ray cluster."""

    def __init__(self, pool: "NodePool", wanted: tuple[Language, ...]) -> None:
        """Offers only what every node can do now, and requires it of later nodes, since models are told only once."""
        super().__init__()
        fit = pool.fit.values()
        self.proof = min(
            (each.proof for each in fit), key=lambda proof: (proof.tier == "namespaces", proof.landlock_abi)
        )
        refused = {language: why for each in fit for language, why in each.languages.refused.items()}
        refused |= find_languages(wanted).refused
        pool.needed = tuple(language for language in get_args(Language) if language not in refused)
        self.languages = Languages(pool.needed, refused)
        self._pool = pool

    async def choose(self, other_than: Collection[NodeClient] = ()) -> NodeClient:
        return await self._pool.choose(other_than)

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
            pool = NodePool(node_config(spec, cluster.node_dir), tasks)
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
            finally:
                pool.close()
            tasks.cancel_scope.cancel()
        if failure is not None:
            raise failure  # out here, so that it is in no exception group
