"""The running gateways of a state folder, and the standbys that are started when none of them will do."""

import os
import subprocess
import sys
import threading
from contextlib import AsyncExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import msgspec
from msgspec.structs import replace

from kernel_gateway.config.file import own_settings
from kernel_gateway.control.connection import ControlError, GoneError, ask, requested
from kernel_gateway.control.directory import GatewayAddress, GatewayDirectory
from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.control.requests import ControlRequest, ListSessions, Stay
from kernel_gateway.control.views import GatewayView, SessionView
from kernel_gateway.errors import ConfigError
from kernel_gateway.system.processes import APART

_POLL_SECONDS, _RETRY_SECONDS = 5, 1
_START_SECONDS, _STOP_SECONDS = 150, 10


class Answers(NamedTuple):
    """What each gateway answered in good time, and the `silent` ones, which run but did not."""

    given: list[tuple[GatewayAddress, Any]]
    silent: list[GatewayAddress]


class _Standby(NamedTuple):
    """A standby that this client started, and the servers that its options stood for then."""

    process: subprocess.Popen[bytes]
    servers: object


class Gateways:
    """Finds and asks the running gateways of a state folder, and starts standbys."""

    def __init__(self, sessions: Path) -> None:
        """Looks for gateways in the state folder of `sessions`, which is the store's root."""
        self.directory = GatewayDirectory(sessions)
        self._state_dir = sessions.parent
        self._processes: list[subprocess.Popen[bytes]] = []
        self._standbys: dict[str, _Standby] = {}  # by id
        self._silent: list[GatewayAddress] = []
        self._starting = anyio.Lock()
        self._stays = AsyncExitStack()
        self._staying_in: GatewayAddress | None = None

    async def ask_all(self, request: ControlRequest, kind: Any, *, is_action: bool = False) -> Answers:
        """Asks every gateway, newest first. The traces of one that has died are removed.

        One that was silent the last time gets less time to answer a mere question, or it would slow every listing.
        """
        addresses, answers, gone = self.directory.addresses(), {}, set()

        async def poll(address: GatewayAddress) -> None:
            seconds = _RETRY_SECONDS if address in self._silent and not is_action else _POLL_SECONDS
            with anyio.move_on_after(seconds), suppress(ControlError):
                try:
                    answers[address] = await ask(address, request, kind)
                except GoneError:
                    self.directory.remove(address)
                    gone.add(address)

        async with anyio.create_task_group() as tasks:
            for address in addresses:
                tasks.start_soon(poll, address)
        self._silent = [address for address in addresses if address not in answers and address not in gone]
        return Answers([(address, answers[address]) for address in addresses if address in answers], self._silent)

    async def awake(self, handle: str | None = None) -> Answers:
        """Asks for the views of all the sessions that are awake, or of one."""
        return await self.ask_all(ListSessions(handle), list[SessionView])

    async def launched_as(
        self, launch: GatewayOptions, *, may_start_unconfined: bool, prefer: str | None = None
    ) -> GatewayAddress:
        """Finds or starts a gateway that has those options, so that a session stays under its own policy.

        `prefer` is a gateway's id.
        """
        startable = launch if may_start_unconfined else replace(launch, sandbox=True)
        async with self._starting:
            fitting = [
                address for address, _ in (await self.awake()).given if address.gateway.launch in (launch, startable)
            ]
            if fitting:
                return min(fitting, key=lambda address: (address.gateway.id != prefer, address.gateway.standby))
            return await self._start(startable)

    def is_outdated(self, gateway: GatewayView, launch: GatewayOptions) -> bool:
        """Tells whether a gateway is this client's standby, and has other servers than those options now give."""
        if (standby := self._standbys.get(gateway.id)) is None:
            return False
        return _servers_of(launch) not in (None, standby.servers)

    async def renew(self, gateway: GatewayView, launch: GatewayOptions) -> None:
        """Replaces a standby that is outdated. The old one ends once no notebook is using it."""
        async with self._starting:
            if self.is_outdated(gateway, launch):
                await self._start(launch)
                old = self._standbys.pop(gateway.id).process
                assert old.stdin is not None
                old.stdin.close()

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
        standbys, self._processes, self._standbys = self._processes, [], {}
        for process in standbys:
            assert process.stdin is not None
            process.stdin.close()
        for process in standbys:
            with suppress(subprocess.TimeoutExpired):
                await anyio.to_thread.run_sync(process.wait, _STOP_SECONDS)

    async def _start(self, launch: GatewayOptions) -> GatewayAddress:
        servers = _servers_of(launch)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "kernel_gateway.control.server.standby", str(self._state_dir)],
            env=os.environ | launch.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            **APART,  # out of reach of the signals that Jupyter sends to a kernel's group
        )
        self._processes.append(process)
        threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie, whenever it ends
        with anyio.move_on_after(_START_SECONDS) as waiting:
            said = await anyio.to_thread.run_sync(_first_words, process, abandon_on_cancel=True)
        if waiting.cancelled_caught:
            process.kill()
            raise ControlError(f"No gateway could be started within {_START_SECONDS:g} s. The log may say why.")
        for address in self.directory.addresses():
            if address.gateway.id == said:
                self._standbys[said] = _Standby(process, servers)
                return address
        raise ControlError(f"No gateway could be started. {said or 'The log says why.'}")


def _first_words(process: subprocess.Popen[bytes]) -> str:
    """Returns the one line of JSON that a standby prints. On Windows its launcher keeps the pipe open after that."""
    assert process.stdout is not None
    with process.stdout, suppress(msgspec.DecodeError):
        return msgspec.json.decode(process.stdout.readline(), type=str)
    return ""


def _servers_of(launch: GatewayOptions) -> object:
    """Returns the servers that those options stand for now, or None if their files are wrong."""
    with suppress(ConfigError, OSError):
        files = filter(None, [launch.config, *own_settings(launch.config_file).imports, *launch.servers])
        return _read_servers(launch, tuple(os.stat(file).st_mtime_ns for file in files if os.path.exists(file)))
    return None


@lru_cache(8)
def _read_servers(launch: GatewayOptions, _changed: tuple[int, ...]) -> object:
    """Reads them only when a file has changed, since reading logs its warnings each time."""
    return launch.settings().servers
