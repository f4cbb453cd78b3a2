"""Where a state folder's gateways say how to reach them. A socket's path is too short to be in that folder itself."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from kernel_gateway.control.views import GatewayView

SOCKET_FOLDER_PREFIX = "kernel-gateway-control-"

_WATCHED = "watched"
_WATCH_SECONDS = 90  # a browser lets a hidden tab poll once a minute


class Address(msgspec.Struct, frozen=True):
    """The key is in the state folder, so a way to the socket alone gives nothing."""

    gateway: GatewayView
    socket: str
    key: str


class Directory:
    def __init__(self, sessions: Path) -> None:
        """`sessions` is the store's root."""
        self._folder = sessions.with_name("gateways")

    def addresses(self) -> list[Address]:
        """Newest first. Some may be stale."""
        found = []
        for path in self._folder.glob("*.json"):
            with suppress(OSError, msgspec.DecodeError):
                found.append((path.stat().st_mtime, msgspec.json.decode(path.read_bytes(), type=Address)))
        return [address for _, address in sorted(found, key=lambda pair: -pair[0])]

    def add(self, address: Address) -> None:
        """Once its socket is listening."""
        self._prepare()
        draft = self._path(address).with_suffix(".new")
        draft.touch(0o600)
        draft.write_bytes(msgspec.json.encode(address))
        draft.replace(self._path(address))

    def remove(self, address: Address) -> None:
        with suppress(OSError):
            self._path(address).unlink()
        if (folder := Path(address.socket).parent).name.startswith(SOCKET_FOLDER_PREFIX):
            shutil.rmtree(folder, ignore_errors=True)

    def note_watcher(self) -> None:
        """Somebody is looking for calls to approve. It is in the folder so that a gateway that starts later knows."""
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

    def _path(self, address: Address) -> Path:
        return self._folder / f"{address.gateway.id}.json"
