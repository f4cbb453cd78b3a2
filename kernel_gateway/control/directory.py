"""Where a state folder's gateways say how to reach them."""

import socket
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from kernel_gateway.control.views import GatewayView
from kernel_gateway.system import files, sockets
from kernel_gateway.system.processes import is_running

_WATCHED = "watched"
_WATCH_SECONDS = 90  # a browser lets a hidden tab poll once a minute


class GatewayAddress(msgspec.Struct, frozen=True):
    """How to reach a gateway. The key is in the state folder, so a way to the socket alone gives nothing."""

    gateway: GatewayView
    socket: str
    key: str
    since: float = 0  # a time at which it was running

    def is_process_running(self) -> bool:
        return is_running(self.gateway.pid, self.since or time.time())


class GatewayDirectory:
    """The folder in which each running gateway leaves its address."""

    def __init__(self, sessions: Path) -> None:
        """Uses the folder beside `sessions`, which is the store's root."""
        self._folder = sessions.with_name("gateways")

    def addresses(self) -> list[GatewayAddress]:
        """Returns the gateways' addresses, newest first. Some may be stale."""
        found = []
        for path in self._folder.glob("*.json"):
            with suppress(OSError, msgspec.DecodeError):
                found.append((path.stat().st_mtime, msgspec.json.decode(path.read_bytes(), type=GatewayAddress)))
        return [address for _, address in sorted(found, key=lambda pair: -pair[0])]

    def listen(self, gateway_id: str) -> tuple[socket.socket, str]:
        """Opens a gateway's control socket, and returns it with its address.

        A unix socket is in the state folder or else the temp folder. No mount may hold either, so no kernel sees it.
        """
        files.private_folder(self._folder)
        return sockets.listen(self._folder / f"{gateway_id}.sock")  # a service may have a /tmp of its own

    def add(self, address: GatewayAddress) -> None:
        """Publishes a gateway's address. Call it once the socket is listening."""
        draft = self._path(address).with_suffix(".new")
        draft.touch(0o600)
        draft.write_bytes(msgspec.json.encode(address))
        files.replace(draft, self._path(address))

    def remove(self, address: GatewayAddress) -> None:
        with suppress(OSError):
            files.remove(self._path(address))
        sockets.remove(address.socket)

    def note_watcher(self) -> None:
        """Records that somebody is looking for calls to approve. It is a file, so that a later gateway knows too."""
        with suppress(OSError):
            files.private_folder(self._folder)
            (self._folder / _WATCHED).touch(0o600)

    def is_watched(self) -> bool:
        with suppress(OSError):
            return time.time() - (self._folder / _WATCHED).stat().st_mtime < _WATCH_SECONDS
        return False

    def _path(self, address: GatewayAddress) -> Path:
        return self._folder / f"{address.gateway.id}.json"
