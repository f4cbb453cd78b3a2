"""The sessions' folders in the state folder, which several gateways may share."""

import os
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kernel_gateway.errors import ConfigError, SessionError
from kernel_gateway.wire.erase import erase

_DAY = 86_400
# Each gateway marks its own folders as in use this often, so no other takes them for abandoned.
TOUCH_SECONDS = 600


class Workspaces:
    def __init__(self, state_dir: Path, retention_days: float) -> None:
        state_dir = state_dir.resolve()
        self._root = state_dir / "workspaces"
        self._retention = max(retention_days * _DAY, 2 * TOUCH_SECONDS)
        try:
            state_dir.mkdir(0o700, parents=True, exist_ok=True)
            if set(os.listdir(state_dir)) <= {self._root.name}:  # not a folder that has other uses
                state_dir.chmod(0o700)
            self._root.mkdir(0o700, exist_ok=True)
            self._root.chmod(0o700)
        except OSError as error:
            raise ConfigError(f"Cannot use the state folder {state_dir}: {error.strerror}. Set state_dir.") from None

    def create(self) -> Path:
        """Not named for the handle, which is a secret, while a cell can see its own path."""
        workspace = self._root / secrets.token_hex(8)
        self.repair(workspace)
        return workspace

    def repair(self, workspace: Path) -> None:
        """A cell can take away its own access to the folder."""
        try:
            workspace.mkdir(0o700, exist_ok=True)
            workspace.chmod(0o700)
        except OSError as error:
            raise SessionError(f"Cannot make a workspace in {self._root}: {error.strerror}.") from None

    def release(self, workspace: Path) -> None:
        """When the gateway ends: files stay for `retention_days`, and an empty folder goes now."""
        with suppress(OSError):
            os.utime(workspace)
            workspace.rmdir()

    def sweep(self, in_use: Iterable[Path]) -> None:
        for workspace in in_use:
            with suppress(OSError):
                os.utime(workspace)
        with suppress(OSError):
            for workspace in self._root.iterdir():
                with suppress(OSError):
                    if workspace.lstat().st_mtime < time.time() - self._retention:
                        erase(workspace)
