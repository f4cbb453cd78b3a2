"""The fork server's temp folder, which holds those of all its kernels."""

import fcntl
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from kernel_gateway.wire.erase import erase

_PREFIX = "kg-"
_MARK = ".fork-server"  # other folders with the same prefix are not locked while they are in use


def create() -> str:
    """Makes the fork server's temp folder, and returns its path.

    It is locked while this process or any of its wardens lives, so systemd's cleaning of /tmp spares it.
    """
    home = tempfile.mkdtemp(prefix=_PREFIX)
    fcntl.flock(os.open(home, os.O_RDONLY), fcntl.LOCK_SH)
    Path(home, _MARK).touch()
    return home


def erase_abandoned(beside: str) -> None:
    """Erases the temp folders, next to `beside`, of this user's fork servers that were killed."""
    for path in Path(beside).parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if os.fstat(folder).st_uid == os.geteuid() and os.stat(_MARK, dir_fd=folder):
                    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    erase(path)
            finally:
                os.close(folder)
