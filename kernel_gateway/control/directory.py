"""Where a state folder's gateways say how to reach them."""

import os
import socket
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from kernel_gateway.control.views import GatewayView

_TEMP_PREFIX = "kernel-gateway-control-"
_MAX_TEMP_BYTES = 50  # a socket's whole path may have 103
_WATCHED = "watched"
_WATCH_SECONDS = 90  # a browser lets a hidden tab poll once a minute


class GatewayAddress(msgspec.Struct, frozen=True):
    """How to reach a gateway. The key is in the state folder, so a way to the socket alone gives nothing."""

    gateway: GatewayView
    socket: str
    key: str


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

    def bind(self, sock: socket.socket, gateway_id: str) -> str:
        """Binds a gateway's control socket in the state folder or else the temp folder, and returns its path.

        No mount may hold either folder, so no kernel sees the socket.
        """
        self._prepare()
        try:
            sock.bind(path := str(self._folder / f"{gateway_id}.sock"))  # a service may have a /tmp of its own
        except OSError:  # the path is too long, or the file system has no sockets
            is_short = len(os.fsencode(tempfile.gettempdir())) <= _MAX_TEMP_BYTES
            sock.bind(path := os.path.join(tempfile.mkdtemp("", _TEMP_PREFIX, None if is_short else "/tmp"), "socket"))
        os.chmod(path, 0o600)
        return path

    def add(self, address: GatewayAddress) -> None:
        """Publishes a gateway's address. Call it once the socket is listening."""
        draft = self._path(address).with_suffix(".new")
        draft.touch(0o600)
        draft.write_bytes(msgspec.json.encode(address))
        draft.replace(self._path(address))

    def remove(self, address: GatewayAddress) -> None:
        with suppress(OSError):
            self._path(address).unlink(missing_ok=True)
            (path := Path(address.socket)).unlink()
            if path.parent != self._folder:
                path.parent.rmdir()

    def note_watcher(self) -> None:
        """Records that somebody is looking for calls to approve. It is a file, so that a later gateway knows too."""
        with suppress(OSError):
            self._prepare()
            (self._folder / _WATCHED).touch(0o600)

    def is_watched(self) -> bool:
        with suppress(OSError):
            return time.time() - (self._folder / _WATCHED).stat().st_mtime < _WATCH_SECONDS
        return False

    def _prepare(self) -> None:
        self._folder.mkdir(0o700, exist_ok=True)
        os.chmod(self._folder, 0o700)

    def _path(self, address: GatewayAddress) -> Path:
        return self._folder / f"{address.gateway.id}.json"
