"""A node's folders. Each is locked by the actor that uses it, so one that is not locked can be erased.

Run as a program, this erases the unlocked folders when its input ends. That is needed because Ray kills an actor whose
gateway has gone, with no warning.
"""

import fcntl
import os
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kernel_gateway.errors import HostError
from kernel_gateway.wire.erase import erase

_HANDOVER_SECONDS, _POLL_SECONDS = 15, 0.05
_KERNEL_EXIT_SECONDS = 1


def prepare_root(node_dir: str | None) -> Path:
    """Makes the folder for this node's sessions, erases what is abandoned in it, and returns it. Blocks."""
    root = Path(os.path.expanduser(node_dir or f"{tempfile.gettempdir()}/kernel-gateway-{os.getuid()}"))
    root.mkdir(0o700, parents=True, exist_ok=True)
    # The default is in a folder where any user could have made it first.
    found = root.stat() if node_dir else root.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise HostError(f"{root} is not a folder that only Ray's user can write to. Set cluster.node_dir.")
    # A name of its own, since all that is in it gets erased.
    sessions = root.resolve() / "node-sessions"
    sessions.mkdir(0o700, exist_ok=True)
    sweep(sessions)
    return sessions


class LockedFolder:
    """An empty folder that is this process's until it is released or the process ends. Taking and releasing block."""

    def __init__(self, path: Path) -> None:
        self.path = path
        deadline = time.monotonic() + _HANDOVER_SECONDS
        while time.monotonic() < deadline:
            path.mkdir(0o700, exist_ok=True)
            if (handle := _lock(path)) is None:
                time.sleep(_POLL_SECONDS)
                continue
            self._handle = handle
            if not os.listdir(handle):
                return
            self.release()
        raise HostError(f"The folder {path} is still in use on its node. Try again.")

    def release(self) -> None:
        erase(self.path)
        os.close(self._handle)


def sweep(root: Path) -> None:
    """Erases the folders in `root` that no process has locked."""
    for path in root.iterdir():
        if (handle := _lock(path)) is not None:
            erase(path)
            os.close(handle)


def start_sweeper(root: Path) -> int:
    """Starts a process that sweeps `root` once this one ends. Returns the descriptor whose closing sets it off."""
    reader, writer = os.pipe()
    command = [sys.executable, "-P", "-m", __name__, str(root)]
    quiet = subprocess.DEVNULL
    subprocess.run(command, stdin=reader, stdout=quiet, env={}, cwd="/", start_new_session=True, check=True)
    os.close(reader)
    return writer


def remove_files(root: Path, paths: Iterable[bytes]) -> None:
    """Removes files, and the folders that this empties, which Python would otherwise still import."""
    for path in map(Path, map(os.fsdecode, paths)):
        with suppress(OSError):
            (root / path).unlink()
            for folder in path.parents[:-1]:
                (root / folder).rmdir()


def _lock(path: Path) -> int | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        handle = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(handle), path.stat()):  # else its last holder has just erased it
                return handle
        os.close(handle)
    return None


if __name__ == "__main__" and not os.fork():  # Ray kills an actor's children with it
    sys.stdin.buffer.read()
    time.sleep(_KERNEL_EXIT_SECONDS)
    sweep(Path(sys.argv[1]))
