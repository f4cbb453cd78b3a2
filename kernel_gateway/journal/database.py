"""One session's SQLite file, with large values in files beside it."""

import os
import sqlite3
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from kernel_gateway.errors import JournalError
from kernel_gateway.system import files

FORMAT = 2
FILE = "journal.db"

_LARGE, _DRAFT = "large", "draft-"
_INLINE_BYTES = 2**16
_PAGE_BYTES = 4096
_TICK_NS = 2 * 10**9  # of the coarsest file system's clock
_FAULTS = (sqlite3.Error, OSError, msgspec.DecodeError)
_SCHEMA = f"""
PRAGMA page_size = {_PAGE_BYTES};
PRAGMA synchronous = OFF;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE cells (
    number INTEGER PRIMARY KEY, language TEXT NOT NULL, started REAL NOT NULL, seconds REAL, base INTEGER,
    request BLOB NOT NULL, reply BLOB, whole BLOB
);
CREATE TABLE audit (
    id INTEGER PRIMARY KEY, cell INTEGER NOT NULL, started REAL NOT NULL, seconds REAL, tool TEXT NOT NULL,
    arguments TEXT NOT NULL, outcome TEXT, detail TEXT NOT NULL
);
CREATE TABLE exchanges (id INTEGER PRIMARY KEY, cell INTEGER NOT NULL, body BLOB NOT NULL);
CREATE TABLE vault (id INTEGER PRIMARY KEY, chunk BLOB NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@dataclass(slots=True)
class Droppable:
    """A value that may be dropped to save space.

    If large, it is stored as a file whose number is in its column, and goes when newer ones need the room.
    """

    data: bytes | Path  # a draft, if it has been written already


def at_rest(folder: Path) -> int | None:
    """Returns when the database last changed, or None if it is in use or changed only just now.

    Any further change is then sure to give another time.
    """
    with suppress(OSError):
        if not os.access(f"{folder}/{FILE}-wal", os.F_OK):
            changed = os.stat(f"{folder}/{FILE}").st_mtime_ns
            return changed if changed < time.time_ns() - _TICK_NS else None
    return None


class Database:
    """A session's SQLite file, with queued writes.

    Only the holder of the session's lock may write. Any process may read, at any time.
    """

    def __init__(
        self, folder: Path, *, create: bool = False, limit_mb: int | None = None, unlocked: bool = False
    ) -> None:
        """Opens the database.

        A writer gives `limit_mb`, which bounds the SQLite file, and the large values apart from that.

        `unlocked` makes no log, and so opens four times as fast. What it reads holds only if `at_rest` stays the same.
        """
        self._folder = folder
        self._limit = (limit_mb or 0) * 2**20
        self._pending: list[tuple[str, tuple[Any, ...]]] = []
        self._files: deque[tuple[int, int]] = deque()  # number and size, oldest first
        with self.guard("opened"):
            if create:
                (folder / FILE).touch(0o600)
            uri = f"{(folder / FILE).as_uri()}?{'immutable=1&mode=ro' if unlocked else 'mode=rw'}"
            self._connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
            try:
                self._prepare(create)
            except BaseException:
                self._connection.close()
                raise
        self._file_bytes = sum(size for _, size in self._files)

    def write(self, statement: str, *values: Any) -> None:
        """Queues a statement, which takes effect with the next `commit` that succeeds."""
        self._pending.append((statement, values))

    def commit(self) -> None:
        """Writes the queued statements. Once this returns, they survive the gateway being killed."""
        if not self._pending:
            return
        try:
            for index, (statement, values) in enumerate(self._pending):
                if Droppable in map(type, values):
                    self._pending[index] = statement, tuple(map(self._store, values))
            if len(self._pending) > 1:
                self._connection.execute("BEGIN")
            with self._connection:
                for statement, values in self._pending:
                    self._connection.execute(statement, values)
        except _FAULTS as error:
            raise self._failure("written", error) from None
        self._pending.clear()

    def draft(self, data: bytes) -> Path:
        """Writes a large value to a draft file. That is the slow part of storing it, which any thread may do early."""
        (self._folder / _LARGE).mkdir(0o700, exist_ok=True)
        descriptor, name = tempfile.mkstemp(prefix=_DRAFT, dir=self._folder / _LARGE)
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
        except OSError:
            os.unlink(name)
            raise
        return Path(name)

    def commit_or_forget(self, statement: str, *values: Any) -> None:
        """Commits a statement now, or unqueues it and raises.

        It is for what will not be done unless it is on record.
        """
        self.write(statement, *values)
        try:
            self.commit()
        except JournalError:
            self._pending.pop()
            raise

    def rows(self, query: str, *values: Any) -> Iterator[Any]:
        with self.guard("read"), closing(self._connection.execute(query, values)) as cursor:
            yield from cursor

    def one(self, query: str, *values: Any) -> Any:
        with self.guard("read"):
            return next(iter(self._connection.execute(query, values).fetchall()), None)

    def decode(self, stored: bytes | int | None, kind: Any) -> Any:
        """Decodes a column's value, from its file if it is large. Returns None for one that has been dropped."""
        with self.guard("read"), suppress(FileNotFoundError):
            data = self._path(stored).read_bytes() if isinstance(stored, int) else stored
            return None if data is None else msgspec.msgpack.decode(data, type=kind)

    def copy_to(self, folder: Path) -> None:
        with self.guard("copied"), closing(sqlite3.connect(folder / FILE)) as copy:
            self._connection.backup(copy)
            (folder / _LARGE).mkdir(0o700, exist_ok=True)
            for number, _ in self._stored_files():
                os.link(self._path(number), folder / _LARGE / str(number))  # they never change

    def shrink(self) -> None:
        """Drops every large value, commits, and gives the file's free pages back to the disk."""
        with self.guard("written"):
            for number, _ in self._stored_files():  # first, since the rest needs some room
                files.remove(self._path(number))
            self.commit()
            self._connection.execute("VACUUM")

    def close(self) -> None:
        with suppress(JournalError):
            self.commit()
        self._connection.close()

    @contextmanager
    def guard(self, verb: str) -> Iterator[None]:
        """Turns a storage failure in the block into a JournalError that says the journal cannot be `verb`."""
        try:
            yield
        except _FAULTS as error:
            raise self._failure(verb, error) from None

    def _failure(self, verb: str, error: Exception) -> JournalError:
        cause = self._explain(error)
        return JournalError(f"The session's journal cannot be {verb}: {cause}.", cause)

    def _prepare(self, create: bool) -> None:
        if create:
            self._connection.executescript(_SCHEMA)
            return
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise JournalError(f"The session is stored in format {version}. Upgrade this gateway, which has {FORMAT}.")
        self._connection.execute("PRAGMA synchronous = NORMAL")
        if self._limit:
            if version < FORMAT:  # the tables are the same, but an older gateway could not read the next checkpoint
                self._connection.execute(f"PRAGMA user_version = {FORMAT}")
            self._connection.execute("PRAGMA fullfsync = ON")  # macOS needs it to keep writes in order
            self._connection.execute("PRAGMA secure_delete = ON")  # a small checkpoint is stored here
            self._connection.execute(f"PRAGMA max_page_count = {self._limit // _PAGE_BYTES}")
            self._files += self._stored_files()
            for draft in self._folder.glob(f"{_LARGE}/{_DRAFT}*"):
                draft.unlink()

    def _stored_files(self) -> list[tuple[int, int]]:
        return sorted((int(file.name), file.stat().st_size) for file in self._folder.glob(f"{_LARGE}/[0-9]*"))

    def _store(self, value: Any) -> Any:
        if type(value) is not Droppable:
            return value
        if isinstance(draft := value.data, bytes):
            if len(draft) <= _INLINE_BYTES:
                return draft
            value.data = draft = self.draft(draft)
        number, size = self._files[-1][0] + 1 if self._files else 1, draft.stat().st_size
        files.replace(draft, self._path(number))
        self._files.append((number, size))
        self._file_bytes += size
        while self._file_bytes > self._limit and len(self._files) > 1:
            oldest, size = self._files.popleft()
            files.remove(self._path(oldest))
            self._file_bytes -= size
        return number

    def _path(self, number: int) -> Path:
        return self._folder / _LARGE / str(number)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, OSError):
            return f"{error.strerror} in {self._folder}"
        match getattr(error, "sqlite_errorname", "").split("_")[1:2]:
            case ["FULL"]:
                return f"the disk that holds {self._folder} is full, or the journal has reached limits.journal_mb"
            case ["IOERR" | "CANTOPEN" | "READONLY" | "BUSY" | "PERM"]:
                return f"{error} in {self._folder}. Check that the disk has room and the folder is yours"
        return f"{self._folder / FILE} is damaged. Start a new session; `kernel-gateway sessions rm` erases this one"
