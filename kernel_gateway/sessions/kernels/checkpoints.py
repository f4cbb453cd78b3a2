"""Stores and loads the checkpoint of one language in one session. It never looks inside what a kernel sends."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import anyio
from msgspec.structs import replace

from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.packs import Packs
from kernel_gateway.journal.records import Checkpoint, Snapshot
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.sessions.kernels.chores import CHORE_SECONDS, ChoreError, ChoreRun, reason
from kernel_gateway.sessions.kernels.driver import KernelDriver
from kernel_gateway.sessions.kernels.transfers import download, run_fed
from kernel_gateway.wire import blobs
from kernel_gateway.wire.chores import Chore, ChoreName, ChoreReport, Chunk
from kernel_gateway.wire.launch import Language

_MB = 2**20
_STORED_SHARE = 4  # times the memory limit: the last checkpoint, its unused blobs, an unfinished save and this one
_LIGHT_SHARE = 0.25  # of the memory limit. A session within that has room for a save that may take half.
_QUICK_SECONDS = 0.01
_MAX_REFUSED_STEPS = 50
_MAX_STEP_DIGITS = 12
_MALFORMED = "the kernel sent a malformed checkpoint"


@dataclass(frozen=True)
class Loaded:
    """What loading a checkpoint restored.

    `cell` is where the variables are from, or None if there are none. Those in `older` are from `older_cell`.
    """

    cell: int | None = None
    skipped: tuple[str, ...] = ()
    changed: dict[str, str] = field(default_factory=dict)
    older: tuple[str, ...] = ()
    older_cell: int = 0
    failure: str | None = None
    unfinished: tuple[str, ...] = ()  # files that were open, and never closed


class Checkpoints:
    """Saves a kernel's variables to packs, loads them back, and keeps the record of the latest checkpoint."""

    def __init__(self, folder: SessionFolder, journal: Journal, language: Language, memory_mb: int) -> None:
        self.record = journal.checkpoint(language)
        self.bytes_written = 0
        self.was_quick = False  # whether the last save kept all the variables in a moment
        self.had_threads = False  # whether cells' threads were running when it began
        self._folder = folder
        self._journal = journal
        self._language = language
        self._memory_mb = memory_mb
        self._packs = Packs(folder, language)
        self._was_light = False

    async def save(self, driver: KernelDriver, cell: int, seconds: float, *, only_small: bool, is_final: bool) -> None:
        """Saves a kernel's variables, and keeps the last checkpoint until this one is on record.

        Raises ChoreError or JournalError.

        With `is_final`, a save of the small variables that leaves no large one out counts as a save of all.
        """
        if self._packs.pending_size > self._memory_mb * _MB:
            await self._tidy(and_pending=False)
        receiver = _Receiver(self._packs, _STORED_SHARE * self._memory_mb)
        save = Chore("save", self._memory_mb, only_small=only_small, known=self._packs.known())
        if only_small and self._was_light and (driver.memory or math.inf) < _LIGHT_SHARE * self._memory_mb * _MB:
            save = replace(save, memory_mb=self._memory_mb // 2, is_light=True)
        self._was_light = self.was_quick = False
        started = anyio.current_time()
        # A library may be busy in C code, and a wait costs less than the kernel.
        chore = ChoreRun(save, seconds, sink=receiver.take, grace_seconds=CHORE_SECONDS)
        try:
            await driver.run(chore)
            report = chore.report()
            self._was_light, is_void = report.was_light, save.is_light and not report.was_light
            self.was_quick = report.was_light and anyio.current_time() - started < _QUICK_SECONDS
            self.had_threads = report.has_threads
            if receiver.root is None and not is_void:
                raise ChoreError(_MALFORMED)
            packs = await self._packs.secure(receiver.used)
        except OSError as error:
            raise ChoreError(reason(error)) from None
        finally:
            self._packs.close()
            self.bytes_written += receiver.size
            if receiver.has_failed:  # or what it wrote would keep a full disk full
                await self._tidy(and_pending=False)
        if driver.death is not None:  # it may have been reset meanwhile
            return
        if is_void:
            await self.save(driver, cell, seconds, only_small=only_small, is_final=is_final)
            return
        snapshot = Snapshot(cell, receiver.root, packs, report.skipped, report.changed, report.large, report.unfinished)
        if is_whole := not only_small or (is_final and not report.large):
            self._set(Checkpoint(cell, whole=snapshot))
            if packs:
                self._packs.retire_wasteful(receiver.used)
        else:
            self._set(replace(self.record, recent=snapshot))
        await self._tidy(and_pending=not is_whole)

    async def load(self, driver: KernelDriver, replace_kernel: Callable[[], Awaitable[KernelDriver | None]]) -> Loaded:
        """Loads as much as can be loaded, in new kernels if it must. `replace_kernel` gives None to end the tries."""
        record, failure = self.record, None
        whole = record.whole or (Snapshot(record.cell, None, skipped=record.skipped) if record.file else None)
        snapshots = [snapshot for snapshot in (whole, record.recent) if snapshot]
        refused: dict[int, tuple[int, ...]] = {}
        name: ChoreName = "load"
        if record.packs or any(self._folder.checkpoints(self._language)):
            await anyio.to_thread.run_sync(self._packs.open, record.packs)
        while snapshots:
            needed = snapshots if snapshots[-1].large else snapshots[-1:]
            reports = []
            try:
                for snapshot in needed:
                    server = _Server(self._packs)
                    chore = Chore(name, self._memory_mb, root=snapshot.root, refused=refused.get(id(snapshot), ()))
                    reports.append(
                        await self._load(driver, replace(chore, is_older=snapshot is not needed[-1]), server)
                    )
                return _describe(needed, reports)
            except (ChoreError, OSError) as error:
                failure = reason(error)
            if server.step is not None and len(chore.refused) < _MAX_REFUSED_STEPS:
                refused[id(snapshot)] = *chore.refused, server.step
            elif name == "salvage":
                snapshots.remove(snapshot)
            if (following := await replace_kernel()) is None or self.record is not record:
                break
            driver, name = following, "salvage"
        return Loaded(failure=failure)

    def note_told(self, cell: int) -> None:
        """Records that the model has been told of the loss of cells' effects, up to this cell."""
        self.record = replace(self.record, told=cell)
        self._journal.set_checkpoint(self._language, self.record)

    def note_closed(self) -> None:
        """Records that the kernel has closed the files that were open at the last save."""
        snapshots = self.record.whole, self.record.recent
        if any(it and it.unfinished for it in snapshots):
            whole, recent = (it and replace(it, unfinished=()) for it in snapshots)
            self.record = replace(self.record, whole=whole, recent=recent)
            self._journal.set_checkpoint(self._language, self.record)

    def forget(self, last_cell: int) -> None:
        self._set(Checkpoint(last_cell))
        self._packs.close()
        self._packs.open(())
        self._packs.erase(self._packs.keep_only((), and_pending=False))

    def _set(self, record: Checkpoint) -> None:
        """Commits a new record.

        If the commit fails it stays pending, so the record is the new one either way. Old packs stay meanwhile.
        """
        self.record = record
        self._journal.set_checkpoint(self._language, record)
        self._journal.commit()

    async def _tidy(self, *, and_pending: bool) -> None:
        self._journal.commit()
        if unused := self._packs.keep_only(self.record.files, and_pending=and_pending):
            erasing = asyncio.get_running_loop().run_in_executor(None, self._packs.erase, unused)
            await asyncio.shield(erasing)  # a cell that arrives need not wait for it

    async def _load(self, driver: KernelDriver, chore: Chore, server: "_Server") -> ChoreReport:
        if chore.root is None:
            assert self.record.file is not None
            return await download(driver, chore, self._folder.path / self.record.file, self.record.crc)
        return await run_fed(driver, chore, lambda: server.serve(driver), server.take)


def _describe(snapshots: list[Snapshot], reports: list[ChoreReport]) -> Loaded:
    oldest, newest, skipped = snapshots[0], snapshots[-1], reports[-1].skipped
    older = tuple(name for name in newest.large if name not in skipped)
    changed = {name: what for name, what in (reports[0].changed | oldest.changed).items() if name in older}
    changed |= reports[-1].changed | newest.changed
    older_cell = oldest.cell if oldest is not newest else 0
    return Loaded(newest.cell, (*newest.skipped, *skipped), changed, older, older_cell, unfinished=newest.unfinished)


class _Receiver:
    """Takes the chunks of one save. `take` raises ChoreError or OSError."""

    def __init__(self, packs: Packs, max_mb: int) -> None:
        self.root: bytes | None = None
        self.used: set[bytes] = set()
        self.size = 0
        self.has_failed = False
        self._packs = packs
        self._max_mb = max_mb

    def take(self, chunk: Chunk) -> None:
        self.has_failed = True
        kind, body = bytes(chunk.data[:1]), memoryview(chunk.data)[1:]
        if kind == blobs.BLOB and 0 < len(data := body[blobs.DIGEST_BYTES :]) <= blobs.MAX_BLOB_BYTES:
            if self._packs.size + len(data) > self._max_mb * _MB:
                raise ChoreError(f"they take more than {self._max_mb} MB")
            self._packs.add(bytes(body[: blobs.DIGEST_BYTES]), data)
            self.size += len(data)
        elif kind == blobs.USED and all(map(self._packs.has, blobs.digests(bytes(body)))):
            self.used.update(blobs.digests(bytes(body)))
        elif kind == blobs.ROOT and len(body) <= blobs.MAX_ROOT_BYTES:
            self.root = bytes(body)
        else:
            raise ChoreError(_MALFORMED)
        self.has_failed = False


class _Server:
    """Answers the chunks of one load. `step` is the last that a salvage announced."""

    def __init__(self, packs: Packs) -> None:
        self.step: int | None = None
        self._packs = packs
        self._wanted = asyncio.Queue[bytes](1)

    def take(self, chunk: Chunk) -> None:
        kind, body = bytes(chunk.data[:1]), bytes(chunk.data[1:])
        if kind == blobs.STEP and len(body) <= _MAX_STEP_DIGITS and body.isdigit():
            self.step = int(body)
        elif kind == blobs.WANTED and len(body) <= blobs.MAX_WANTED * blobs.DIGEST_BYTES and self._wanted.empty():
            self._wanted.put_nowait(body)
        else:
            raise ChoreError("the kernel sent a malformed request")

    async def serve(self, driver: KernelDriver) -> None:
        while True:
            for digest in blobs.digests(await self._wanted.get()):
                await driver.feed(Chunk(self._packs.read(digest)))
            await driver.feed(Chunk(b"", is_last=True))
