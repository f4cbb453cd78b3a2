"""One session's folder: its lock, and where its journal, workspace, checkpoints and links are."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kernel_gateway.errors import JournalError, SessionError
from kernel_gateway.journal.database import FILE
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.received import ReceivedFiles
from kernel_gateway.journal.records import SessionHeader
from kernel_gateway.system import files
from kernel_gateway.wire.erase import erase
from kernel_gateway.wire.stopping import STOP_SECONDS

USED = "used"  # an empty file, whose time is that of the last use that was not a cell
_STOPPING = "stopping"
_FETCHED = ".fetched"
_CHECKPOINT = "checkpoint-"
_TAR_BLOCK_BYTES = 512
ABANDONED_SECONDS = 60  # a spare or a half-made fork that nobody holds


class UnknownSessionError(SessionError):
    """No session that the caller may use has that handle."""

    def __init__(self) -> None:
        super().__init__(
            "Unknown session: it was closed, erased or has expired. Leave `session` out, or start one with "
            "manage_session(action='new')."
        )


class SessionFolder:
    """One session's folder and its lock. Its name is a hash of the secret handle, because a cell can see the path."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.workspace = path / "workspace"
        self.packages = path / "packages"
        self.archive = path / "workspace.tar"  # files that the next kernel is to unpack
        self.draft = path / "workspace.tar.new"
        self.links = path / "links"  # files that were delivered over HTTP; each has the time at which it expires
        self.received = ReceivedFiles(path / "received")
        self._lock = FileLock(path / "lock", mode=0o600, thread_local=False, fallback_to_soft=False)

    def take(self) -> bool:
        """Takes the session's lock, or returns False if anyone else holds it, in this process or another.

        The lock is let go when its process ends.
        """
        if not self.path.exists():
            raise UnknownSessionError
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        except OSError as error:
            raise JournalError(f"Cannot lock {self.path}: {error.strerror}.") from None
        return True

    def release(self) -> None:
        self._lock.release()

    @contextmanager
    def handing_over(self) -> Iterator[None]:
        """Tells other gateways that its holder is stopping, and will let go once the session is saved."""
        with suppress(OSError):
            (self.path / _STOPPING).touch(0o600)
        try:
            yield
        finally:
            with suppress(OSError):
                (self.path / _STOPPING).unlink()

    @property
    def is_being_handed_over(self) -> bool:
        return time.time() - self.changed(_STOPPING) < STOP_SECONDS

    def prepare(self) -> None:
        """Makes a kernel's folders and resets their modes, since a cell can take away its own access to them."""
        try:
            for folder in (self.workspace, self.packages):
                folder.mkdir(0o700, exist_ok=True)
                folder.chmod(0o700)
        except OSError as error:
            raise JournalError(f"Cannot make a workspace in {self.path}: {error.strerror}.") from None

    def has_archived_files(self) -> bool:
        """Tells whether the archive holds any file. Raises OSError if there is no archive."""
        with self.archive.open("rb") as file:
            return any(file.read(_TAR_BLOCK_BYTES))

    def files_location(self) -> Path | None:
        """Returns the folder or the archive that has its files while it is asleep, if there are any."""
        with suppress(OSError):
            if any(self.workspace.iterdir()):
                return self.workspace
        with suppress(OSError):
            if self.has_archived_files():
                return self.archive
        return None

    def read(self) -> closing[Journal]:
        return closing(Journal(self.path))

    def note_use(self) -> None:
        """Records that the session was used just now, which puts off its expiry. Needs no lock."""
        with suppress(OSError):
            (self.path / USED).touch(0o600)

    def changed(self, name: str) -> float:
        """Returns when the named file in the folder last changed, or 0 if it is not there."""
        with suppress(OSError):
            return (self.path / name).stat().st_mtime
        return 0

    def write_header(self, header: SessionHeader) -> None:
        with self.read() as journal:
            journal.set_header(header)
            journal.commit()

    def erase_all_but_journal(self) -> None:
        for folder in (self.workspace, self.packages):
            erase(folder)
        for file in (self.archive, self.draft, *self.checkpoints()):
            files.remove(file)

    def purge(self) -> None:
        """Deletes all of a closed session but its code and audit log. Raises GatewayError."""
        if not self.take():
            raise SessionError("The session is still being closed. Try again in a moment.")
        try:
            erase(self.links)
            with self.read() as journal, journal.guard("purged"):
                self.received.erase()
                journal.purge()
        finally:
            self.release()

    def erase_expired_links(self) -> None:
        """Erases the files whose links have expired, and drafts that were abandoned. Needs no lock."""
        with suppress(OSError):
            for file in list(self.links.iterdir()):
                if file.stat().st_mtime < time.time() - ABANDONED_SECONDS * file.name.startswith("."):
                    file.unlink()

    def note_fetched(self, link: str) -> None:
        """Records that a link's owner has downloaded all of its file, in an empty file that expires with it."""
        with suppress(OSError):
            expires = (self.links / link).stat().st_mtime
            (draft := self.links / f".{link}{_FETCHED}").touch(0o600)
            os.utime(draft, (expires, expires))
            files.replace(draft, self.links / f"{link}{_FETCHED}")

    def erase_fetched_links(self) -> bool:
        """Erases the files of links that their owner has downloaded, and returns whether there were any."""
        marks = [mark for mark in self.links.glob(f"*{_FETCHED}") if not mark.name.startswith(".")]
        for mark in marks:
            with suppress(OSError):
                mark.with_suffix("").unlink(missing_ok=True)
                mark.unlink()
        return bool(marks)

    def checkpoints(self, language: str = "") -> Iterator[Path]:
        return self.path.glob(f"{_CHECKPOINT}{language}*")

    def new_checkpoint(self, language: str) -> Path:
        return self.path / f"{_CHECKPOINT}{language}-{secrets.token_hex(4)}"

    def erase(self) -> None:
        """Erases the folder, whose lock must be held. The journal goes first, so that nobody finds half a session."""
        with suppress(OSError):
            files.remove(self.path / FILE)
        erase(self.path)
        self.release()
        if self.path.exists():  # Windows cannot delete a lock that is held
            erase(self.path)
