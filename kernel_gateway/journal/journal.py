"""One session's record: its cells, what they asked of tools, its vault, and where its checkpoints are."""

import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import json
from msgspec.msgpack import encode
from msgspec.structs import replace

from kernel_gateway.errors import JournalError
from kernel_gateway.journal.database import Database, Droppable
from kernel_gateway.journal.records import (
    AWAITING_APPROVAL,
    AuditEntry,
    CellRecord,
    CellReply,
    CellRequest,
    Checkpoint,
    Exchange,
    SessionHeader,
)
from kernel_gateway.wire.launch import Language

T = TypeVar("T")

_ONCE_ROUTINE = ("Session s_", "Tools called: ", "Each session numbers ", "A person ran ", "Hint: ")

_APPROVALS = "approval "
_PURGED = "(This output was purged.)"
_SO_FAR_CHARS = 20_000


class Journal:
    """Reads and writes one session's record. Writes wait for `commit`, unless their docstring says otherwise."""

    def __init__(
        self, folder: Path, *, create: bool = False, limit_mb: int | None = None, unlocked: bool = False
    ) -> None:
        self.folder = folder
        self._db = db = Database(folder, create=create, limit_mb=limit_mb, unlocked=unlocked)
        self.commit, self.close, self.copy_to, self.guard = db.commit, db.close, db.copy_to, db.guard
        self._last_ids: dict[str, int] = {}

    def note(self, key: str, kind: type[T]) -> T | None:
        """Returns the value that `set_note` stored under a key, or None."""
        row = self._db.one("SELECT value FROM notes WHERE key = ?", key)
        value: T | None = row and self._db.decode(row[0], kind)
        return value

    def set_note(self, key: str, value: object) -> None:
        self._db.write("REPLACE INTO notes VALUES (?, ?)", key, encode(value))

    def list_note(self, prefix: str, value: object) -> None:
        """Adds a value to the end of a list, whose keys are `prefix` and a number."""
        last = "(SELECT max(key) FROM notes WHERE key > ?1 AND key < ?1 || ':')"
        key = f"?1 || printf('%09d', ifnull(substr({last}, length(?1) + 1), 0) + 1)"
        self._db.write(f"INSERT INTO notes VALUES ({key}, ?2)", prefix, encode(value))

    def listed_notes(self, prefix: str, kind: type[T]) -> Iterator[T]:
        query = "SELECT value FROM notes WHERE key > ? AND key < ? ORDER BY key"
        return (self._db.decode(value, kind) for (value,) in self._db.rows(query, prefix, f"{prefix}:"))

    def header(self) -> SessionHeader | None:
        """Returns the session's header, or None for a spare, which belongs to nobody yet."""
        return self.note("header", SessionHeader)

    def set_header(self, header: SessionHeader) -> None:
        self.set_note("header", header)

    def checkpoint(self, language: Language) -> Checkpoint:
        return self.note(f"checkpoint {language}", Checkpoint) or Checkpoint()

    def set_checkpoint(self, language: Language, checkpoint: Checkpoint) -> None:
        self.set_note(f"checkpoint {language}", checkpoint)

    def latest(self) -> tuple[int, float]:
        """Returns the number of the last cell and when it ended, or zeros."""
        row = self._db.one("SELECT number, started + ifnull(seconds, 0) FROM cells ORDER BY number DESC LIMIT 1")
        number, ended = row or (0, 0)
        return number, ended

    def begin_cell(self, number: int, request: CellRequest, base: int | None) -> None:
        """Records that a cell has begun, and commits.

        The request is stored as JSON, since its context may hold integers of any size.
        """
        statement = "INSERT INTO cells (number, language, started, base, request) VALUES (?, ?, ?, ?, ?)"
        self._db.commit_or_forget(statement, number, request.language, time.time(), base, json.encode(request))

    def end_cell(self, number: int, seconds: float, reply: CellReply, whole: object | None) -> None:
        """Records a cell's reply. `whole` is the output before it was cut, if it was."""
        statement = "UPDATE cells SET seconds = ?, reply = ?, whole = ? WHERE number = ?"
        self._db.write(statement, seconds, encode(reply), None if whole is None else Droppable(encode(whole)), number)

    def set_so_far(self, number: int, masked: str) -> None:
        """Records what a running cell has shown, until its reply takes the place of that."""
        self.set_note("so far", {number: masked})

    def so_far(self, number: int) -> str:
        return (self.note("so far", dict[int, str]) or {}).get(number, "")

    def cells(self, after: int = 0) -> Iterator[CellRecord]:
        query = "SELECT number, started, seconds, base, request, reply FROM cells WHERE number > ? ORDER BY number"
        for *numbers, request, reply in self._db.rows(query, after):
            with self.guard("read"):
                asked = json.decode(request, type=CellRequest)
            so_far = "" if reply else self.so_far(numbers[0])[-_SO_FAR_CHARS:]
            yield CellRecord(*numbers, asked, _upgraded(self._db.decode(reply, CellReply)), so_far)  # type: ignore[call-arg]

    def cell(self, number: int) -> CellRecord | None:
        return next(self.cells(after=number - 1), None)

    def code(self, after: int) -> list[str]:
        """Returns the code of the cells after that number, without reading their replies."""
        rows = self._db.rows("SELECT request FROM cells WHERE number > ? ORDER BY number", after)
        with self.guard("read"):
            return [json.decode(request, type=CellRequest).code for (request,) in rows]

    def cell_numbers(self, language: Language, after: int) -> list[int]:
        query = "SELECT number FROM cells WHERE number > ? AND language = ? ORDER BY number"
        return [number for (number,) in self._db.rows(query, after, language)]

    def bases(self) -> set[int]:
        """Returns the cells whose checkpoints a later kernel started from."""
        return {base for (base,) in self._db.rows("SELECT DISTINCT base FROM cells WHERE base > 0")}

    def mixed_bases(self) -> dict[int, int]:
        """Maps each of `bases` that had only the small variables to the cell that the large ones were from."""
        return self.note("mixed bases", dict[int, int]) or {}

    def add_mixed_base(self, cell: int, older_cell: int) -> None:
        self.set_note("mixed bases", self.mixed_bases() | {cell: older_cell})

    def output(self, number: int, kind: type[T]) -> T | str | None:
        """Returns the `whole` of a cell that was cut, else its text.

        None if it has none yet, or it has been dropped.
        """
        reply, whole = self._db.one("SELECT reply, whole FROM cells WHERE number = ?", number) or (None, None)
        output: T | str | None = (
            self._db.decode(whole, kind) if whole is not None else reply and self._db.decode(reply, CellReply).text
        )
        return output

    def begin_entry(self, cell: int, tool: str, arguments: str, approval: int | None = None) -> int:
        """Adds an entry to the audit log, commits, and returns its number. `approval` is that of its approval's."""
        entry = self._next_id("audit")
        statement = "INSERT INTO audit VALUES (?, ?, ?, NULL, ?, ?, NULL, '')"
        self._db.commit_or_forget(statement, entry, cell, time.time(), tool, arguments)
        if approval is not None:
            self.list_note(_APPROVALS, (entry, approval))
            with suppress(JournalError):  # the entry itself is on record, and the note stays pending
                self.commit()
        return entry

    def end_entry(self, entry: int, seconds: float, outcome: str, detail: str) -> None:
        statement = "UPDATE audit SET seconds = ?, outcome = ?, detail = ? WHERE id = ?"
        self._db.write(statement, seconds, outcome, detail, entry)

    def mark_as_approval(self) -> None:
        """Notes that the entry that was just begun is a question to a person, and not a call."""
        self._db.write("UPDATE audit SET detail = ? WHERE id = ?", AWAITING_APPROVAL, self.last_id("audit"))

    def end_approvals(self, cell: int) -> None:
        """Marks as unanswered the approvals that a cell was waiting for when its gateway was killed."""
        statement = (
            "UPDATE audit SET outcome = 'unanswered', detail = ? WHERE cell = ? AND outcome IS NULL AND detail = ?"
        )
        self._db.write(statement, "the gateway ended while it waited for approval.", cell, AWAITING_APPROVAL)

    def entries(self, after_cell: int = 0) -> Iterator[AuditEntry]:
        query = "SELECT cell, started, seconds, tool, arguments, outcome, detail FROM audit WHERE cell > ? ORDER BY id"
        return (AuditEntry(*row) for row in self._db.rows(query, after_cell))

    def tools(self) -> list[str]:
        """Returns the names that the audit log has, each once."""
        return [tool for (tool,) in self._db.rows("SELECT DISTINCT tool FROM audit")]

    def approvals(self) -> dict[int, int]:
        """Maps the number of each entry that followed an approval to the number of that approval's entry."""
        return dict(self.listed_notes(_APPROVALS, tuple[int, int]))

    def entry_counts(self, cell: int) -> dict[str, int]:
        """Returns how often each name is among a cell's entries in the audit log. An approved call counts once."""
        joined = json.encode(list(self.approvals().values())).decode()
        query = "SELECT tool, count(*) FROM audit WHERE cell = ? AND id NOT IN (SELECT value FROM json_each(?))"
        return dict(self._db.rows(f"{query} GROUP BY tool", cell, joined))

    def numbered_entries(self, after: int, limit: int, cell: int | None = None) -> Iterator[tuple[int, AuditEntry]]:
        """Yields some entries after that number, of all cells or of one, each after its own number."""
        columns = "id, cell, started, seconds, tool, arguments, outcome, detail"
        query = f"SELECT {columns} FROM audit WHERE id > ? AND cell = ifnull(?, cell) ORDER BY id LIMIT ?"
        rows = self._db.rows(query, after, cell, limit)
        return ((number, AuditEntry(*row)) for number, *row in rows)

    def draft(self, exchange: Exchange) -> Exchange | Path:
        """Writes an exchange to a draft for `add_exchange`, from any thread. If that fails, returns the exchange."""
        with suppress(OSError):
            return self._db.draft(encode(exchange))
        return exchange

    def add_exchange(self, cell: int, exchange: Exchange | Path) -> int:
        body = Droppable(exchange if isinstance(exchange, Path) else encode(exchange))
        number = self._next_id("exchanges")
        self._db.write("INSERT INTO exchanges VALUES (?, ?, ?)", number, cell, body)
        return number

    def exchanges(self, after: int = 0) -> Generator[tuple[int, int, Exchange | None], None, None]:
        """Yields each exchange after its own number and its cell's. None stands for one that has been dropped."""
        for number, cell, body in self._db.rows("SELECT * FROM exchanges WHERE id > ? ORDER BY id", after):
            yield number, cell, self._db.decode(body, Exchange)

    def add_vault_chunk(self, chunk: bytes) -> None:
        self._db.write("INSERT INTO vault (chunk) VALUES (?)", chunk)

    def vault_chunks(self) -> Iterator[bytes]:
        return (chunk for (chunk,) in self._db.rows("SELECT chunk FROM vault ORDER BY id"))

    def purge(self) -> None:
        """Deletes a closed session's outputs, tool results and contexts, and commits. Its code and audit log stay."""
        for cell in self.cells():
            request = json.encode(replace(cell.request, context={}))
            reply = cell.reply and encode(CellReply(cell.reply.status, cell.reply.state, _PURGED, remarks=""))
            statement = "UPDATE cells SET request = ?, reply = ?, whole = NULL WHERE number = ?"
            self._db.write(statement, request, reply, cell.number)
        self._db.write("UPDATE exchanges SET body = 0")  # as for one whose file has been dropped
        self.set_note("so far", {})
        self._db.shrink()

    def last_id(self, table: Literal["audit", "exchanges"]) -> int:
        if table not in self._last_ids:
            self._last_ids[table] = self._db.one(f"SELECT ifnull(max(id), 0) FROM {table}")[0]
        return self._last_ids[table]

    def _next_id(self, table: Literal["audit", "exchanges"]) -> int:
        self._last_ids[table] = self.last_id(table) + 1
        return self._last_ids[table]


def _upgraded(reply: CellReply | None) -> CellReply | None:
    """Gives its `remarks` to a reply that was stored without them, and with the session's handle among its notices."""
    if reply is None or reply.remarks is not None:
        return reply
    lines = [line for line in reply.notices.splitlines() if not line.startswith(_ONCE_ROUTINE)]
    return replace(reply, remarks="\n".join(lines))
