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
from kernel_gateway.journal.records import Header, Request
from kernel_gateway.journal.store import Folder, UnknownSessionError
from kernel_gateway.sessions.awake import Live
from kernel_gateway.sessions.capacity import Places
from kernel_gateway.sessions.cell import Watcher
from kernel_gateway.sessions.kernels.pacing import QUIET_SECONDS
from kernel_gateway.sessions.kernels.saves import Saves
from kernel_gateway.sessions.notices import wording
from kernel_gateway.sessions.operators import Operators
from kernel_gateway.sessions.output.masked import Answered, Page, read_page
from kernel_gateway.sessions.recorder import Recorder
from kernel_gateway.sessions.services import Services
from kernel_gateway.tools.context import Ask

logger = logging.getLogger(__name__)

MAX_WAITING_CELLS = 100


_HANDOVER_SECONDS = 10  # for a gateway that was just told to stop to say so
_HANDOVER_POLL_SECONDS = 0.05


class Session:
    def __init__(self, services: Services, places: Places, folder: Folder, header: Header) -> None:
        """Asleep, until something needs it. A spare's header has no caller, and is not on record."""
        self.header = header
        self.handle = header.handle
        self.folder = folder
        self.last_used = anyio.current_time()
        self.live: Live | None = None
        self.replaces_another = False  # as a caller's default
        self._services = services
        self._places = places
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
            async with self._awake(takes_place=False) as live:
                await live.kernels.ready("python")

    async def execute(self, request: Request, ask: Ask | None = None, watcher: Watcher | None = None) -> Answered:
        async with self._awake() as live:
            if self.replaces_another:
                self.replaces_another = False
                live.mailbox.add(wording.REPLACED)
            await live.kernels.saves.before_cell()
            return await live.run(request, ask, watcher)

    def turn(self) -> AbstractAsyncContextManager[Live]:
        """For an operator's work that waits in the queue as a cell does."""
        return self._awake()

    @asynccontextmanager
    async def glance(self, patience: float) -> AsyncIterator[Live | None]:
        """The session with its kernels, if it is free that soon.

        It does not count as use, and the block is cancelled as soon as a caller wants the session.
        """
        if not self.is_busy and not self._has_kernels():
            async with self._awake() as live:
                for interpreter in live.kernels.in_use():
                    await live.kernels.ready(interpreter.spec.language)
        has_turn = False
        with anyio.move_on_after(patience):
            await self._turn.acquire()
            has_turn = True
        if not has_turn:
            yield None
            return
        try:
            with anyio.CancelScope() as self._yielding:
                yield self.live if not self._callers and self._has_kernels() else None
        finally:
            self._turn.release()

    async def hand_over(self) -> None:
        """To another gateway, once its cells are done; but not while an agent has it here."""
        while self.live is not None and not self.live.has_agent:
            if not await self.hibernate() and not self.is_busy and self.live and not self.live.has_agent:
                await self.hibernate(regardless=True)
            await anyio.lowlevel.checkpoint()

    def read(self, cell: int, offset: int = 0, limit: int | None = None) -> Page:
        self.folder.note_use()
        most = self._limits.output_chars
        with nullcontext(self.live.journal) if self.live else self.folder.read() as journal:
            return read_page(journal, cell, offset, min(limit or most, most), bool(self.live and self.live.running))

    async def memory(self) -> Recorder:
        """Its vault and the shapes that it has seen. Use it at once. Starts no kernel, and waits for no cell."""
        if self.live is not None:
            return self.live.recorder
        async with self._awake() as live:
            return live.recorder

    async def status(self) -> str:
        self.folder.note_use()
        heading = f"Session {self.handle}\nCells run: "
        if self.live and self.live.running:
            advice = "Variables and files can be listed when it ends; reset stops it."
            return f"{heading}{self.live.cells}\nA cell is running. {advice}"
        async with self._awake() as live:
            return f"{heading}{live.cells}\n{await live.status()}"

    async def fork(self) -> tuple[str, str]:
        """The copy's handle, and a notice of any files that could not be copied. The copy starts asleep."""
        self.folder.note_use()
        async with self._awake() as live:
            handle, target = self._services.store.create()
            target.take()
            try:
                unread = await live.copy_to(target)
                target.write_header(Header(handle, self.header.caller, time.time(), inherited=live.cells))
            except BaseException:
                target.erase()
                raise
            target.release()
        return handle, unread

    async def reset(self) -> None:
        """Interrupts a running cell or save instead of waiting for it, since a stuck one is a reason to reset."""
        self.folder.note_use()
        if self.live is not None and self._turn.locked() and not self._is_hibernating:
            with self._wanted():  # or it could hibernate meanwhile
                await self.live.reset(has_turn=False)
        else:
            async with self._awake() as live:
                await live.reset(has_turn=True)

    async def close(self) -> None:
        """Erases its workspace and variables. Its journal stays, for its notebook and the audit log."""
        with anyio.CancelScope(shield=True):
            if (live := self.live) is not None and self._turn.locked():
                try:
                    await live.kernels.close_files(has_turn=False)
                finally:
                    live.kernels.kill(Died("was ended, because its session was closed"))
            async with self._awake(takes_place=False, jumps_queue=True) as live:
                self.header = replace(self.header, closed=True)
                live.journal.set_header(self.header)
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
    async def _awake(self, *, takes_place: bool = True, jumps_queue: bool = False) -> AsyncIterator[Live]:
        if self._callers > MAX_WAITING_CELLS and not jumps_queue:
            raise SessionError(f"{MAX_WAITING_CELLS} cells are already waiting in this session. Let them finish.")
        try:
            with self._wanted():
                async with self._turn:
                    if self.header.closed:
                        raise SessionError("The session was closed before this could run.")
                    if takes_place and self.live is not None:
                        await self._places.take(self)
                    live = self.live or await self._wake(takes_place)
                    live.header = self.header
                    yield live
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
        if self.live and self.live.running:
            self.live.running.stop()

    def _has_kernels(self) -> bool:
        return self.live is not None and all(interpreter.is_ready for interpreter in self.live.kernels.in_use())

    def _note_use(self) -> None:
        self.last_used = anyio.current_time()
        self._used.set()

    async def _wake(self, takes_place: bool) -> Live:
        await claim(self.folder, self.handle, self._services.operators)
        try:
            if takes_place:
                await self._places.take(self)
            with anyio.CancelScope(shield=True):
                self.live = live = await anyio.to_thread.run_sync(self._open)
        except BaseException:
            self._places.leave(self)
            self.folder.release()
            raise
        self._keeping = anyio.CancelScope()
        self._services.tasks.start_soon(self._keep, self._keeping, live.kernels.saves)
        return live

    def _open(self) -> Live:
        live = Live(self._services, self.folder, self.header)
        if (header := live.journal.header()) and header.closed:  # by another process
            live.journal.close()
            raise UnknownSessionError
        return live

    async def _sleep(self, *, erases: bool = False) -> None:
        live, self.live = self.live, None
        if live is None:
            self._places.leave(self)  # a spare is given its place before it wakes
            return
        self._keeping.cancel()
        with anyio.CancelScope(shield=True):
            try:
                try:
                    await live.kernels.close_files()
                    if erases:
                        await live.kernels.reset()
                finally:
                    await live.end()
            except JournalError as error:
                logger.error("%s", error)
            finally:
                if erases:
                    await anyio.to_thread.run_sync(self.folder.erase_all_but_journal)
                self.folder.release()
                self._places.leave(self)

    async def _save(self, work: Callable[[Saves], Awaitable[None]]) -> bool:
        """Gives way at once to anyone who wants the session."""
        if (live := self.live) is None:
            return True
        with live.kernels.saves.reporting_failure():
            await live.recorder.settle()
            async with self._turn:
                with anyio.CancelScope() as self._yielding:
                    if self.live is live and live.kernels.saves.is_needed:
                        if self._callers:
                            return False
                        await work(live.kernels.saves)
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


async def claim(folder: Folder, handle: str, operators: Operators) -> None:
    """Returns with the folder taken."""
    deadline = anyio.current_time() + _HANDOVER_SECONDS
    while not folder.take():
        if door := operators.door:
            await door.reclaim(handle)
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
