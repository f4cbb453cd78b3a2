"""One session over its whole life: callers take turns, and it is saved, hibernated and woken between them."""

import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext, suppress

import anyio
import anyio.lowlevel
from msgspec.structs import replace

from kernel_gateway.errors import GatewayError, JournalError, SessionError
from kernel_gateway.hosts.interface import Died
from kernel_gateway.journal.records import CellRequest, SessionHeader
from kernel_gateway.journal.store import SessionFolder, UnknownSessionError
from kernel_gateway.sessions.awake import AwakeSession
from kernel_gateway.sessions.capacity import LiveSlots
from kernel_gateway.sessions.cell import Watcher
from kernel_gateway.sessions.kernels.pacing import QUIET_SECONDS
from kernel_gateway.sessions.kernels.saves import Saves
from kernel_gateway.sessions.notices import wording
from kernel_gateway.sessions.operators import Operators
from kernel_gateway.sessions.output.masked import CellResult, Page, read_page
from kernel_gateway.sessions.recorder import Recorder
from kernel_gateway.sessions.services import Services
from kernel_gateway.tools.context import Ask

logger = logging.getLogger(__name__)

MAX_WAITING_CELLS = 100


_HANDOVER_SECONDS = 10  # for a gateway that was just told to stop to say so
_HANDOVER_POLL_SECONDS = 0.05


class Session:
    def __init__(self, services: Services, slots: LiveSlots, folder: SessionFolder, header: SessionHeader) -> None:
        """Asleep, until something needs it. A spare's header has no caller, and is not on record."""
        self.header = header
        self.handle = header.handle
        self.folder = folder
        self.last_used = anyio.current_time()
        self.awake: AwakeSession | None = None
        self.replaces_another = False  # as a caller's default
        self._services = services
        self._slots = slots
        self._limits = services.settings.limits
        self._turn = anyio.Lock(fast_acquire=True)
        self._callers = 0
        self._is_hibernating = False
        self._used = anyio.Event()
        self._yielding = anyio.CancelScope()
        self._keeping = anyio.CancelScope()

    @property
    def is_busy(self) -> bool:
        return bool(self._callers) or self._is_hibernating

    def assign(self, caller: str) -> None:
        self.header = replace(self.header, caller=caller, created=time.time())
        self.folder.write_header(self.header)
        self._note_use()

    async def warm(self) -> None:
        """Start a spare's kernel."""
        with suppress(GatewayError):  # its first cell will try again, and say what is wrong
            async with self._awake(takes_place=False) as awake:
                await awake.kernels.ready("python")

    async def execute(self, request: CellRequest, ask: Ask | None = None, watcher: Watcher | None = None) -> CellResult:
        async with self._awake() as awake:
            if self.replaces_another:
                self.replaces_another = False
                awake.notices.add(wording.REPLACED)
            await awake.kernels.saves.before_cell()
            return await awake.run(request, ask, watcher)

    def turn(self) -> AbstractAsyncContextManager[AwakeSession]:
        """For an operator's work that waits in the queue as a cell does."""
        return self._awake()

    @asynccontextmanager
    async def glance(self, patience: float) -> AsyncIterator[AwakeSession | None]:
        """The session with its kernels, if it is free that soon.

        It does not count as use, and the block is cancelled as soon as a caller wants the session.
        """
        if not self.is_busy and not self._has_kernels():
            async with self._awake() as awake:
                for kernel in awake.kernels.in_use():
                    await awake.kernels.ready(kernel.spec.language)
        has_turn = False
        with anyio.move_on_after(patience):
            await self._turn.acquire()
            has_turn = True
        if not has_turn:
            yield None
            return
        try:
            with anyio.CancelScope() as self._yielding:
                yield self.awake if not self._callers and self._has_kernels() else None
        finally:
            self._turn.release()

    async def hand_over(self) -> None:
        """To another gateway, once its cells are done; but not while an agent has it here."""
        while self.awake is not None and not self.awake.has_agent:
            if not await self.hibernate() and not self.is_busy and self.awake and not self.awake.has_agent:
                await self.hibernate(regardless=True)
            await anyio.lowlevel.checkpoint()

    def read(self, cell: int, offset: int = 0, limit: int | None = None) -> Page:
        self.folder.note_use()
        most = self._limits.output_chars
        with nullcontext(self.awake.journal) if self.awake else self.folder.read() as journal:
            return read_page(journal, cell, offset, min(limit or most, most), bool(self.awake and self.awake.running))

    async def memory(self) -> Recorder:
        """Its vault and the shapes that it has seen. Use it at once. Starts no kernel, and waits for no cell."""
        if self.awake is not None:
            return self.awake.recorder
        async with self._awake() as awake:
            return awake.recorder

    async def status(self) -> str:
        self.folder.note_use()
        heading = f"Session {self.handle}\nCells run: "
        if self.awake and self.awake.running:
            advice = "Variables and files can be listed when it ends; reset stops it."
            return f"{heading}{self.awake.cells}\nA cell is running. {advice}"
        async with self._awake() as awake:
            return f"{heading}{awake.cells}\n{await awake.status()}"

    async def fork(self) -> tuple[str, str]:
        """The copy's handle, and a notice of any files that could not be copied. The copy starts asleep."""
        self.folder.note_use()
        async with self._awake() as awake:
            handle, target = self._services.store.create()
            target.take()
            try:
                unread = await awake.copy_to(target)
                target.write_header(SessionHeader(handle, self.header.caller, time.time(), inherited=awake.cells))
            except BaseException:
                target.erase()
                raise
            target.release()
        return handle, unread

    async def reset(self) -> None:
        """Interrupts a running cell or save instead of waiting for it, since a stuck one is a reason to reset."""
        self.folder.note_use()
        if self.awake is not None and self._turn.locked() and not self._is_hibernating:
            with self._wanted():  # or it could hibernate meanwhile
                await self.awake.reset(has_turn=False)
        else:
            async with self._awake() as awake:
                await awake.reset(has_turn=True)

    async def close(self) -> None:
        """Erases its workspace and variables. Its journal stays, for its notebook and the audit log."""
        with anyio.CancelScope(shield=True):
            if (awake := self.awake) is not None and self._turn.locked():
                try:
                    await awake.kernels.close_files(has_turn=False)
                finally:
                    awake.kernels.kill(Died("was ended, because its session was closed"))
            async with self._awake(takes_place=False, jumps_queue=True) as awake:
                self.header = replace(self.header, closed=True)
                awake.journal.set_header(self.header)
                await self._sleep(erases=True)

    async def erase(self) -> None:
        await self.close()
        if self.folder.take():
            await anyio.to_thread.run_sync(self.folder.erase)

    async def hibernate(self, *, regardless: bool = False, seconds: float = math.inf) -> bool:
        """False if its variables could not be saved in time, or it is needed again; `regardless` goes ahead even so."""
        self._is_hibernating = True
        try:
            if regardless:
                self._stop_cell()
            is_saved = False
            with anyio.move_on_after(seconds):
                is_saved = await self._save(Saves.everything)
            if not regardless and (not is_saved or self._callers):
                return False
            self._stop_cell()  # one that was still waiting for its packages or its kernel
            with self._wanted():  # an earlier save may still have the turn, or be waiting for it
                async with self._turn:
                    await self._sleep()
            return True
        finally:
            self._is_hibernating = False

    @asynccontextmanager
    async def _awake(self, *, takes_place: bool = True, jumps_queue: bool = False) -> AsyncIterator[AwakeSession]:
        if self._callers > MAX_WAITING_CELLS and not jumps_queue:
            raise SessionError(f"{MAX_WAITING_CELLS} cells are already waiting in this session. Let them finish.")
        try:
            with self._wanted():
                async with self._turn:
                    if self.header.closed:
                        raise SessionError("The session was closed before this could run.")
                    if takes_place and self.awake is not None:
                        await self._slots.take(self)
                    awake = self.awake or await self._wake(takes_place)
                    awake.header = self.header
                    yield awake
        finally:
            self._note_use()

    @contextmanager
    def _wanted(self) -> Iterator[None]:
        """Has saves and glances give way."""
        self._callers += 1
        self._yielding.cancel()
        try:
            yield
        finally:
            self._callers -= 1

    def _stop_cell(self) -> None:
        if self.awake and self.awake.running:
            self.awake.running.stop()

    def _has_kernels(self) -> bool:
        return self.awake is not None and all(kernel.is_ready for kernel in self.awake.kernels.in_use())

    def _note_use(self) -> None:
        self.last_used = anyio.current_time()
        self._used.set()

    async def _wake(self, takes_place: bool) -> AwakeSession:
        await claim(self.folder, self.handle, self._services.operators)
        try:
            if takes_place:
                await self._slots.take(self)
            with anyio.CancelScope(shield=True):
                self.awake = awake = await anyio.to_thread.run_sync(self._open)
        except BaseException:
            self._slots.leave(self)
            self.folder.release()
            raise
        self._keeping = anyio.CancelScope()
        self._services.tasks.start_soon(self._keep, self._keeping, awake.kernels.saves)
        return awake

    def _open(self) -> AwakeSession:
        awake = AwakeSession(self._services, self.folder, self.header)
        if (header := awake.journal.header()) and header.closed:  # by another process
            awake.journal.close()
            raise UnknownSessionError
        return awake

    async def _sleep(self, *, erases: bool = False) -> None:
        awake, self.awake = self.awake, None
        if awake is None:
            self._slots.leave(self)  # a spare is given its place before it wakes
            return
        self._keeping.cancel()
        with anyio.CancelScope(shield=True):
            try:
                try:
                    await awake.kernels.close_files()
                    if erases:
                        await awake.kernels.reset()
                finally:
                    await awake.end()
            except JournalError as error:
                logger.error("%s", error)
            finally:
                if erases:
                    await anyio.to_thread.run_sync(self.folder.erase_all_but_journal)
                self.folder.release()
                self._slots.leave(self)

    async def _save(self, work: Callable[[Saves], Awaitable[None]]) -> bool:
        """Gives way at once to anyone who wants the session."""
        if (awake := self.awake) is None:
            return True
        with awake.kernels.saves.reporting_failure():
            await awake.recorder.settle()
            async with self._turn:
                with anyio.CancelScope() as self._yielding:
                    if self.awake is awake and awake.kernels.saves.is_needed:
                        if self._callers:
                            return False
                        await work(awake.kernels.saves)
                    return True
        return False

    async def _keep(self, scope: anyio.CancelScope, saves: Saves) -> None:
        """Whatever goes wrong here costs no other session."""
        with scope:
            while True:
                try:
                    await self._keep_until_used(saves)
                except Exception as error:
                    logger.error("Hibernating a session failed with %s", type(error).__name__)
                    self.last_used = anyio.current_time()

    async def _keep_until_used(self, saves: Saves) -> None:
        """Saves the session when it goes quiet, and hibernates it when it has been idle."""
        last_used = self.last_used
        idle_at = last_used + self._limits.idle_seconds
        await anyio.sleep_until(min(last_used + QUIET_SECONDS, idle_at))
        if self.last_used != last_used:
            return
        self._used = anyio.Event()
        if self._callers or not self.header.caller:
            await self._used.wait()
            return
        if await self._save(Saves.when_quiet) and (due := saves.due(last_used)) < idle_at:
            if await self._is_used_before(due):
                return
            await self._save(Saves.everything)
        if not await self._is_used_before(idle_at) and (self.is_busy or not await self.hibernate()):
            self.last_used = anyio.current_time()
            # One whose variables cannot be saved stays, but not past retention_days.
            if not self.is_busy and self._services.store.has_expired(self.folder):
                await self.hibernate(regardless=True)

    async def _is_used_before(self, deadline: float) -> bool:
        with anyio.move_on_at(deadline):
            await self._used.wait()
        return self._used.is_set()


async def claim(folder: SessionFolder, handle: str, operators: Operators) -> None:
    """Returns with the folder taken."""
    deadline = anyio.current_time() + _HANDOVER_SECONDS
    while not folder.take():
        if endpoint := operators.endpoint:
            await endpoint.reclaim(handle)
            if folder.take():
                break
        if folder.is_being_handed_over:
            deadline = anyio.current_time() + _HANDOVER_SECONDS
        if anyio.current_time() > deadline:
            raise SessionError(
                "This session is open in another gateway process. Use it there, or try again once that process "
                "has ended or has let the session hibernate."
            )
        await anyio.sleep(_HANDOVER_POLL_SECONDS)
