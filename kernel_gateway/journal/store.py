"""The sessions in a state folder, which several gateways may share."""

import hashlib
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from kernel_gateway.errors import ConfigError, JournalError, SessionError
from kernel_gateway.journal import recorded_settings, session_names, title
from kernel_gateway.journal.database import FILE, at_rest
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.private_figures import PrivateFigures
from kernel_gateway.journal.records import SessionHeader
from kernel_gateway.journal.session_folder import ABANDONED_SECONDS, USED, SessionFolder, UnknownSessionError
from kernel_gateway.system import files
from kernel_gateway.wire.erase import erase

_APPROVAL_ROUND = "approval-round"
_FOLDER_NAME = re.compile("[0-9a-f]{32}")
_DAY = 86_400
NOTEBOOKS_FOLDER = "notebooks"
_OWN_NAMES = {
    "sessions",
    "tokens",
    "view",
    "http-token",
    "gateways",
    "skills",
    "oauth",
    "package-cache",
    "embeddings.sqlite3",
    session_names.FOLDER,
    NOTEBOOKS_FOLDER,
    _APPROVAL_ROUND,
}


@dataclass(frozen=True)
class StoredSession:
    """A summary of a session on disk. A damaged one has no header, only a `problem`."""

    folder: SessionFolder
    header: SessionHeader | None
    cells: int
    last_used: float
    problem: str | None = None
    retention_days: float = 0  # of the gateway that last ran it
    title: str = ""

    def state(self) -> Literal["live", "hibernated", "closed", "damaged"]:
        if self.header is None or self.header.closed:
            return "closed" if self.header else "damaged"
        if not self.folder.take():
            return "live"
        self.folder.release()
        return "hibernated"


class _Listed(NamedTuple):
    """What is remembered of a `StoredSession` between listings. Its folder would take most of the memory."""

    header: SessionHeader
    cells: int
    last_used: float
    days: float
    title: str


_Version = tuple[str, int | None, float]  # a folder's name, and when its journal and its `USED` last changed


class SessionStore:
    """Creates, finds, lists and erases the folders of sessions."""

    def __init__(self, state_dir: Path, retention_days: float | None) -> None:
        """Makes the state folder if it is missing, and keeps it private.

        With no `retention_days`, a session is kept for the default time, or a longer one that it ran under.
        """
        state_dir = state_dir.resolve()
        self.root = state_dir / "sessions"
        self.private_figures = PrivateFigures(state_dir)
        self.names = session_names.SessionNames(state_dir)
        self._retention_days = retention_days
        self._listed: dict[_Version, _Listed] = {}
        try:
            state_dir.mkdir(0o700, parents=True, exist_ok=True)
            if set(os.listdir(state_dir)) <= _OWN_NAMES:  # not a folder that has other uses
                files.make_private(state_dir)
            files.private_folder(self.root)
        except OSError as error:
            raise ConfigError(f"Cannot use the state folder {state_dir}: {error.strerror}. Set state_dir.") from None

    def approval_round(self) -> str:
        """Returns a text that changes whenever remembered approvals are made void. At first it is empty."""
        try:
            return self.root.with_name(_APPROVAL_ROUND).read_text("ascii", errors="replace")
        except FileNotFoundError:
            return ""
        except OSError:
            return secrets.token_hex(8)  # so that none counts

    def void_approvals(self) -> None:
        """Makes every session forget the approvals that it remembers, without opening any. Raises OSError."""
        (draft := self.root / f".{_APPROVAL_ROUND}").write_text(secrets.token_hex(8))
        files.replace(draft, self.root.with_name(_APPROVAL_ROUND))

    def create(self) -> tuple[str, SessionFolder]:
        """Returns a new handle, and its folder with a journal that has no header yet."""
        folder = self.folder(handle := f"s_{secrets.token_hex(16)}")
        try:
            folder.path.mkdir(0o700)
            Journal(folder.path, create=True).close()
        except (OSError, JournalError) as error:
            erase(folder.path)
            reason = error.strerror if isinstance(error, OSError) else error.cause
            raise JournalError(f"Cannot make a session in {self.root}: {reason}.") from None
        return handle, folder

    def folder(self, handle: str) -> SessionFolder:
        return SessionFolder(self.root / self.name_of(handle))

    def folder_named(self, name: str) -> SessionFolder | None:
        path = self.root / name
        return SessionFolder(path) if _FOLDER_NAME.fullmatch(name) and path.is_dir() and not path.is_symlink() else None

    def find(self, handle: str) -> tuple[SessionFolder, SessionHeader]:
        """Returns a session's folder and header, even if it is closed. Raises if it is unknown, expired or damaged."""
        summary = self.summary(self.folder(handle))
        if summary and summary.problem:
            raise JournalError(summary.problem)
        if summary is None or summary.header is None:
            raise UnknownSessionError
        if self._has_expired(summary) and summary.state() != "live":
            raise UnknownSessionError
        return summary.folder, summary.header

    def look_up(self, handle: str) -> tuple[SessionFolder, SessionHeader]:
        """Finds a session as `find` does, but words the error for a person."""
        try:
            return self.find(handle)
        except UnknownSessionError:
            raise SessionError(
                f"There is no such session in {self.root}. `kernel-gateway sessions` lists their whole handles."
            ) from None

    def has_expired(self, folder: SessionFolder) -> bool:
        return (summary := self.summary(folder)) is not None and self._has_expired(summary)

    def summaries(self) -> Iterator[StoredSession]:
        return filter(None, map(self.summary, self.folders()))

    def open_to(self, caller: str, scope: str | None) -> list[StoredSession]:
        """Returns the sessions that a caller has used and can carry on in. With a `scope`, only those that have it."""
        found = (
            StoredSession(self.folder(it.header.handle), it.header, it.cells, it.last_used, None, it.days, it.title)
            for it in self._listing()
            if it.header.caller == caller and scope in (None, it.header.scope) and it.cells and not it.header.closed
        )
        return [each for each in found if not self._has_expired(each)]

    def _listing(self) -> list[_Listed]:
        """Returns every sound session's summary. Only the journals that may have changed since last time are opened."""
        known, listed = self._listed, {}
        for folder in self.folders():
            version = folder.path.name, (changed := at_rest(folder.path)), folder.changed(USED)
            if changed is not None and version in known:
                listed[version] = known[version]
            elif (it := self.summary(folder)) and it.header:
                listed[version] = _Listed(it.header, it.cells, it.last_used, it.retention_days, it.title)
        self._listed = listed
        return list(listed.values())

    def sweep(self) -> None:
        """Erases what has expired or was abandoned, unless it is held."""
        self._sweep(self.folders())
        self.names.sweep(lambda handle: self.folder(handle).path.exists())

    def sweep_old(self) -> None:
        """Sweeps quickly, for a short command: it opens only journals not written to within the retention time."""
        cutoff = time.time() - recorded_settings.days_to_keep(self._retention_days, 0) * _DAY
        with suppress(OSError):
            self._sweep(folder for folder in self.folders() if folder.changed(FILE) < cutoff)

    def _sweep(self, folders: Iterator[SessionFolder]) -> None:
        for folder in folders:
            folder.erase_expired_links()
            folder.received.erase_abandoned_drafts()
            with suppress(OSError, SessionError, JournalError):
                if self._is_garbage(folder) and folder.take():
                    if self._is_garbage(folder):
                        folder.erase()
                    folder.release()

    def name_of(self, handle: str) -> str:
        """Returns the name of a session's folder."""
        return hashlib.sha256(handle.encode(errors="replace")).hexdigest()[:32]

    def folders(self) -> Iterator[SessionFolder]:
        """Returns the folders that are named like sessions. Any other is the user's, and must be left alone."""
        named = [entry for entry in os.scandir(self.root) if _FOLDER_NAME.fullmatch(entry.name)]
        return (SessionFolder(Path(entry)) for entry in named if entry.is_dir(follow_symlinks=False))

    def summary(self, folder: SessionFolder) -> StoredSession | None:
        if (changed := at_rest(folder.path)) is not None:
            summary = self._summary(folder, unlocked=True)
            if summary and not summary.problem and at_rest(folder.path) == changed:
                return summary
        return self._summary(folder, unlocked=False)

    def _summary(self, folder: SessionFolder, *, unlocked: bool) -> StoredSession | None:
        try:
            with closing(Journal(folder.path, unlocked=unlocked)) as journal:
                # A fork has its source's header until it is complete.
                if (header := journal.header()) is None or self.name_of(header.handle) != folder.path.name:
                    return None
                cells, ended = journal.latest()
                days = recorded_settings.of(journal).retention_days
                last_used = max(ended, header.created, folder.changed(USED))
                return StoredSession(folder, header, cells, last_used, retention_days=days, title=title.of(journal))
        except JournalError as error:
            with suppress(OSError):
                return StoredSession(folder, None, 0, (folder.path / FILE).stat().st_mtime, str(error))
        return None

    def _is_garbage(self, folder: SessionFolder) -> bool:
        if (summary := self.summary(folder)) is not None:
            return self._has_expired(summary)
        changed = min((entry.stat(follow_symlinks=False).st_mtime for entry in os.scandir(folder.path)), default=None)
        return (changed or folder.path.stat().st_mtime) < time.time() - ABANDONED_SECONDS

    def _has_expired(self, summary: StoredSession) -> bool:
        days = recorded_settings.days_to_keep(self._retention_days, summary.retention_days)
        return summary.last_used < time.time() - days * _DAY
