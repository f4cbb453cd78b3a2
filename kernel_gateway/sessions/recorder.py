"""Puts on record what cells ask of the gateway, and what the vault learns from the answers."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import anyio
import msgspec

from kernel_gateway.errors import CallError, JournalError
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import CellRequest, Exchange
from kernel_gateway.journal.stored_vault import LEARNED
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions.output.display import DisplayMask
from kernel_gateway.sessions.output.masked import excerpt
from kernel_gateway.tools.raw_json import HUGE_BYTES
from kernel_gateway.tools.result_shapes import Shapes
from kernel_gateway.wire.calls import GatewayReply, KernelRequest

_SHAPES = "shapes"
_MAX_ENTRY_CHARS = 2000
_BREATH_SECONDS = 0.002  # long enough for another session's short cell


def stored_shapes(journal: Journal) -> Shapes:
    """Returns the types of the tool results that a session has seen, as they were last stored."""
    return Shapes(journal.note(_SHAPES, bytes))


class RecordedEntry:
    """An entry in the audit log that has no outcome yet."""

    def __init__(self, journal: Journal, number: int, excerpt: Callable[[str], str]) -> None:
        self._journal = journal
        self.number = number
        self._excerpt = excerpt
        self._started = time.monotonic()

    def finish(self, outcome: str, detail: str) -> None:
        seconds = time.monotonic() - self._started
        self._journal.end_entry(self.number, seconds, outcome, detail and self._excerpt(detail))


class Recorder:
    """Writes an awake session's cells, audit entries, tool results and tokens to its journal."""

    def __init__(self, journal: Journal, vault: Vault) -> None:
        self.vault = vault
        self.display = DisplayMask(vault, self.commit)
        self.shapes = stored_shapes(journal)
        self.cells, _ = journal.latest()
        self._journal = journal
        self._last_exchange = journal.last_id("exchanges")
        self._learned = journal.note(LEARNED, int) or 0
        self._learning = anyio.Lock(fast_acquire=True)

    @property
    def has_unlearned(self) -> bool:
        """Whether `store_learned` has tool results to go through."""
        return self._last_exchange > self._learned

    def begin_cell(self, request: CellRequest, base: int | None) -> None:
        """Puts the next cell on record, before it runs."""
        self._journal.begin_cell(self.cells + 1, request, base)
        self.cells += 1

    def begin_entry(self, cell: int, tool: str, arguments: Any, approval: int | None = None) -> RecordedEntry:
        """Adds a masked entry to the audit log. Raises CallError if it cannot."""
        try:
            masked = self._excerpt(tool), self._excerpt(msgspec.json.encode(arguments).decode())
            self._note_tokens()
            entry = self._journal.begin_entry(cell, *masked, approval)
        except JournalError as error:
            raise CallError(f"Nothing is done that cannot be put on record. {error}") from None
        return RecordedEntry(self._journal, entry, self._excerpt)

    async def exchange(self, cell: int, call: KernelRequest, reply: GatewayReply | None) -> None:
        """Puts a kernel's request and its answer on record, not masked, for replay."""
        error = None if reply is None else reply.error
        value = None if reply is None or error is not None else cast(bytes, memoryview(reply.value))  # not copied
        exchange, draft = Exchange(call.op, call.server, call.tool, bytes(call.arguments), value, error), None
        if value and len(value) > HUGE_BYTES:
            with anyio.CancelScope(shield=True):
                draft = await anyio.to_thread.run_sync(self._journal.draft, exchange)
                await self._store_tokens_in_parts()
        self._last_exchange = self._journal.add_exchange(cell, draft or exchange)
        with suppress(JournalError):  # the call has been made, so the cell gets its result; the write stays pending
            self.commit()

    def commit(self) -> None:
        self._note_tokens()
        self._journal.commit()

    async def _store_tokens_in_parts(self) -> None:
        """Stores new tokens in batches, since one sealed result can make a million."""
        with suppress(JournalError):
            while chunk := self.vault.unsaved(learned=False, in_parts=True):
                self._journal.add_vault_chunk(chunk)
                self._journal.commit()
                await anyio.sleep(_BREATH_SECONDS)

    def _note_tokens(self) -> None:
        """Adds the new tokens to the next commit, which comes before they are shown, so that none is forgotten."""
        if chunk := self.vault.unsaved(learned=False):
            self._journal.add_vault_chunk(chunk)

    async def store_learned(self) -> None:
        """Stores what was learned from tool results. It is slow, but spares the next wake from reading them again."""
        if not (self.has_unlearned or self.shapes.changed):
            self.commit()
            return
        with anyio.CancelScope(shield=True):
            async with self._learning:
                if (last := self._last_exchange) > self._learned:
                    if chunk := await anyio.to_thread.run_sync(lambda: self.vault.unsaved(learned=True)):
                        self._journal.add_vault_chunk(chunk)
                    self._journal.set_note(LEARNED, last)
                    self._learned = last
                if self.shapes.changed:
                    self._journal.set_note(_SHAPES, self.shapes.dump())
                self.commit()

    def _excerpt(self, text: str) -> str:
        return excerpt(text, _MAX_ENTRY_CHARS, self.vault.mask)
