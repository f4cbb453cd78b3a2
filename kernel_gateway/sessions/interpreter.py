"""A session's variables in one language: the kernel that has them now, and the checkpoint that outlives it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
from msgspec.structs import replace

from kernel_gateway.hosts.seam import Died
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import Checkpoint
from kernel_gateway.journal.store import Folder
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.sessions.chores import CHORE_SECONDS, ChoreCell, ChoreError, Download, Sink, Upload, reason
from kernel_gateway.sessions.desk import Desk
from kernel_gateway.sessions.runner import Runner
from kernel_gateway.sessions.services import Services
from kernel_gateway.wire.chores import Chore, ChoreName
from kernel_gateway.wire.launch import KernelSpec, Language, Quota


@dataclass(frozen=True)
class Recovery:
    """How a new kernel differs from the last. `cell` is where its variables are from; None if it has none."""

    language: Language
    death: Died | None
    cell: int | None
    missing: list[int]
    skipped: tuple[str, ...] = ()
    failure: str | None = None


class Interpreter:
    def __init__(self, services: Services, folder: Folder, journal: Journal, language: Language, desk: Desk) -> None:
        limits = services.settings.limits
        quota = Quota(limits.memory_mb, limits.processes, limits.disk_mb)
        self.spec = KernelSpec(str(folder.workspace), quota, str(folder.packages), language)
        self.base: int | None = None  # see CellRecord
        self._services = services
        self._folder = folder
        self._journal = journal
        self._desk = desk
        self._runner: Runner | None = None
        self._death: Died | None = None  # not yet part of a Recovery
        self._is_filled = False
        self._unsaved_cell: int | None = None

    @property
    def is_ready(self) -> bool:
        return self._is_filled and self._runner is not None and self._runner.death is None

    @property
    def memory(self) -> int | None:
        return self._runner.memory if self._runner is not None and self._runner.death is None else None

    @property
    def needs_saving(self) -> bool:
        return self._unsaved_cell is not None and self.is_ready

    async def start(self, unpack: Callable[["Interpreter"], Awaitable[None]]) -> Recovery | None:
        """Replaces the kernel with one that has the last checkpoint. None if no variables came or went."""
        language = self.spec.language
        if self._is_filled and self._runner is not None:
            self._death = self._runner.death
        self._is_filled, self._unsaved_cell = False, None
        await self._replace_kernel()
        await unpack(self)  # first, since variables can need a module or a folder of the workspace
        saved, failure = self._journal.checkpoint(language), None
        skipped: tuple[str, ...] = ()
        try:
            skipped = await self._load(saved)
        except (ChoreError, OSError) as error:
            failure = reason(error)
            await self._replace_kernel()
        if saved != (saved := self._journal.checkpoint(language)):  # it was reset meanwhile
            failure = None
        missing = self._journal.cell_numbers(language, after=saved.cell)
        if missing and missing[-1] > saved.told:
            self._journal.set_checkpoint(language, replace(saved, told=missing[-1]))
        elif saved.file is None:
            missing = []
        cell = saved.cell if saved.file and not failure else None
        death, self._death, self._is_filled, self.base = self._death, None, True, cell or 0
        if saved.file is None and not missing:
            return None
        return Recovery(language, death, cell, missing, (*saved.skipped, *skipped), failure)

    async def run(self, cell: Cell) -> None:
        assert self._runner is not None
        self.base, self._unsaved_cell = None, cell.inputs.number
        await self._runner.run(cell)

    async def chore(self, chore: Chore, timeout: float = CHORE_SECONDS, sink: Sink | None = None) -> ChoreCell:
        assert self._runner is not None
        cell = ChoreCell(chore, timeout)
        cell.sink = sink
        await self._runner.run(cell)
        return cell

    async def save(self) -> None:
        """The last checkpoint stays until this one is whole and on record. Raises ChoreError or JournalError."""
        if (cell := self._unsaved_cell) is None or not self.is_ready:
            return
        path, memory_mb = self._folder.new_checkpoint(self.spec.language), self.spec.quota.memory_mb
        try:
            skipped, crc = await self._upload(Chore("save", memory_mb), path, 2 * memory_mb)
        except ChoreError:
            if self.is_ready:
                raise
            return  # the kernel is gone, and its successor says what was lost
        if self.is_ready:  # else it was reset meanwhile
            self._set(Checkpoint(cell, path.name, crc, skipped))

    async def pack(self, path: Path) -> tuple[str, ...]:
        """The workspace. Returns the paths that could not be read."""
        return (await self._upload(Chore("pack"), path, 2 * self.spec.quota.disk_mb))[0]

    async def unpack(self, path: Path) -> tuple[str, ...]:
        return await self._download("unpack", path, None)

    def forget(self, last_cell: int) -> None:
        self.kill(Died("was reset"))
        self._set(Checkpoint(last_cell))

    def kill(self, death: Died) -> None:
        if self._runner is not None:
            self._runner.kill(death)

    async def gone(self) -> None:
        if self._runner is not None:
            await self._runner.gone.wait()

    def _set(self, checkpoint: Checkpoint) -> None:
        self._journal.set_checkpoint(self.spec.language, checkpoint)
        self._journal.commit()
        self._unsaved_cell = None
        for path in self._folder.checkpoints(self.spec.language):
            if path.name != checkpoint.file:
                with suppress(OSError):
                    path.unlink()

    async def _replace_kernel(self) -> None:
        self.kill(Died("was replaced"))
        await self.gone()
        self._folder.prepare()
        self._runner = Runner(self._services.host, self.spec, self._desk, self._services.deaths)
        self._services.tasks.start_soon(self._runner.own)
        await self._runner.started()

    async def _load(self, saved: Checkpoint) -> tuple[str, ...]:
        if saved.file is None:
            return ()
        path = self._folder.path / saved.file
        try:
            return await self._download("load", path, saved.crc)
        except ChoreError:
            if self._runner is None or self._runner.death is not None:
                raise
        return await self._download("salvage", path, saved.crc)

    async def _upload(self, chore: Chore, path: Path, max_mb: int) -> tuple[tuple[str, ...], int]:
        """Returns what was skipped, and the file's checksum."""
        try:
            with Upload(path, max_mb) as upload:
                skipped = (await self.chore(chore, sink=upload.write)).skipped()
                await upload.finish()
        except OSError as error:
            raise ChoreError(reason(error)) from None
        return skipped, upload.crc

    async def _download(self, name: ChoreName, path: Path, crc: int | None) -> tuple[str, ...]:
        runner = self._runner
        assert runner is not None

        async def feed() -> None:
            with suppress(OSError):
                while not (chunk := download.read()).is_last:
                    await runner.feed(chunk)
                if crc in (None, download.crc):
                    await runner.feed(chunk)
                    return
            runner.kill(Died("was given a damaged file"))

        cell = ChoreCell(Chore(name, self.spec.quota.memory_mb))
        cell.grace_seconds = cell.interrupt_seconds  # the kernel has nothing to lose yet
        with Download(path) as download:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(feed)
                await runner.run(cell)
                tasks.cancel_scope.cancel()
        return cell.skipped()
