"""The sessions that one gateway serves, by handle."""

import itertools
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskGroup

from kernel_gateway.config.http import Http
from kernel_gateway.errors import GatewayError, JournalError, SessionError
from kernel_gateway.hosts.interface import Died
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import SessionHeader
from kernel_gateway.journal.session_folder import SessionFolder, UnknownSessionError
from kernel_gateway.journal.store import StoredSession
from kernel_gateway.sessions.kernels.driver import KernelStarter
from kernel_gateway.sessions.live_slots import LiveSlots
from kernel_gateway.sessions.services import Services
from kernel_gateway.sessions.session import LifeState, Session
from kernel_gateway.tools.context import LOCAL_CALLER
from kernel_gateway.wire.stopping import SAVE_SECONDS, SESSIONS_SECONDS

if TYPE_CHECKING:
    from kernel_gateway.sessions.replay import Replay

logger = logging.getLogger(__name__)

_SWEEP_SECONDS = 600
_FIRST_SWEEP_SECONDS = 2  # not while the first cell is waiting
_SECOND_SPARE_SECONDS = 0.05


class SessionRegistry:
    """Finds and starts sessions, keeps a spare one warm, and hibernates them all when the gateway stops."""

    def __init__(self, services: Services, tasks: TaskGroup, keep_spare: bool) -> None:
        self._services = services
        self._tasks = tasks
        self._starter = KernelStarter(services.host, tasks)
        self._slots = LiveSlots(services.settings)
        # One that is awake is held by its own task. One that is asleep is nothing but its folder.
        self._sessions = WeakValueDictionary[str, Session]()
        self._default: str | None = None
        self._default_name: str | None = None
        self._keep_spare = keep_spare
        # A kernel is confined to its workspace as it starts, so the spare is a whole session that nobody knows of.
        self._spare: Session | None = None
        self._spare_numbers = itertools.count(1)
        self._replace_spare()

    @property
    def kernel_deaths(self) -> Mapping[str, int]:
        """By language, how many kernels have ended that nobody meant to end."""
        return self._starter.deaths

    def new(self, caller: str = LOCAL_CALLER, *, replaces_another: bool = False, name: str = "") -> Session:
        """Starts a session. If it replaces the caller's default one, its first reply says so."""
        if self._spare is not None and self._slots.try_take(self._spare, caller):
            session, self._spare = self._spare, None
        else:
            session = self._create()
        self._replace_spare()
        session.assign(caller, replaces_another=replaces_another, name=name)
        return session

    def get(self, handle: str | None, *, create: bool = True, caller: str | None = LOCAL_CALLER) -> Session:
        """Returns a caller's session, or any for the operator, whose `caller` is None. Raises SessionError.

        With no handle it is the process's default session, which its first use creates.
        """
        if handle is not None:
            return self._find(handle, caller)
        with suppress(UnknownSessionError):
            if self._default is not None:
                return self._find(self._default, caller)
        if (name := self._default_name) is None:
            return self._start_default(create)
        with (names := self._services.store.names).locked():
            self._default = names.handle(name) or self._default
            with suppress(UnknownSessionError):
                if self._default is not None:
                    return self._find(self._default, caller)
            names.assign(name, (session := self._start_default(create)).handle)
            return session

    def name_default(self, name: str) -> None:
        """Makes the default session the one that has this name, here and in any other gateway."""
        self._default_name = name

    async def listed(self, caller: str, *, in_scope: bool) -> list[StoredSession]:
        """Returns the sessions that a caller can carry on in: all, or only those of this project and these settings."""
        await self.update_titles()
        scope = self._services.scope if in_scope else None
        return await anyio.to_thread.run_sync(self._services.store.open_to, caller, scope)

    async def update_titles(self) -> None:
        """Brings the titles up to date, also of the sessions that have had no pause for that."""
        for session in self.awake():
            with suppress(GatewayError):
                if session.is_awake:
                    await session.title()

    def awake(self) -> list[Session]:
        """Returns the sessions that are awake in this gateway, without the spare."""
        return [session for session in self._sessions.values() if session.is_awake and not session.is_spare]

    def replaying(self, source: Journal, caller: str) -> AbstractAsyncContextManager["Replay"]:
        """Starts a session that runs a record's cells again."""
        from kernel_gateway.sessions.replay import replaying  # only one command needs it

        return replaying(self._services, self._starter, source, caller)

    def reload(self, http: Http) -> None:
        self._slots.reload(http)

    def cancel_cells(self, caller: str) -> None:
        """Stops a caller's running cells, and drops those that wait. An operator's cells in its sessions go on."""
        for session in list(self._sessions.values()):
            for run in session.cells.queue if session.caller == caller else ():
                if run.author == "agent":
                    self._tasks.start_soon(run.cancel)

    def refuse_turns(self) -> None:
        """Refuses every cell that has not begun, since the gateway is stopping and would interrupt it halfway."""
        self._slots.refuse_all()

    def _start_default(self, may_start: bool) -> Session:
        if not may_start:
            earlier = " manage_session's list has the handles." * self._services.settings.sessions.listable
            raise SessionError(
                "There is no session yet. execute_code starts one. Sessions outlive a restart: to go on with an "
                f"earlier one, pass its handle as `session`.{earlier}"
            )
        session = self.new(replaces_another=self._default is not None, name=self._default_name or "")
        self._default = session.handle
        return session

    def _find(self, handle: str, caller: str | None) -> Session:
        session = self._sessions.get(handle)
        if session is None or (not session.is_awake and not session.is_busy):
            folder, header = self._services.store.find(handle)  # another process may have closed or erased it
            if header.closed:
                raise UnknownSessionError
            session = session or self._add(folder, header)
        if session.state is LifeState.CLOSED or session.is_spare or caller not in (None, session.caller):
            raise UnknownSessionError
        return session

    def _create(self) -> Session:
        handle, folder = self._services.store.create()
        return self._add(folder, SessionHeader(handle, "", 0))

    def _add(self, folder: SessionFolder, header: SessionHeader) -> Session:
        session = Session(self._services, self._slots, self._starter, self._tasks, folder, header)
        self._sessions[header.handle] = session
        return session

    def _replace_spare(self) -> None:
        if self._keep_spare and self._spare is None:
            with suppress(JournalError):  # the next `new` says why
                self._spare = self._create()
                self._tasks.start_soon(self._warm, self._spare, next(self._spare_numbers))

    async def _warm(self, spare: Session, number: int) -> None:
        if number == 2:  # the first kernel is probably still starting, with a client waiting for it
            await anyio.sleep(_SECOND_SPARE_SECONDS)
        await spare.warm()

    async def _sweep(self) -> None:
        await anyio.sleep(_FIRST_SWEEP_SECONDS)
        while True:
            with suppress(OSError):
                await anyio.to_thread.run_sync(self._services.store.sweep, abandon_on_cancel=True)
            await anyio.sleep(_SWEEP_SECONDS)

    async def _stop(self) -> None:
        self._keep_spare = False
        self.refuse_turns()
        self._tasks.start_soon(self._kill_late_kernels)
        with anyio.move_on_after(SESSIONS_SECONDS, shield=True):
            async with anyio.create_task_group() as saving:
                for session in list(self._sessions.values()):
                    saving.start_soon(self._shut_down, session)

    async def _kill_late_kernels(self) -> None:
        """Kills the kernels that are still there when time is up. One that is busy in C code ignores cancellation."""
        await anyio.sleep(SESSIONS_SECONDS)
        for session in self.awake():
            session.kill_kernels(Died("was ended, because its gateway was stopping"))

    async def _shut_down(self, session: Session) -> None:
        """Hibernates one session. Whatever goes wrong here costs no other."""
        try:
            await session.shut_down(SAVE_SECONDS)
        except Exception as error:
            logger.error("Hibernating a session failed with %s", type(error).__name__)

    @classmethod
    @asynccontextmanager
    async def running(cls, services: Services, *, keep_spare: bool) -> AsyncIterator["SessionRegistry"]:
        """Gives a registry for the block. Leaving it saves every session, even if it is left by cancellation."""
        registry: SessionRegistry | None = None
        ready, leaving = anyio.Event(), anyio.Event()

        async def hold() -> None:
            nonlocal registry
            # Shielded, since the kernels have to outlive a cancellation for long enough to be saved.
            with anyio.CancelScope(shield=True):
                async with anyio.create_task_group() as tasks:
                    registry = cls(services, tasks, keep_spare)
                    tasks.start_soon(registry._sweep)
                    ready.set()
                    await leaving.wait()
                    await registry._stop()
                    tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as holder:
            holder.start_soon(hold)
            try:
                await ready.wait()
                assert registry is not None
                yield registry
            finally:
                leaving.set()
