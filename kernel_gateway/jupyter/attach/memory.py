"""Remembers which sessions each notebook uses, so that it has them again when it is restarted or reopened.

A path alone does not identify a notebook: `Untitled.ipynb` is renamed, and the next new notebook takes its name. So a
notebook is also known by its cells' ids, which Jupyter makes at random and keeps in the file.
"""

import hashlib
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from kernel_gateway.journal.store import NOTEBOOKS_FOLDER, SessionStore
from kernel_gateway.system import files

_RANDOM_ID = re.compile(r"[0-9a-f-]{8,64}")  # an export's, such as `cell-1`, are the same in every file
_MAX_CELL_IDS = 500


@dataclass(frozen=True)
class Origin:
    """What Jupyter tells a kernel of its notebook. `connection` outlasts a restart, and a console has no `path`."""

    connection: str
    path: Path | None


class _Record(Struct):
    connection: str = ""
    path: str = ""
    cell_ids: list[str] = []
    attached: str | None = None
    own: str | None = None


class _Cell(Struct):
    id: str = ""


class _Notebook(Struct):
    cells: list[_Cell] = []


class NotebookMemory:
    """One notebook's record in the state folder: the session that it is attached to, and its own."""

    def __init__(self, store: SessionStore, origin: Origin, cell_id: str | None) -> None:
        """Finds the notebook's record, or starts one. `cell_id` is of the cell that is being run, saved or not."""
        self._folder = store.root.parent / NOTEBOOKS_FOLDER
        connection, path = hashlib.sha256(origin.connection.encode()).hexdigest(), str(origin.path or "")
        ids = _usable([*_ids_in(path), cell_id or ""])
        self._file, record = self._find(self._records(store), connection, path, set(ids))
        ids = list(dict.fromkeys([*record.cell_ids, *ids]))[-_MAX_CELL_IDS:]
        self._record = _Record(connection, path, ids, record.attached, record.own)
        if record.attached or record.own:
            self._save()

    @property
    def attached(self) -> str | None:
        return self._record.attached

    @property
    def own(self) -> str | None:
        return self._record.own

    def note_attached(self, handle: str | None) -> None:
        self._record.attached = handle
        self._save()

    def note_own(self, handle: str) -> None:
        self._record.own = handle
        self._save()

    def note_cell(self, cell_id: str | None) -> None:
        if (ids := _usable([cell_id or ""])) and cell_id not in self._record.cell_ids:
            self._record.cell_ids = [*self._record.cell_ids, *ids][-_MAX_CELL_IDS:]
            self._save()

    def _find(self, records: dict[Path, _Record], connection: str, path: str, ids: set[str]) -> tuple[Path, _Record]:
        """Returns this notebook's record, from before a restart, a reopening or a move, in that order of preference.

        A copy of a notebook is attached as the original is, but does not share its own session.
        """
        related = {file: record for file, record in records.items() if not ids.isdisjoint(record.cell_ids)}
        restarted = (file for file, record in records.items() if record.connection == connection)
        in_place = (file for file, record in records.items() if path and record.path == path)
        reopened = (file for file in in_place if file in related or not records[file].cell_ids)
        moved = (file for file, record in related.items() if path and ids.isdisjoint(_ids_in(record.path)))
        if file := next(restarted, None) or next(reopened, None) or next(moved, None):
            return file, records[file]
        original = next(iter(related.values()), _Record())
        return self._folder / f"{secrets.token_hex(8)}.json", _Record(attached=original.attached)

    def _records(self, store: SessionStore) -> dict[Path, _Record]:
        """Reads all records, the latest first, and removes those whose notebook and sessions are all gone."""
        found = []
        for file in self._folder.glob("*.json"):
            with suppress(OSError, msgspec.DecodeError):
                record = msgspec.json.decode(file.read_bytes(), type=_Record)
                folders = [store.folder(handle).path for handle in (record.attached, record.own) if handle]
                if Path(record.path).is_file() or any(folder.exists() for folder in folders):
                    found.append((file.stat().st_mtime_ns, file, record))
                else:
                    file.unlink()
        return {file: record for _, file, record in sorted(found, key=lambda each: -each[0])}

    def _save(self) -> None:
        files.private_folder(self._folder)
        (draft := self._file.with_suffix(".draft")).write_bytes(msgspec.json.encode(self._record))
        files.replace(draft, self._file)


def _ids_in(path: str) -> list[str]:
    with suppress(OSError, msgspec.DecodeError, RecursionError):
        return [cell.id for cell in msgspec.json.decode(Path(path).read_bytes(), type=_Notebook).cells]
    return []


def _usable(ids: list[str]) -> list[str]:
    return list(filter(_RANDOM_ID.fullmatch, ids))
