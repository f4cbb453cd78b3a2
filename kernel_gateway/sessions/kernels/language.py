"""A session's variables in one language: the kernel that has them now, and the checkpoint that outlives it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kernel_gateway.hosts.interface import Died
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import Checkpoint
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.sessions.kernels import transfers
from kernel_gateway.sessions.kernels.checkpoints import Checkpoints, Loaded
from kernel_gateway.sessions.kernels.chores import CHORE_SECONDS, ChoreError, ChoreRun, ChoreTimeoutError, Sink
from kernel_gateway.sessions.kernels.driver import KernelDriver, KernelStarter, RequestAnswerer
from kernel_gateway.wire.chores import Chore, Chunk
from kernel_gateway.wire.launch import KernelSpec, Language

FILES_SECONDS = 5  # to flush or close open files, and before that for a save to stop

# A kernel that was stopped in the middle of a slow variable counts that one as large the next time.
_SMALL_SAVE_SECONDS = (0.4, 0.4, 1)


@dataclass(frozen=True)
class Recovery:
    """How a new kernel differs from the last."""

    language: Language
    death: Died | None
    missing: list[int]
    loaded: Loaded

    @property
    def is_whole(self) -> bool:
        """Whether every variable came back as it was."""
        loaded = self.loaded
        losses = (self.missing, loaded.skipped, loaded.changed, loaded.older, loaded.unfinished)
        return loaded.cell is not None and not any(losses)


class LanguageKernel:
    """A session's kernel for one language, across the processes that replace one another."""

    def __init__(
        self,
        spec: KernelSpec,
        starter: KernelStarter,
        folder: SessionFolder,
        journal: Journal,
        requests: RequestAnswerer,
        *,
        is_confined: bool,
    ) -> None:
        self.spec = spec
        self.base: int | None = None  # see CellRecord
        self.lost: tuple[str, ...] = ()  # what this process could not get back from the checkpoint
        self._starter = starter
        self._folder = folder
        self._journal = journal
        self._requests = requests
        memory_mb = spec.quota.memory_mb if is_confined else _machine_mb()
        self._checkpoints = Checkpoints(folder, journal, spec.language, memory_mb)
        self._driver: KernelDriver | None = None
        self._death: Died | None = None  # not yet part of a Recovery
        self._is_filled = self._was_killed = False
        self._last_cell = 0  # that this kernel ran

    @property
    def is_ready(self) -> bool:
        return self._is_filled and self._driver is not None and self._driver.death is None

    @property
    def memory(self) -> int | None:
        return self._driver.memory if self._driver is not None and self._driver.death is None else None

    @property
    def checkpoint(self) -> Checkpoint:
        return self._checkpoints.record

    @property
    def bytes_written(self) -> int:
        return self._checkpoints.bytes_written

    @property
    def needs_saving(self) -> bool:
        return self.is_ready and self._last_cell > self.checkpoint.cell

    @property
    def has_threads(self) -> bool:
        """Whether cells' threads were running at the last save, and so may have changed variables since."""
        return self.is_ready and self._last_cell > 0 and self._checkpoints.had_threads

    @property
    def saves_quickly(self) -> bool:
        """Whether the last save kept all the variables in a moment, in a kernel that was doing nothing else."""
        return self._checkpoints.was_quick and not self.has_threads

    async def start(self, place_files: Callable[[], Awaitable[None]] | None = None) -> Recovery | None:
        """Replaces the process with one that has the last checkpoint. Returns None if no variables came or went."""
        language = self.spec.language
        if self._is_filled and self._driver is not None:
            self._death = self._driver.death
        self._is_filled, self._last_cell = False, 0
        driver = await self._replace_kernel()
        if place_files is not None:
            await place_files()  # first, since variables can need a module or a folder of the workspace
        saved = self.checkpoint
        loaded = await self._checkpoints.load(driver, self._replace_for_loading)
        if saved is not (saved := self.checkpoint):  # it was reset meanwhile
            loaded = Loaded()
            await self._replace_kernel()
        missing = self._journal.cell_numbers(language, after=loaded.cell or saved.cell)
        if missing and missing[-1] > saved.told:
            self._checkpoints.note_told(missing[-1])
        elif saved.is_empty:
            missing = []
        if loaded.cell and saved.recent and saved.recent.cell == loaded.cell:
            self._journal.add_mixed_base(loaded.cell, loaded.older_cell)
        self.lost = loaded.skipped
        death, self._death, self._is_filled, self.base = self._death, None, True, loaded.cell or 0
        return None if saved.is_empty and not missing else Recovery(language, death, missing, loaded)

    async def run(self, cell: Cell) -> None:
        assert self._driver is not None
        self.base, self._last_cell = None, cell.inputs.number
        await self._driver.run(cell)

    async def chore(self, chore: Chore, timeout: float = CHORE_SECONDS, sink: Sink | None = None) -> ChoreRun:
        assert self._driver is not None
        cell = ChoreRun(chore, timeout, sink=sink)
        await self._driver.run(cell)
        return cell

    async def ask(self, chore: Chore, timeout: float, max_bytes: int) -> bytearray:
        """Returns what a chore sends up. Raises ChoreError if it fails or sends too much."""
        data = bytearray()

        def keep(chunk: Chunk) -> None:
            if len(data) + len(chunk.data) > max_bytes:
                raise ChoreError("its answer was too long")
            data.extend(chunk.data)

        (await self.chore(chore, timeout, keep)).report()
        return data

    async def save_small(self, *, is_final: bool = True) -> None:
        """Saves the small variables, which may be all, unless that takes too long. Raises as `save_all` does."""
        for seconds in _SMALL_SAVE_SECONDS:
            if self.needs_saving and self._last_cell > self.checkpoint.newest_cell:
                with suppress(ChoreTimeoutError):
                    await self._save(seconds, only_small=True, is_final=is_final)

    async def save_all(self, *, again: bool = False) -> None:
        """Saves all variables, after `save_small`. Raises ChoreError or JournalError.

        With `again`, it does so even if no cell has run since they were saved, provided that a thread may have.
        """
        if self.needs_saving or (again and self.has_threads):
            await self._save(CHORE_SECONDS, only_small=False, is_final=True)

    async def flush_files(self) -> tuple[str, ...]:
        """Flushes the open files, and returns the paths that a writer has yet to finish."""
        if self.is_ready and self._last_cell:
            cell = await self.chore(Chore("flush"), FILES_SECONDS)
            with suppress(ChoreError):
                return cell.report().skipped
        return ()

    async def close_files(self) -> bool:
        """Interrupts the kernel and has it close its files, for `kill` to follow. True if it may have written."""
        if not (self._driver and self.is_ready and self._last_cell):
            return False
        cell = ChoreRun(Chore("close"), FILES_SECONDS, grace_seconds=0)
        await self._driver.run_last(cell)
        with suppress(ChoreError):
            closed = cell.report().closed
            self._checkpoints.note_closed()
            return closed > 0
        return True

    async def wait_if_ending(self) -> None:
        """Waits for `kill`, if `close_files` has been called."""
        if self._driver is not None:
            await self._driver.wait_if_ending()

    async def pack(self, path: Path) -> tuple[str, ...]:
        assert self._driver is not None
        return await transfers.pack(self._driver, path)

    async def unpack(self, path: Path) -> tuple[str, ...]:
        assert self._driver is not None
        return await transfers.unpack(self._driver, path)

    def forget(self, last_cell: int) -> None:
        self.kill(Died("was reset"))
        self._checkpoints.forget(last_cell)

    def kill(self, death: Died) -> None:
        self._was_killed = True
        if self._driver is not None:
            self._driver.end(death)

    async def gone(self) -> None:
        if self._driver is not None:
            await self._driver.gone.wait()

    async def _save(self, seconds: float, *, only_small: bool, is_final: bool) -> None:
        assert self._driver is not None
        try:
            await self._checkpoints.save(
                self._driver, self._last_cell, seconds, only_small=only_small, is_final=is_final
            )
        except ChoreError:
            if self.is_ready:  # else the kernel is gone, and its successor says what was lost
                raise

    async def _replace_kernel(self) -> KernelDriver:
        self.kill(Died("was replaced"))
        await self.gone()
        self._folder.prepare()
        self._was_killed = False
        self._driver = driver = self._starter.start(self.spec, self._requests)
        await driver.started()
        return driver

    async def _replace_for_loading(self) -> KernelDriver | None:
        """Starts another process, unless the session was reset or closed and so has no use for its checkpoint."""
        return None if self._was_killed else await self._replace_kernel()


def _machine_mb() -> int:
    """Returns the machine's memory, which is an unconfined kernel's only limit."""
    import psutil

    return int(psutil.virtual_memory().total) // 2**20
