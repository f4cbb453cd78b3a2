"""The sessions in the state folder, as far as they can be read and changed with no gateway. Every method blocks."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

from msgspec import json
from msgspec.structs import replace

from kernel_gateway.config.file import load_settings
from kernel_gateway.control import history
from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.control.requests import ReadCalls
from kernel_gateway.control.search import SessionText
from kernel_gateway.control.views import (
    CallView,
    CellView,
    DeliveryView,
    GatewayView,
    SessionState,
    SessionView,
    Window,
)
from kernel_gateway.errors import GatewayError, SessionError
from kernel_gateway.journal import files, title
from kernel_gateway.journal.database import FILE
from kernel_gateway.journal.notebook import Mask, Node
from kernel_gateway.journal.records import HOME, REVEAL
from kernel_gateway.journal.session_folder import USED, SessionFolder
from kernel_gateway.journal.store import SessionStore, StoredSession

_VAULTS_KEPT = 4
_LOCK_SECONDS, _LOCK_POLL_SECONDS = 2, 0.01
_HELD = "The session is open in a gateway that does not answer. Try again, or stop that gateway."


class StoredSessions:
    """Reads, closes and erases stored sessions directly, for a client that finds them awake in no gateway."""

    def __init__(self, launch: GatewayOptions) -> None:
        self._settings = settings = load_settings(launch.config_file)
        self.store = SessionStore(settings.state_dir, settings.limits.given_retention_days)
        self._views: dict[tuple[object, ...], SessionView | None] = {}
        self._texts: dict[tuple[object, ...], SessionText] = {}
        self._mask = lru_cache(_VAULTS_KEPT)(self._load_mask)

    def sessions(self) -> list[SessionView]:
        """Lists the sessions as if none were awake. Only the journals that have changed are opened."""
        known, views = self._views, {}
        for path in map(Path, list(os.scandir(self.store.root))):
            version = path, *_version(path)
            views[version] = known[version] if version in known else _view(self.store.summary(SessionFolder(path)))
        self._views = views
        return list(filter(None, views.values()))

    def is_held(self, handle: str) -> bool:
        """Tells whether any process has a session awake."""
        with suppress(GatewayError):
            if not (folder := self.store.folder(handle)).take():
                return True
            folder.release()
        return False

    def home(self, handle: str) -> GatewayView | None:
        """Returns the gateway that last ran a session."""
        folder, _ = self.store.look_up(handle)
        with folder.read() as journal:
            return journal.note(HOME, GatewayView)

    def cells(self, handle: str, after: int | None, limit: int) -> Window[CellView]:
        folder, _ = self.store.look_up(handle)
        with folder.read() as journal:
            return history.cells(journal, self._mask(folder.path, journal.latest()), after, limit)

    def with_whole_output(self, handle: str, cell: CellView) -> CellView:
        with self.store.look_up(handle)[0].read() as journal:
            return history.with_whole_output(journal, cell)

    def calls(self, request: ReadCalls) -> Window[CallView]:
        folder, _ = self.store.look_up(request.handle)
        with folder.read() as journal:
            return history.calls(journal, self._mask(folder.path, journal.latest()), request)

    def deliveries(self, handle: str) -> Window[DeliveryView]:
        folder, _ = self.store.look_up(handle)
        with folder.read() as journal:
            return history.deliveries(journal, self._mask(folder.path, journal.latest()))

    def open_delivery(self, handle: str, delivery_id: str) -> tuple[str, BinaryIO]:
        """Returns a delivered file's name, not masked, and the file."""
        folder, _ = self.store.look_up(handle)
        with folder.read() as journal:
            delivery, file = files.open_delivery(journal, delivery_id)
        return delivery.name, file

    def reveal(self, handle: str, text: str) -> str:
        from kernel_gateway.journal.real_values import reveal_in

        folder, header = self.store.look_up(handle)
        if (revealed := reveal_in(folder, text)).count:
            with _taken(folder), folder.read() as journal:
                details = json.encode({"values": revealed.count}).decode()
                entry = journal.begin_entry(header.own_cell(journal.latest()[0]), REVEAL, details)
                journal.end_entry(entry, 0, "shown", "")
                journal.commit()
        return revealed.text

    def search(self, query: str) -> dict[str, str]:
        """Returns the sessions that match, each with a line of its code or a tool's name that does, if any."""
        known, texts, found = self._texts, {}, {}
        for view in self.sessions():
            path = Path(view.folder)
            version = path, *_version(path)
            with suppress(GatewayError):
                texts[version] = text = known.get(version) or SessionText(SessionFolder(path))
                if (line := text.find(query, view, partial(self._load_mask, path, None))) is not None:
                    found[view.handle] = line
        self._texts = texts
        return found

    def notebook(self, handle: str) -> Node:
        folder, _ = self.store.look_up(handle)
        with folder.read() as journal:
            return history.as_notebook(journal, self._mask(folder.path, journal.latest()))

    def rename(self, handle: str, given: str) -> str:
        from kernel_gateway.journal.stored_vault import own_vault

        folder, _ = self.store.look_up(handle)
        with _taken(folder), folder.read() as journal:
            vault = own_vault(journal, self._settings.pii)
            return title.store(journal, vault.mask_as_kinds(title.unmasked(journal, given)))

    def close(self, handle: str) -> None:
        folder, header = self.store.look_up(handle)
        with _taken(folder):
            folder.write_header(replace(header, closed=True))
            folder.erase_all_but_journal()

    def erase(self, name: str) -> None:
        """Erases a session by its handle, or a damaged one by its folder's name."""
        folder = self.store.folder_named(name) or self.store.folder(name)
        if not folder.path.exists():
            raise SessionError(f"There is no session {name} in {self.store.root}.")
        with _taken(folder):
            folder.erase()
        if folder.path.exists():
            raise SessionError(f"Some files in {folder.path} could not be erased.")

    def _load_mask(self, path: Path, _version: object) -> Mask:
        from kernel_gateway.journal.stored_vault import (
            own_mask,  # the detectors are slow to import, and a listing needs none
        )

        with SessionFolder(path).read() as journal:
            return own_mask(journal, self._settings.pii)


@contextmanager
def _taken(folder: SessionFolder) -> Iterator[None]:
    """Holds a session's lock. It waits a moment, for another client that is making a small change."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while not folder.take():
        if time.monotonic() > deadline:
            raise SessionError(_HELD)
        time.sleep(_LOCK_POLL_SECONDS)
    try:
        yield
    finally:
        folder.release()


def _version(folder: Path) -> Iterator[tuple[int, int]]:
    for name in (FILE, f"{FILE}-wal", USED):
        with suppress(OSError):
            status = os.stat(f"{folder}/{name}")
            yield status.st_mtime_ns, status.st_size


def _view(summary: StoredSession | None) -> SessionView | None:
    if summary is None:
        return None
    header, path = summary.header, summary.folder.path
    if header is None:
        return SessionView(path.name, "damaged", 0, summary.last_used, folder=str(path), problem=summary.problem)
    state: SessionState = "closed" if header.closed else "hibernated"
    return SessionView(
        header.handle,
        state,
        summary.cells,
        summary.last_used,
        header.created,
        header.caller,
        folder=str(path),
        title=summary.title,
        name=header.name,
        inherited=header.inherited,
        is_fork=header.is_fork,
    )
