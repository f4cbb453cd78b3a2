"""The last token number of each caller and kind, shared by all the gateways of a state folder."""

import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from kernel_gateway.errors import GatewayError, JournalError
from kernel_gateway.journal.store import SessionStore
from kernel_gateway.privacy import stored_form
from kernel_gateway.system.files import private_folder

_FORMAT = 1
# `synced` is on the disk before any number up to it is used, and a boot starts from there. So a power cut can waste
# this many numbers but repeat none, and only one number in this many waits for the disk.
_STEP = 1000
_SAME_BOOT_SECONDS = 5  # the boot time moves when the clock is set
_SCHEMA = """
CREATE TABLE numbers (
    caller TEXT, kind TEXT, last INTEGER NOT NULL, synced INTEGER NOT NULL, booted REAL NOT NULL,
    PRIMARY KEY (caller, kind)
) WITHOUT ROWID
"""
_READ = "SELECT last, synced, booted FROM numbers WHERE caller = ? AND kind = ?"
_WRITE = "INSERT OR REPLACE INTO numbers VALUES (?, ?, ?, ?, ?)"


class TokenNumbers:
    """Issues token numbers that never repeat.

    Any thread may call any method. The file is opened, or made from the stored sessions, when first needed.
    """

    def __init__(self, state_dir: Path, store: SessionStore) -> None:
        self._path = state_dir.resolve() / "tokens" / "numbers.db"
        self._store = store
        self._connection: sqlite3.Connection | None = None
        self._booted = 0.0
        self._lock = threading.Lock()

    def take(self, caller: str, kind: str, count: int, above: int) -> range:
        """Reserves `count` unused numbers for a caller and kind, all greater than `above`."""
        with self._opened() as connection:
            if taken := self._take(connection, caller, kind, count, above, may_sync=False):
                return taken
            with _durably(connection):
                return self._take(connection, caller, kind, count, above, may_sync=True)

    def highest(self, caller: str, kind: str) -> int:
        with self._opened() as connection:
            return self._read(connection, caller, kind)[0]

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _take(
        self, connection: sqlite3.Connection, caller: str, kind: str, count: int, above: int, *, may_sync: bool
    ) -> range:
        """Reserves numbers in one transaction. Returns none if they would pass `synced` and it may not be raised."""
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            last, synced = self._read(connection, caller, kind)
            last = max(last, above) + count
            if last > synced and not may_sync:
                return range(0)
            connection.execute(_WRITE, (caller, kind, last, max(synced, -(-last // _STEP) * _STEP), self._booted))
        return range(last - count + 1, last + 1)

    def _read(self, connection: sqlite3.Connection, caller: str, kind: str) -> tuple[int, int]:
        last, synced, booted = connection.execute(_READ, (caller, kind)).fetchone() or (0, 0, 0)
        return last if abs(booted - self._booted) < _SAME_BOOT_SECONDS else synced, synced

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or self._open()
                yield self._connection
            except (sqlite3.Error, OSError) as error:
                raise JournalError(
                    f"Token numbers cannot be kept in {self._path}: {error}. If that file is damaged, stop the "
                    "gateways and delete its folder; it is made again from the stored sessions."
                ) from None

    def _open(self) -> sqlite3.Connection:
        import psutil

        self._booted = psutil.boot_time()
        private_folder(self._path.parent)
        self._path.touch(0o600)
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        try:
            with FileLock(self._path.with_name("lock"), mode=0o600):
                connection.execute("PRAGMA fullfsync = ON")  # or macOS leaves the data in the drive's cache
                connection.execute("PRAGMA journal_mode = WAL")
                connection.execute("PRAGMA synchronous = NORMAL")
                if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > _FORMAT:
                    raise JournalError(f"{self._path} was written by a later release. Upgrade the gateway.")
                if not version:
                    self._create(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _create(self, connection: sqlite3.Connection) -> None:
        rows = [(*key, last, last, self._booted) for key, last in _stored_numbers(self._store).items()]
        with _durably(connection), connection:
            connection.execute("BEGIN IMMEDIATE")
            connection.execute(_SCHEMA)
            connection.executemany(_WRITE, rows)
            connection.execute(f"PRAGMA user_version = {_FORMAT}")


@dataclass(frozen=True)
class CallerNumbers:
    """One caller's numbers. The caller is asked for at each use, since a spare session has none until it is claimed."""

    numbers: TokenNumbers
    caller: Callable[[], str]

    def take(self, kind: str, count: int, above: int) -> range:
        return self.numbers.take(self.caller(), kind, count, above)

    def highest(self, kind: str) -> int:
        return self.numbers.highest(self.caller(), kind)


@contextmanager
def _durably(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("PRAGMA synchronous = FULL")
    try:
        yield
    finally:
        connection.execute("PRAGMA synchronous = NORMAL")


def _stored_numbers(store: SessionStore) -> Counter[tuple[str, str]]:
    """Returns the highest number that any stored session has issued, by caller and kind."""
    highest = Counter[tuple[str, str]]()
    for summary in store.summaries():
        if header := summary.header:
            with suppress(GatewayError), summary.folder.read() as journal, journal.guard("read"):
                for chunk in journal.vault_chunks():
                    for kind, last in stored_form.counts_in(chunk).items():
                        highest[header.caller, kind] = max(highest[header.caller, kind], last)
    return highest
