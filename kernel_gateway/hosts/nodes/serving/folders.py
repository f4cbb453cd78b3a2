"""A node's folders. Each is locked by the process that uses it, so one that is not locked can be erased.

Run as a program, this erases the unlocked folders when its input ends. That is needed because a node can be killed
with no warning, as Ray does to an actor whose gateway has gone.
"""

import fcntl
import os
import secrets
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kernel_gateway.errors import HostError
from kernel_gateway.wire.erase import erase

_KERNEL_EXIT_SECONDS = 1


def prepare_root(node_dir: str | None) -> Path:
    """Makes the folder for this node's sessions, erases what is abandoned in it, and returns it. Blocks."""
    root = Path(os.path.expanduser(node_dir or f"{tempfile.gettempdir()}/kernel-gateway-{os.getuid()}"))
    root.mkdir(0o700, parents=True, exist_ok=True)
    # The default is in a folder where any user could have made it first.
    found = root.stat() if node_dir else root.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise HostError(f"{root} is not a folder that only the node's user can write to. Set cluster.node_dir.")
    # A name of its own, since all that is in it gets erased.
    sessions = root.resolve() / "node-sessions"
    sessions.mkdir(0o700, exist_ok=True)
    sweep(sessions)
    return sessions


class LockedFolder:
    """An empty folder that is this process's until it is released or the process ends. Taking and releasing block.

    A folder of that name is set aside even if it is locked. Its holder is then a node that its gateway has given up,
    and that may never end.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with _renaming_in(path.parent):
            if was_there := path.exists():
                _set_aside(path)
            path.mkdir(0o700)
            handle = _lock(path)
        assert handle is not None
        self._handle = handle
        if was_there:
            sweep(path.parent)

    def release(self) -> None:
        with suppress(FileNotFoundError):
            with _renaming_in(self.path.parent):
                is_ours = os.path.samestat(os.fstat(self._handle), self.path.stat())
                aside = _set_aside(self.path) if is_ours else None
            if aside is not None:
                erase(aside)
        os.close(self._handle)


def sweep(root: Path) -> None:
    """Erases the folders in `root` that no process has locked."""
    for path in list(root.iterdir()):
        with _renaming_in(root):
            if (handle := _lock(path)) is None:
                continue
            aside = _set_aside(path)
        erase(aside)
        os.close(handle)


def start_sweeper(root: Path) -> int:
    """Starts a process that sweeps `root` once this one ends. Returns the descriptor whose closing sets it off."""
    reader, writer = os.pipe()
    command = [sys.executable, "-P", "-m", __name__, str(root)]
    quiet = subprocess.DEVNULL
    subprocess.run(
        command, stdin=reader, stdout=quiet, stderr=quiet, env={}, cwd="/", start_new_session=True, check=True
    )
    os.close(reader)
    return writer


def remove_files(root: Path, paths: Iterable[bytes]) -> None:
    """Removes files, and the folders that this empties, which Python would otherwise still import."""
    for path in map(Path, map(os.fsdecode, paths)):
        with suppress(OSError):
            (root / path).unlink()
            for folder in path.parents[:-1]:
                (root / folder).rmdir()


@contextmanager
def _renaming_in(root: Path) -> Iterator[None]:
    """Keeps every other thread and node from changing which folder a name in `root` means, for the block."""
    handle = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def _set_aside(path: Path) -> Path:
    """Gives a folder a name that nobody will ask for, so that it can be erased at leisure."""
    return path.rename(path.with_name(f"old-{secrets.token_hex(8)}"))


def _lock(path: Path) -> int | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        handle = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        with suppress(BlockingIOError):
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(handle).st_nlink:  # else its last holder has just erased it
                return handle
        os.close(handle)
    return None


if __name__ == "__main__" and not os.fork():  # Ray kills an actor's children with it
    sys.stdin.buffer.read()
    time.sleep(_KERNEL_EXIT_SECONDS)
    sweep(Path(sys.argv[1]))
