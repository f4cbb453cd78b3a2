"""A client's request, while it waits for a cell."""

import asyncio

from mcp_types import ClientCapabilities, ElicitationCapability, FormElicitationCapability, UrlElicitationCapability
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from kernel_gateway.server.caller import Caller, Context
from kernel_gateway.server.progress import Progress

_MODES = {
    "form": ClientCapabilities(elicitation=ElicitationCapability(form=FormElicitationCapability())),
    "url": ClientCapabilities(elicitation=ElicitationCapability(url=UrlElicitationCapability())),
}


class WaitingRequest:
    """One request that waits for a cell, and carries its progress and questions to the client meanwhile."""

    def __init__(self, caller: Caller, ctx: Context, progress: Progress, arrived: float) -> None:
        self.ctx = ctx
        self.progress = progress
        self.arrived = arrived
        self.is_modern = ctx.protocol_version in MODERN_PROTOCOL_VERSIONS
        self._caller = caller
        self._was_dropped: bool | None = None
        self._woken: asyncio.Future[None] | None = None

    @property
    def connection(self) -> str | None:
        return self._caller.connection_id(self.ctx)

    @property
    def address(self) -> str | None:
        return self._caller.address(self.ctx)

    @property
    def is_dropped(self) -> bool:
        """Whether the client stopped listening while it waited. Up to 2025-11-25, that does not cancel a request."""
        return self._caller.has_hung_up(self.ctx) if self._was_dropped is None else self._was_dropped

    def can_elicit(self, mode: str) -> bool:
        return self.ctx.session.check_client_capability(_MODES[mode])

    async def wait(self, deadline: float) -> None:
        """Waits until the deadline, or until it is woken."""
        loop = asyncio.get_running_loop()  # every cell waits here, and a cancel scope takes several times as long
        self._woken, timer = loop.create_future(), loop.call_at(deadline, self.wake)
        try:
            await self._woken
        finally:
            timer.cancel()

    def wake(self) -> None:
        if self._woken is not None and not self._woken.done():
            self._woken.set_result(None)

    def end(self) -> None:
        self._was_dropped = self.is_dropped
