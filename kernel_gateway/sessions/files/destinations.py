"""Where a delivered file goes: into the person's outbox, or behind a link that expires."""

import itertools
import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from kernel_gateway.errors import FileError
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.system import downloads, files
from kernel_gateway.system.names import free_number, numbered


class Placed(NamedTuple):
    """A file in its destination. `location` is what the person is told, and `expires` is 0 for never.

    `number` is the one that its name was given.
    """

    id: str
    name: str
    path: Path
    location: str
    expires: float = 0
    number: int = 1


class Destination(Protocol):
    """A folder in which a file is written as a draft, and then given its place. Its methods raise OSError."""

    @property
    def description(self) -> str: ...

    def opened(self) -> AbstractContextManager[Path]:
        """Gives the folder to write the draft in, which is made if it is missing."""

    def mark(self, draft: Path) -> bool:
        """Has the system treat a whole draft as a download. Returns False if it could not."""

    def place(self, draft: Path, name: str) -> Placed: ...


def claim(folder: Path, name: str) -> tuple[Path, int]:
    """Makes an empty file of that name, or with a number if it is taken, for a whole draft to replace.

    Returns its path and that number.
    """
    for number in itertools.count(free_number(name, lambda each: os.path.lexists(folder / each))):
        with suppress(FileExistsError):
            (path := folder / numbered(name, number)).touch(0o600, exist_ok=False)
            break
    return path, number


class Outbox:
    """A folder of the person's own. No file of theirs in it is ever replaced or removed."""

    def __init__(self, folder: Path, writable_mounts: Sequence[str]) -> None:
        self.description = f"the outbox, {folder} (files.outbox)"
        self._folder = folder
        self._writable = [Path(mount).resolve() for mount in writable_mounts]

    @contextmanager
    def opened(self) -> Iterator[Path]:
        """Gives the folder. Within a mount that cells can write, no link is followed, since one may be a cell's."""
        start, parts = Path(self._folder.anchor), list(self._folder.parts[1:])
        while parts and not files.is_within(start, self._writable):
            start = (start / parts.pop(0)).resolve()
        if not files.is_within(start, self._writable):
            start.mkdir(0o700, parents=True, exist_ok=True)
            yield start
            return
        if not files.CAN_HOLD_FOLDERS:
            raise FileError(
                f"{self.description} is in a mount that cells write. The user has to choose another outbox."
            )
        mount = next(each for each in reversed((start, *start.parents)) if files.is_within(each, self._writable))
        with ExitStack() as stack:
            try:
                folder = stack.enter_context(files.held_folder(mount, (*start.relative_to(mount).parts, *parts)))
            except NotADirectoryError:
                raise FileError(f"{self.description} is a link or a file, in a mount that cells write.") from None
            yield folder

    def mark(self, draft: Path) -> bool:
        return downloads.mark(draft)

    def place(self, draft: Path, name: str) -> Placed:
        path, number = claim(draft.parent, name)
        name = files.replace(draft, path).name
        return Placed(secrets.token_hex(16), name, self._folder / name, str(self._folder / name), number=number)


class Links:
    """The files that the HTTP service serves for a session. A file's time is when its link expires."""

    description = "the gateway's state folder"

    def __init__(self, folder: SessionFolder, address: str, hours: float) -> None:
        self._folder = folder
        self._address = address
        self._hours = hours

    @contextmanager
    def opened(self) -> Iterator[Path]:
        self._folder.links.mkdir(0o700, exist_ok=True)
        yield self._folder.links

    def mark(self, draft: Path) -> bool:
        """Does nothing, since the person's browser will."""
        return True

    def place(self, draft: Path, name: str) -> Placed:
        secret, expires = secrets.token_hex(16), time.time() + self._hours * 3600
        os.utime(draft, (expires, expires))
        path = files.replace(draft, draft.with_name(secret))
        return Placed(secret, name, path, f"{self._address}/files/{self._folder.path.name}{secret}", expires)
