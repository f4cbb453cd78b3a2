"""One session over its whole life. This class is all that the rest of the gateway uses of it."""

import enum
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup
from msgspec.structs import replace

from kernel_gateway.errors import GatewayError, JournalError, SessionError
from kernel_gateway.hosts.interface import Died
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.real_values import Revealed, reveal_in
from kernel_gateway.journal.records import CellRequest, Image, SessionHeader
from kernel_gateway.journal.session_folder import SessionFolder, UnknownSessionError
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions.awake import AwakeSession
from kernel_gateway.sessions.keeper import Keeper
from kernel_gateway.sessions.kernels.driver import KernelStarter
from kernel_gateway.sessions.kernels.inspection import Inspector, VariableRows
from kernel_gateway.sessions.live_slots import LiveSlots
from kernel_gateway.sessions.notices import wording
from kernel_gateway.sessions.notices.notice import Notice
from kernel_gateway.sessions.output.masked import Page, read_page
from kernel_gateway.sessions.output.stream import Redactor
from kernel_gateway.sessions.output.transcript import TextSoFar
from kernel_gateway.sessions.recorder import stored_shapes
from kernel_gateway.sessions.services import Services
from kernel_gateway.sessions.session_cells import SessionAccess, SessionCells
from kernel_gateway.sessions.submitted_cell import CellResult, CellWatcher
from kernel_gateway.sessions.turns import Turns
from kernel_gateway.tools.context import NO_CLIENT, CellClient
from kernel_gateway.tools.result_shapes import Shapes
from kernel_gateway.wire.chores import Completions, File, Rows

if TYPE_CHECKING:
    from kernel_gateway.sessions.files.awake_files import AwakeFiles
    from kernel_gateway.sessions.files.session_files import SessionFiles

logger = logging.getLogger(__name__)

MAX_WAITING_CELLS = 100

_HANDOVER_SECONDS = 10  # for a gateway that was just told to stop to say so
_HANDOVER_POLL_SECONDS = 0.05
_WAKING_POLL_SECONDS = 0.005
_LISTING_PATIENCE, _TYPING_PATIENCE = 0.3, 2

_T = TypeVar("_T")


class LifeState(enum.Enum):
    """Where a session is in its life, as far as this gateway knows."""

    ASLEEP = enum.auto()  # it is only its folder, and another gateway may have it
    WAKING = enum.auto()
    AWAKE = enum.auto()
    HIBERNATING = enum.auto()  # being saved, in order to sleep
    CLOSED = enum.auto()


@dataclass(frozen=True)
class Activity:
    """What an awake session is doing. `memory` is in bytes, if its kernels have said."""

    cells: int
    is_running: bool
    memory: int | None
    title: str


class OutputSoFar(NamedTuple):
    """What the running cell has produced, not masked."""

    text: TextSoFar
    code: str
    images: tuple[Image, ...]
    image_lines: tuple[int, ...]


class _WhileAwake(NamedTuple):
    """What a session has from when it wakes until it sleeps."""

    session: AwakeSession
    keeper: Keeper


class Session:
    """Wakes when it is needed, gives its users turns, and sleeps again. It starts asleep."""

    def __init__(
        self,
        services: Services,
        slots: LiveSlots,
        starter: KernelStarter,
        tasks: TaskGroup,
        folder: SessionFolder,
        header: SessionHeader,
    ) -> None:
        """Makes a session that is asleep. A spare's header has no caller, and is not on record."""
        self.handle = header.handle
        self.id = folder.path.name  # stands for it in logs, since the handle is a secret
        self.path = folder.path
        self._services = services
        self._slots = slots
        self._starter = starter
        self._tasks = tasks
        self._folder = folder
        self._header = header
        self._turns = Turns()
        self._while_awake: _WhileAwake | None = None
        self._is_waking = False
        self._hibernations = 0  # under way
        self.cells = SessionCells(
            services.settings.limits, tasks, folder, SessionAccess(lambda: self._awake, self._turn, self._opened)
        )

    @property
    def caller(self) -> str:
        return self._header.caller

    @property
    def name(self) -> str:
        return self._header.name

    @property
    def created(self) -> float:
        return self._header.created

    @property
    def inherited(self) -> int:
        """How many of its cells were run by the session that it is a fork of."""
        return self._header.inherited

    @property
    def is_fork(self) -> bool:
        return self._header.is_fork

    @property
    def last_used(self) -> float:
        """When a user last had it, by the event loop's clock."""
        return self._turns.last_used

    @property
    def state(self) -> LifeState:
        if self._header.closed:
            return LifeState.CLOSED
        if self._hibernations:
            return LifeState.HIBERNATING
        if self._while_awake:
            return LifeState.AWAKE
        return LifeState.WAKING if self._is_waking else LifeState.ASLEEP

    @property
    def is_awake(self) -> bool:
        """Whether this gateway has its journal open, as it does until hibernating has saved it."""
        return self._awake is not None

    @property
    def is_spare(self) -> bool:
        return not self.caller

    @property
    def is_busy(self) -> bool:
        """Whether a user has it or waits for it, or it is hibernating."""
        return bool(self._turns.users or self.cells.queue or self._hibernations)

    @property
    def is_running(self) -> bool:
        """Whether a cell is running."""
        return bool(self._awake and self._awake.running)

    @property
    def activity(self) -> Activity | None:
        """What it is doing, or None if it is not awake."""
        awake = self._awake
        return Activity(awake.cells, self.is_running, awake.kernels.memory, awake.title) if awake else None

    @cached_property
    def files(self) -> "SessionFiles":
        """Its delivered files, and the way for a person to copy files in and out."""
        from kernel_gateway.sessions.files.session_files import SessionFiles  # most sessions move no file

        return SessionFiles(self._folder, self._services.settings.limits.disk_mb, self._awake_files)

    # Cells

    async def execute(
        self, request: CellRequest, client: CellClient = NO_CLIENT, watcher: CellWatcher | None = None
    ) -> CellResult:
        """Runs a cell and waits for it. Cancelling this stops the cell."""
        run = self.cells.submit(request, client, watcher)
        try:
            return await run.wait()
        except anyio.get_cancelled_exc_class():
            await run.cancel()
            raise

    def interrupt(self, notice: Notice | None = None) -> bool:
        """Stops the running cell as its timeout would, with a notice in its reply. Returns whether one was running."""
        if cell := self._awake and self._awake.running:
            cell.stop(notice)
        return bool(cell)

    def output_so_far(self) -> OutputSoFar | None:
        """Returns what the running cell has produced, for `read_record` to mask."""
        if not (cell := self._awake and self._awake.running):
            return None
        return OutputSoFar(
            cell.outputs.transcript.so_far(), cell.code, cell.outputs.images.kept, cell.outputs.images.lines
        )

    # Reading. None of these waits for a cell, starts a kernel or takes a slot.

    def read(self, cell: int | None, offset: int = 0, limit: int | None = None) -> Page:
        """Returns a page of a cell's masked output."""
        self._folder.note_use()
        most = self._services.settings.limits.output_chars
        with nullcontext(self._awake.journal) if self._awake else self._folder.read() as journal:
            return read_page(journal, cell, offset, min(limit or most, most), self.is_running)

    def shapes(self) -> Shapes:
        """Returns the types of the tool results that it has seen."""
        if self._awake:
            return self._awake.shapes
        with self._folder.read() as journal:
            return stored_shapes(journal)

    async def require_free(self) -> None:
        """Raises SessionError if another gateway is running a cell in it."""
        async with self._opened():
            pass

    async def mask(self, text: str) -> str:
        """Masks data that is shown outside a cell's reply."""
        async with self._opened() as awake:
            return await awake.display.text(text)

    async def reveal(self, text: str) -> Revealed:
        """Returns a text with this session's tokens as their values. It is for a person, and never for the model."""
        return await anyio.to_thread.run_sync(reveal_in, self._folder, text, self._services.credentials)

    async def with_vault(self, work: Callable[[Vault], _T]) -> _T:
        """Returns what `work`, in a thread, makes with the session's vault, once its new tokens are on record."""
        async with self._opened() as awake:
            return await awake.display.render(lambda _: work(awake.vault))

    async def read_record(self, read: Callable[[Journal, Redactor], _T]) -> _T:
        """Returns what `read`, in a thread, makes of the journal with the session's own tokens."""

        def work(redactor: Redactor) -> _T:
            with self._folder.read() as journal:
                return read(journal, redactor)

        async with self._opened() as awake:
            return await awake.display.render(work)

    async def title(self, given: str | None = None) -> str:
        """Returns its title, after putting any `given` one in its place."""
        async with self._opened() as awake:
            return await awake.update_title(given)

    def files_location(self) -> Path | None:
        """Returns the folder or the archive that has its files while it is asleep, if there are any."""
        return self._folder.files_location()

    def has_expired(self) -> bool:
        return self._services.store.has_expired(self._folder)

    # An operator's inspection of the kernels. Each returns None if the session is busy, and gives way to any cell.

    async def start_kernels(self) -> None:
        """Wakes the session and its kernels for the inspections that follow, unless it is busy."""
        if not self.is_busy and not (self._awake and self._awake.kernels.are_ready):
            async with self._turn() as awake:
                for kernel in awake.kernels.in_use():
                    await awake.kernels.ready(kernel.spec.language)

    async def variables(self) -> VariableRows | None:
        return await self._inspect(Inspector.variables, 0 if self.is_running else _LISTING_PATIENCE)

    async def list_files(self) -> Rows[File] | None:
        return await self._inspect(Inspector.files, 0 if self.is_running else _LISTING_PATIENCE)

    async def complete(self, code: str, cursor: int, *, reveals: bool) -> Completions | None:
        return await self._inspect(lambda it: it.complete(code, cursor, reveals=reveals), _TYPING_PATIENCE)

    async def inspect(self, code: str, cursor: int, detail: int, *, reveals: bool) -> str | None:
        return await self._inspect(lambda it: it.inspect(code, cursor, detail, reveals=reveals), _TYPING_PATIENCE)

    # Work that waits for its turn, as a cell does.

    async def status(self) -> str:
        """Describes the session for the model. While a cell runs, it only says so."""
        self._folder.note_use()
        heading = f"{wording.about_session(self.handle)}\nCells run: "
        advice = "Variables and files can be listed when it ends; interrupt stops it."
        if (awake := self._awake) and (cell := awake.running):
            return f"{heading}{awake.cells}\nA cell {wording.doing(cell)} {advice}"
        if self.cells.queue:
            return f"{wording.about_session(self.handle)}\nA cell is about to run. {advice}"
        async with self._turn() as awake:
            return f"{heading}{awake.cells}\n{await awake.status()}"

    async def fork(self) -> tuple[str, str]:
        """Makes a copy, asleep. Returns its handle, and a notice of any files that could not be copied."""
        self._folder.note_use()
        if self.cells.outlasting:
            raise SessionError("A cell is still running. Fork when it has ended, or interrupt it first.")
        async with self._turn() as awake:
            handle, target = self._services.store.create()
            target.take()
            try:
                unread = await awake.copy_to(target)
                target.write_header(
                    SessionHeader(
                        handle, self.caller, time.time(), awake.cells, scope=self._services.scope, forked=True
                    )
                )
            except BaseException:
                target.erase()
                raise
            target.release()
        return handle, unread

    # Changes of state

    def assign(self, caller: str, *, replaces_another: bool, name: str = "") -> None:
        """Gives a new session or a spare to a caller. If it replaces the caller's default, its first reply says so."""
        self._header = replace(self._header, caller=caller, created=time.time(), scope=self._services.scope, name=name)
        self._folder.write_header(self._header)
        self.cells.first_notice = wording.REPLACED * replaces_another
        self._turns.note_use()

    async def warm(self) -> None:
        """Starts a spare's kernel."""
        with suppress(GatewayError):  # its first cell will try again, and say what is wrong
            async with self._turn(takes_slot=False) as awake:
                await awake.kernels.ready("python")

    async def reset(self) -> None:
        """Forgets the variables. It interrupts a running cell or save, since a stuck one is a reason to reset."""
        self._folder.note_use()
        if self._awake and self._turns.is_taken and not self._hibernations:
            try:
                with self._turns.wanted():  # or it could hibernate meanwhile
                    await self._awake.reset(has_turn=False)
            finally:
                self._turns.note_use()
        else:
            async with self._turn() as awake:
                await awake.reset(has_turn=True)

    async def reset_unless_agents(self) -> bool:
        """Forgets the variables, unless an agent has run a cell here. Returns whether it did."""
        async with self._turn() as awake:
            if any(cell.request.author == "agent" for cell in awake.journal.cells()):
                return False
            await awake.reset(has_turn=True)
        return True

    async def close(self, *, names_lost_files: bool = False) -> str:
        """Erases its workspace and variables. Its journal stays, for its notebook and the audit log.

        With `names_lost_files`, it returns a notice of any files that were never delivered.
        """
        with anyio.CancelScope(shield=True):
            if (awake := self._awake) and self._turns.is_taken:
                try:
                    await awake.kernels.close_files(has_turn=False)
                finally:
                    awake.kernels.kill(Died("was ended, because its session was closed"))
            async with self._turn(takes_slot=False, jumps_queue=True) as awake:
                lost = await awake.about_undelivered() if names_lost_files else ""
                self._header = replace(self._header, closed=True)
                awake.journal.set_header(self._header)
                await self._sleep(erases=True)
        return lost

    async def erase(self) -> None:
        """Closes it, and erases its journal too."""
        await self.close()
        if self._folder.take():
            await anyio.to_thread.run_sync(self._folder.erase)

    async def save_now(self) -> None:
        """Saves its variables without the usual pause, unless a cell has the turn."""
        if self._while_awake:
            await self._while_awake.keeper.save_everything()

    async def hibernate(self, *, regardless: bool = False, seconds: float = math.inf) -> bool:
        """Saves it and ends its kernels.

        Returns False if it could not be saved in time, or is needed again. With `regardless` it goes ahead even so.
        """
        self._hibernations += 1
        try:
            if regardless:
                self.interrupt()
            is_saved = False
            with anyio.move_on_after(seconds):
                is_saved = self._while_awake is None or await self._while_awake.keeper.save_everything()
            if not regardless and (not is_saved or self._turns.users):
                return False
            self.interrupt()  # a cell that was still waiting for its packages or its kernel
            async with self._turns.take():  # an earlier save may still have the turn, or be waiting for it
                await self._sleep()
            return True
        finally:
            self._hibernations -= 1

    async def hand_over(self) -> bool:
        """Hibernates so that another gateway can take it. Returns False if it is kept, for a cell or its variables.

        One that no agent has used since it woke was only borrowed by a person. It goes when their cell has ended, and
        even if it cannot be saved.
        """
        while (awake := self._awake) and not any(awake.has_agent or run.author == "agent" for run in self.cells.queue):
            if not await self.hibernate() and not self.is_busy and self._awake is awake:
                return not awake.has_agent and await self.hibernate(regardless=True)
            await anyio.sleep(_HANDOVER_POLL_SECONDS if self._awake else 0)
        return self._awake is None

    async def shut_down(self, seconds: float) -> None:
        """Hibernates it for a gateway that is stopping, and tells other gateways to wait. A spare is erased."""
        try:
            with self._folder.handing_over() if self._awake else nullcontext():
                self.interrupt(wording.STOPPING)
                await self.hibernate(regardless=True, seconds=seconds)
        finally:
            if self.is_spare:
                self._folder.erase()

    def kill_kernels(self, death: Died) -> None:
        if self._awake:
            self._awake.kernels.kill(death)

    @property
    def _awake(self) -> AwakeSession | None:
        return self._while_awake.session if self._while_awake else None

    @asynccontextmanager
    async def _turn(self, *, takes_slot: bool = True, jumps_queue: bool = False) -> AsyncIterator[AwakeSession]:
        """Waits for a user's turn, and wakes the session if it is asleep."""
        if self._turns.users > MAX_WAITING_CELLS and not jumps_queue:
            raise SessionError(f"{MAX_WAITING_CELLS} cells are already waiting in this session. Let them finish.")
        try:
            async with self._turns.take():
                if self._header.closed:
                    raise SessionError("The session was closed before this could run.")
                if takes_slot and self._awake:
                    await self._slots.take(self)
                yield self._awake or await self._wake(takes_slot)
        finally:
            self._turns.note_use()

    async def _until_woken(self) -> None:
        """Waits for a cell that is waking the session. Waiting for the turn would last until that cell had ended."""
        while not self._awake and self.is_busy:
            await anyio.sleep(_WAKING_POLL_SECONDS)

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[AwakeSession]:
        """Gives the session's vault and journal. One that is asleep wakes with no slot, and only for the block."""
        await self._until_woken()
        if self._awake:
            yield self._awake
            return
        async with self._turn(takes_slot=False) as awake:
            try:
                yield awake
            finally:
                if self not in self._slots:
                    await self._sleep()

    @asynccontextmanager
    async def _awake_files(self) -> AsyncIterator["AwakeFiles"]:
        """Wakes the session, and keeps it awake for the block. That neither waits for a cell nor holds one up."""
        self._folder.note_use()
        await self._until_woken()
        try:
            with self._turns.wanted():
                if (awake := self._awake) is None or self._hibernations or self not in self._slots:
                    async with self._turn() as awake:
                        pass
                yield awake.files
        finally:
            self._turns.note_use()

    async def _inspect(self, look: Callable[[Inspector], Awaitable[_T]], patience: float) -> _T | None:
        """Looks into the kernels if they run and the session is free that soon. That does not count as use."""
        async with self._turns.take_in_background(patience) as is_free:
            if is_free and (awake := self._awake) and awake.kernels.are_ready:
                return await look(awake.inspector)
        return None

    async def _wake(self, takes_slot: bool) -> AwakeSession:
        self._is_waking = True
        try:
            await self._take_folder()
            try:
                if takes_slot:
                    await self._slots.take(self)
                with anyio.CancelScope(shield=True):
                    awake = await anyio.to_thread.run_sync(self._open)
            except BaseException:
                self._slots.leave(self)
                self._folder.release()
                raise
        finally:
            self._is_waking = False
        self._while_awake = _WhileAwake(
            awake, Keeper(self, awake, self._turns, self._services.settings.limits.idle_seconds)
        )
        self._tasks.start_soon(self._while_awake.keeper.run)
        return awake

    async def _take_folder(self) -> None:
        """Locks the session's folder, after asking any gateway that has it to let go."""
        deadline = anyio.current_time() + _HANDOVER_SECONDS
        while not self._folder.take():
            endpoint = self._services.operators.endpoint
            is_kept = endpoint is not None and not await endpoint.reclaim(self.handle)
            if self._folder.take():
                break
            if self._folder.is_being_handed_over:
                deadline = anyio.current_time() + _HANDOVER_SECONDS
            elif is_kept or anyio.current_time() > deadline:
                raise SessionError(
                    "This session is open in another gateway process, which is running a cell in it or cannot let it "
                    "go. Nothing was done here. Try again when that cell has ended."
                )
            await anyio.sleep(_HANDOVER_POLL_SECONDS)

    def _open(self) -> AwakeSession:
        awake = AwakeSession(self._services, self._starter, self._folder, lambda: self._header)
        if (header := awake.journal.header()) and header.closed:  # by another process
            awake.journal.close()
            raise UnknownSessionError
        return awake

    async def _sleep(self, *, erases: bool = False) -> None:
        parts, self._while_awake = self._while_awake, None
        if parts is None:
            self._slots.leave(self)  # a spare is given its slot before it wakes
            return
        awake = parts.session
        parts.keeper.stop()
        with anyio.CancelScope(shield=True):
            try:
                try:
                    with suppress(JournalError):  # the next waking does it, without the reasons
                        self.cells.record_unrun(awake, None)
                    await awake.kernels.close_files()
                    if erases:
                        await awake.kernels.reset()
                finally:
                    await awake.end()
            except JournalError as error:
                logger.error("%s", error)
            finally:
                if erases:
                    await anyio.to_thread.run_sync(self._folder.erase_all_but_journal)
                self._folder.release()
                self._slots.leave(self)
