"""Opens a file on the person's disk that a cell has asked for. It is never one of the gateway's own."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from kernel_gateway.config.places import open_project
from kernel_gateway.errors import FileError
from kernel_gateway.system.files import is_within, open_no_link, path_of
from kernel_gateway.system.names import HERE, is_on_disk

_SYSTEM = (Path("/proc"), Path("/sys"), Path("/dev"))  # the first has the gateway's environment and open files
_PRIVATE = "it is in the gateway's own state or configuration, which no cell may read."


class HostFile(NamedTuple):
    """An open file, and its real path, size and time."""

    path: Path
    size: int
    modified_ns: int
    file: BinaryIO

    def has_changed(self) -> bool:
        """Tells whether it is no longer the file of that path, size and time."""
        with suppress(OSError):
            now = os.fstat(self.file.fileno())
            return (now.st_size, now.st_mtime_ns) != (self.size, self.modified_ns) or not os.path.samestat(
                now, self.path.stat()
            )
        return True


def open_file(given: str, private_paths: Sequence[Path]) -> HostFile:
    """Opens the file at a path, which starts from the open project or the home folder unless it is absolute.

    Raises FileError. No message has more than the path as it was given, since nobody has approved anything yet.
    """
    try:
        start = open_project("CLAUDE_PROJECT_DIR") or Path.home()
        if not is_on_disk(str(asked := start / os.path.expanduser(given)), str(start)):
            raise FileError("it is not a file on one of the user's drives.")
        path = Path(os.path.realpath(asked))
        if is_within(path, private_paths):
            raise FileError(_PRIVATE)
        if any(path.is_relative_to(each) for each in _SYSTEM) or not stat.S_ISREG(path.stat().st_mode):
            raise FileError("it is a folder. Ask for each file, or for a zip." if path.is_dir() else "it is no file.")
        file = open(path, "rb", opener=open_no_link)  # noqa: SIM115
    except (FileNotFoundError, NotADirectoryError, ValueError):
        relative = "" if os.path.isabs(os.path.expanduser(given)) else " Give its whole path, which may start with ~."
        raise FileError(f"there is no such file on the user's disk.{relative}") from None
    except OSError as error:
        raise FileError(f"it cannot be read ({error.strerror}).") from None
    with suppress(OSError):
        # In a writable mount, a cell could have put a link in the place of a folder for a moment.
        if HERE.key(path_of(file.fileno())) == HERE.key(str(path)):
            return HostFile(path, (status := os.fstat(file.fileno())).st_size, status.st_mtime_ns, file)
    file.close()
    raise FileError("it was moved while it was being opened.")
