"""An upstream server that is kept connected, from when it is run until it is stopped."""

from pathlib import Path

import anyio

from kernel_gateway.config.servers import Server
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools.upstreams.local_client import LocalClient
from kernel_gateway.tools.upstreams.origin import Origin
from kernel_gateway.tools.upstreams.supervisor import Health, Supervisor
from kernel_gateway.tools.upstreams.tool_list import ReadyServer
from kernel_gateway.tools.upstreams.upstream import Upstream

_WAIT_SECONDS = 25  # under a cell's default timeout, so that the cell learns why


class SupervisedUpstream(Upstream):
    """A server with one connection. `caller` is the remote caller whose own connection it is, if any."""

    def __init__(
        self,
        name: str,
        python_name: str,
        server: Server,
        state_dir: Path,
        credentials: Credentials,
        local: LocalClient,
        caller: str | None = None,
    ) -> None:
        super().__init__(name, python_name, server)
        self._supervisor = Supervisor(name, python_name, server, state_dir, credentials, local, caller)

    @property
    def current(self) -> ReadyServer | None:
        return self._supervisor.current

    @property
    def health(self) -> Health:
        return self._supervisor.health

    @property
    def last_stderr(self) -> list[str]:
        return self._supervisor.stderr.last_lines

    async def run(self) -> None:
        """Keeps the server connected until it is stopped or cancelled."""
        await self._supervisor.run()

    def stop(self) -> None:
        self._supervisor.stop()

    async def open(self) -> None:
        """Does nothing, since `run` has started to connect."""

    async def settled(self) -> None:
        if self.health.state == "starting":
            await self._supervisor.next_outcome()

    async def connection(self, origin: Origin | None = None) -> ReadyServer:
        if connection := self.current:
            await connection.relisting.wait_until_current()  # a tool that the last call added can be called next
        if self.current is None and self.health.state != "off":
            with anyio.move_on_after(_WAIT_SECONDS):
                await self._supervisor.next_outcome()
        if origin and (connection := self.current) and connection.messages.roots.are_kept:
            await connection.messages.roots.update(connection.client, origin)
        if (connection := self.current) is None:
            raise self._unavailable(
                self.health.reason or f"it is still starting, and has not answered in {_WAIT_SECONDS} s"
            )
        return connection
