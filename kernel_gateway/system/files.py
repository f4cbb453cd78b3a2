"""Operations on files that each system does in its own way. All raise OSError."""

import os
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

if sys.platform == "win32":
    from kernel_gateway.system import windows

    _NO_LINK = 0
else:
    import fcntl

    _NO_LINK = os.O_NOFOLLOW | os.O_NONBLOCK

CAN_HOLD_FOLDERS = sys.platform == "linux"  # whether `held_folder` works
CAN_LINK = sys.platform != "win32"  # there, only an administrator may make a symbolic link

_BUSY_PAUSES = (0.005, 0.02, 0.05, 0.1, 0.3, 0.5) if sys.platform == "win32" else ()
_MAC_PATH_BYTES = 1024


def sync(file: IO[Any]) -> None:
    """Waits until what was written to a file would survive a power cut."""
    file.flush()
    if sys.platform == "darwin":
        with suppress(OSError):  # not every file system has it
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)  # there, fsync leaves the data in the drive's cache
            return
    os.fsync(file.fileno())


def long_path(path: str | os.PathLike[str]) -> str:
    """Returns a path in a form that may have any length. By default, Windows stops at 260 characters."""
    if sys.platform == "win32":
        return windows.unlimited_path(path)
    return os.fspath(path)


def mode_on_linux(mode: int, start: bytes) -> int:
    """Returns the permissions for a file that starts with those bytes. Windows does not record which can be run."""
    if sys.platform == "win32":
        return 0o755 if start.startswith((b"#!", b"\x7fELF")) else 0o644
    return mode & 0o777


def replace(draft: Path, target: Path) -> Path:
    """Renames a file or a folder in one step, over any file that has the new name. Returns `target`."""
    _once_free(lambda: os.replace(draft, target))
    return target


def remove(path: Path) -> None:
    """Deletes a file, if it is there."""
    _once_free(lambda: path.unlink(missing_ok=True))


def _once_free(action: Callable[[], None]) -> None:
    """Tries for up to a second on Windows, which refuses while a reader or a virus scanner has the file open."""
    for seconds in _BUSY_PAUSES:
        with suppress(PermissionError):
            return action()
        time.sleep(seconds)
    return action()


def remove_stubborn_tree(folder: str | os.PathLike[str]) -> None:
    """Removes what `shutil.rmtree` could not: what is read-only, unreadable, or nested too deeply. Raises nothing."""
    if sys.platform == "win32":
        whole = windows.unlimited_path(folder)
        with suppress(RecursionError):
            for parent, folders, files in os.walk(whole):
                folders[:] = [name for name in folders if not windows.is_link(os.path.join(parent, name))]
                for path in (os.path.join(parent, name) for name in folders + files):
                    with suppress(OSError):
                        if not windows.is_link(path):
                            os.chmod(path, stat.S_IWRITE)
            shutil.rmtree(whole, ignore_errors=True)
    else:
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, folder], stdin=subprocess.DEVNULL, capture_output=True, check=False)


def make_private(path: Path) -> None:
    """Closes a file, or a folder with all that is in it, to other users."""
    if sys.platform == "win32":
        windows.make_private(path)
    else:
        path.chmod(0o700 if path.is_dir() else 0o600)


def private_folder(path: Path) -> None:
    """Makes a folder if it is missing, and closes it to other users."""
    path.mkdir(0o700, exist_ok=True)
    make_private(path)


def private_folders(root: Path, path: Path) -> None:
    """Makes a folder below `root` and those between them, as `private_folder` does. `root` is made if it is missing."""
    root.mkdir(0o700, parents=True, exist_ok=True)
    for part in path.relative_to(root).parts:
        private_folder(root := root / part)


def copy_access(source: Path, target: Path) -> None:
    """Gives a file the owner and the mode of another. On Windows it has those of its folder."""
    if sys.platform != "win32":
        os.chown(target, source.stat().st_uid, source.stat().st_gid)
    shutil.copymode(source, target)


def nameless_file(folder: Path) -> BinaryIO:
    """Opens a new file in a folder, which is gone once it is closed or this process ends."""
    import tempfile

    return cast(BinaryIO, cast(object, tempfile.TemporaryFile(dir=folder)))


def open_no_link(path: str, flags: int) -> int:
    """An `opener` that neither follows a link at the path's end nor waits for a pipe, where the system allows."""
    return os.open(path, flags | _NO_LINK)


def path_of(descriptor: int) -> str:
    """Returns the real path that an open file has now."""
    if sys.platform == "win32":
        return windows.path_of(descriptor)
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(_MAC_PATH_BYTES)).partition(b"\0")[0])
    return os.readlink(f"/proc/self/fd/{descriptor}")


def open_for_writing() -> list[tuple[int, str]]:
    """Lists the descriptor and path of each file that this process has open for writing.

    On Windows, those that only C code holds are missing.
    """
    found = []
    with suppress(OSError):
        for descriptor in descriptors():
            with suppress(OSError):
                if _is_written(descriptor) and os.path.isfile(path := path_of(descriptor)):
                    found.append((descriptor, path))
    return found


def descriptors() -> Iterable[int]:
    """Returns numbers among which are this process's descriptors. On Windows, only those that Python writes to."""
    if sys.platform == "win32":
        import gc
        import io

        files = (each for each in gc.get_objects() if type(each) is io.FileIO)
        return {file.fileno() for file in files if not file.closed and file.writable()}
    try:
        return map(int, os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd"))
    except PermissionError:  # the sandbox's landlock tier lets a kernel read only the size of the table
        return range(int(Path("/proc/self/status").read_bytes().partition(b"\nFDSize:")[2].split()[0]))


def _is_written(descriptor: int) -> bool:
    if sys.platform == "win32":
        return stat.S_ISREG(os.fstat(descriptor).st_mode)
    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    """Tells whether a real path is or is below one of these, by any name or spelling that they have."""
    known = {identity for each in folders if (identity := _identity(each))}
    return any(_identity(each) in known for each in (path, *path.parents))


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := path.stat()).st_dev, status.st_ino
    return None


@contextmanager
def held_folder(start: Path, names: Sequence[str]) -> Iterator[Path]:
    """Gives a path that leads to a folder below `start` for the whole block, whatever is renamed meanwhile.

    Missing folders are made. Raises NotADirectoryError if one on the way is a link or a file.
    """
    assert CAN_HOLD_FOLDERS
    if sys.platform == "linux":
        handle = os.open(start, os.O_DIRECTORY)
        try:
            for name in names:
                with suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=handle)
                inner = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=handle)
                os.close(handle)
                handle = inner
            yield Path(f"/proc/self/fd/{handle}")
        finally:
            os.close(handle)
