"""The running gateways of a state folder, and the standbys that are started when none of them will do."""

import os
import subprocess
import sys
import threading
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import anyio
from msgspec.structs import replace

from kernel_gateway.control.connection import ControlError, GoneError, ask, requested
from kernel_gateway.control.directory import GatewayAddress, GatewayDirectory
from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.control.requests import ControlRequest, ListSessions, Stay
from kernel_gateway.control.views import SessionView

_POLL_SECONDS = 5
_START_SECONDS, _STOP_SECONDS = 150, 10


class Gateways:
    """Finds and asks the running gateways of a state folder, and starts standbys."""

    def __init__(self, sessions: Path) -> None:
        """Looks for gateways in the state folder of `sessions`, which is the store's root."""
        self.directory = GatewayDirectory(sessions)
        self._state_dir = sessions.parent
        self._standbys: list[subprocess.Popen[bytes]] = []
        self._starting = anyio.Lock()
        self._stays = AsyncExitStack()
        self._staying_in: GatewayAddress | None = None

    async def ask_all(self, request: ControlRequest, kind: Any) -> list[tuple[GatewayAddress, Any]]:
        """Asks every gateway, and returns the answers that come in good time, newest gateway first.

        The traces of one that has died are removed.
        """
        addresses, answers = self.directory.addresses(), {}

        async def poll(address: GatewayAddress) -> None:
            with anyio.move_on_after(_POLL_SECONDS), suppress(ControlError):
                try:
                    answers[address] = await ask(address, request, kind)
                except GoneError:
                    self.directory.remove(address)

        async with anyio.create_task_group() as tasks:
            for address in addresses:
                tasks.start_soon(poll, address)
        return [(address, answers[address]) for address in addresses if address in answers]

    async def awake(self) -> list[tuple[GatewayAddress, list[SessionView]]]:
        return await self.ask_all(ListSessions(), list[SessionView])

    async def holder(self, handle: str) -> GatewayAddress | None:
        """Returns the gateway that has a session awake."""
        answers = await self.ask_all(ListSessions(handle), list[SessionView])
        held = (address for address, views in answers if any(view.handle == handle for view in views))
        return next(held, None)

    async def launched_as(
        self, launch: GatewayOptions, *, may_start_unconfined: bool, prefer: str | None = None
    ) -> GatewayAddress:
        """Finds or starts a gateway that has those options, so that a session stays under its own policy.

        `prefer` is a gateway's id.
        """
        startable = launch if may_start_unconfined else replace(launch, sandbox=True)
        async with self._starting:
            fitting = [address for address, _ in await self.awake() if address.gateway.launch in (launch, startable)]
            if fitting:
                return min(fitting, key=lambda address: (address.gateway.id != prefer, address.gateway.standby))
            return await self._start(startable)

    async def stay_in(self, address: GatewayAddress) -> None:
        """Keeps a standby that another client started from ending with it."""
        if address != self._staying_in:
            await self._stays.aclose()
            self._staying_in = address
            if address.gateway.standby:
                await self._stays.enter_async_context(requested(address, Stay()))

    async def aclose(self) -> None:
        """Tells this client's standbys to save their sessions and end, unless another client is staying in them."""
        await self._stays.aclose()
        standbys, self._standbys = self._standbys, []
        for process in standbys:
            assert process.stdin is not None
            process.stdin.close()
        for process in standbys:
            with suppress(subprocess.TimeoutExpired):
                await anyio.to_thread.run_sync(process.wait, _STOP_SECONDS)

    async def _start(self, launch: GatewayOptions) -> GatewayAddress:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "kernel_gateway.control.server.standby", str(self._state_dir)],
            env=os.environ | launch.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # out of reach of the signals that Jupyter sends to a kernel's group
        )
        self._standbys.append(process)
        threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie, whenever it ends
        assert process.stdout is not None
        with process.stdout:
            with anyio.move_on_after(_START_SECONDS) as waiting:
                await anyio.wait_readable(process.stdout)
            if waiting.cancelled_caught:
                process.kill()
                raise ControlError(f"No gateway could be started within {_START_SECONDS:g} s. The log may say why.")
            said = process.stdout.read().decode(errors="replace").strip()
        for address in self.directory.addresses():
            if address.gateway.id == said:
                return address
        raise ControlError(f"No gateway could be started. {said or 'The log says why.'}")
