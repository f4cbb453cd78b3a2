"""The sessions that one gateway serves, by handle."""

import itertools
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskGroup

from kernel_gateway.errors import JournalError, SessionError
from kernel_gateway.hosts.interface import Died
from kernel_gateway.journal.records import SessionHeader
from kernel_gateway.journal.store import UnknownSessionError
from kernel_gateway.sessions.capacity import LiveSlots
from kernel_gateway.sessions.services import Services
from kernel_gateway.sessions.session import Session
from kernel_gateway.tools.context import LOCAL_CALLER
from kernel_gateway.wire.stopping import SAVE_SECONDS, SESSIONS_SECONDS

logger = logging.getLogger(__name__)

_SWEEP_SECONDS = 600
_FIRST_SWEEP_SECONDS = 2  # not while the first cell is waiting
_SECOND_SPARE_SECONDS = 0.05


class SessionRegistry:
    def __init__(self, services: Services, keep_spare: bool) -> None:
        self.services = services
        self._slots = LiveSlots(services.settings)
        # One that is awake is held by its own task. One that is asleep is nothing but its folder.
        self._sessions = WeakValueDictionary[str, Session]()
        self._default: str | None = None
        self._keep_spare = keep_spare
        # A kernel is confined to its workspace as it starts, so the spare is a whole session that nobody knows of.
        self._spare: Session | None = None
        self._spare_numbers = itertools.count(1)
        self._replace_spare()

    def new(self, caller: str = LOCAL_CALLER) -> Session:
        if self._spare is not None and self._slots.try_take(self._spare, caller):
            session, self._spare = self._spare, None
        else:
            session = self._create()
        self._replace_spare()
        session.assign(caller)
        return session

    def get(self, handle: str | None, *, create: bool = True, caller: str | None = LOCAL_CALLER) -> Session:
        """Without a handle, the process's own session, which its first use creates. No `caller` means the operator."""
        if handle is not None:
            return self._find(handle, caller)
        with suppress(UnknownSessionError):
            if self._default is not None:
                return self._find(self._default, caller)
        if not create:
            raise SessionError("There is no session yet. execute_code starts one.")
        session = self.new()
        session.replaces_another = self._default is not None
        self._default = session.handle
        return session

    def awake(self) -> list[Session]:
        return [session for session in self._sessions.values() if session.awake and session.header.caller]

    def refuse_turns(self) -> None:
        """From now on a cell that was waiting is refused: begun, it would only be interrupted halfway."""
        self._slots.is_stopping = True

    def _find(self, handle: str, caller: str | None) -> Session:
        session = self._sessions.get(handle)
        if session is None or (session.awake is None and not session.is_busy):
            folder, header = self.services.store.find(handle)  # another process may have closed or erased it
            session = self._sessions[handle] = session or Session(self.services, self._slots, folder, header)
            session.header = header
        if session.header.closed or not session.header.caller or caller not in (None, session.header.caller):
            raise UnknownSessionError
        return session

    def _create(self) -> Session:
        handle, folder = self.services.store.create()
        session = self._sessions[handle] = Session(self.services, self._slots, folder, SessionHeader(handle, "", 0))
        return session

    def _replace_spare(self) -> None:
        if self._keep_spare and self._spare is None:
            with suppress(JournalError):  # the next `new` says why
                self._spare = self._create()
                self.services.tasks.start_soon(self._warm, self._spare, next(self._spare_numbers))

    async def _warm(self, spare: Session, number: int) -> None:
        if number == 2:  # the first kernel is probably still starting, with a client waiting for it
            await anyio.sleep(_SECOND_SPARE_SECONDS)
        await spare.warm()

    async def _sweep(self) -> None:
        await anyio.sleep(_FIRST_SWEEP_SECONDS)
        while True:
            with suppress(OSError):
                await anyio.to_thread.run_sync(self.services.store.sweep, abandon_on_cancel=True)
            await anyio.sleep(_SWEEP_SECONDS)

    async def _stop(self) -> None:
        self._keep_spare = False
        self.refuse_turns()
        self.services.tasks.start_soon(self._kill_late_kernels)
        with anyio.move_on_after(SESSIONS_SECONDS, shield=True):
            async with anyio.create_task_group() as saving:
                for session in list(self._sessions.values()):
                    saving.start_soon(self._put_away, session)

    async def _kill_late_kernels(self) -> None:
        """One that is busy in C code would be waited for past any cancellation."""
        await anyio.sleep(SESSIONS_SECONDS)
        for session in self.awake():
            if session.awake is not None:
                session.awake.kernels.kill(Died("was ended, because its gateway was stopping"))

    async def _put_away(self, session: Session) -> None:
        """Whatever goes wrong here costs no other session."""
        with session.folder.handing_over() if session.awake else nullcontext():
            try:
                await session.hibernate(regardless=True, seconds=SAVE_SECONDS)
            except Exception as error:
                logger.error("Hibernating a session failed with %s", type(error).__name__)
        if session is self._spare:
            session.folder.erase()

    @classmethod
    @asynccontextmanager
    async def running(
        cls, services: Callable[[TaskGroup], Services], *, keep_spare: bool
    ) -> AsyncIterator["SessionRegistry"]:
        """Leaving the block saves every session, even if it is left by cancellation."""
        registry: SessionRegistry | None = None
        ready, leaving = anyio.Event(), anyio.Event()

        async def hold() -> None:
            nonlocal registry
            # Shielded, since the kernels have to outlive a cancellation for long enough to be saved.
            with anyio.CancelScope(shield=True):
                async with anyio.create_task_group() as tasks:
                    registry = cls(services(tasks), keep_spare)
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
