"""The sessions of one gateway, by handle."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import SessionError
from kernel_gateway.hosts.seam import KernelHost
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.sessions.session import Services, Session
from kernel_gateway.sessions.workspaces import TOUCH_SECONDS, Workspaces
from kernel_gateway.tools.broker import Broker
from kernel_gateway.wire.erase import erase


class Registry:
    def __init__(self, services: Services, keep_spare: bool) -> None:
        self._services = services
        self._sessions: dict[str, Session] = {}
        self._default: str | None = None
        # A kernel is confined to its workspace as it starts, so the spare is a whole session that nobody knows of.
        self._spare = Session(services) if keep_spare else None
        self._keep_spare = keep_spare

    def new(self) -> Session:
        if len(self._sessions) >= (limit := self._services.settings.limits.live_sessions):
            raise SessionError(f"There are already {limit} sessions (limits.live_sessions). Close one first.")
        session, self._spare = self._spare or Session(self._services), None
        self._sessions[session.handle] = session
        if self._keep_spare:
            with suppress(SessionError):
                self._spare = Session(self._services)
        return session

    def get(self, handle: str | None, *, create: bool = True) -> Session:
        """Without a handle, the process's own session, which its first use creates."""
        if handle is None:
            if self._default not in self._sessions:
                if not create:
                    raise SessionError("There is no session yet. execute_code starts one.")
                self._default = self.new().handle
            handle = self._default
        if handle not in self._sessions:
            raise SessionError(
                "Unknown session: it was closed, or its gateway has ended. Leave `session` out, or start one with "
                "manage_session(action='new')."
            )
        return self._sessions[handle]

    async def close(self, session: Session) -> None:
        """Erases its workspace."""
        self._sessions.pop(session.handle, None)
        with anyio.CancelScope(shield=True):
            await session.close()
            await anyio.to_thread.run_sync(erase, session.workspace)

    def _all(self) -> list[Session]:
        return [*self._sessions.values(), *filter(None, [self._spare])]

    async def _sweep(self) -> None:
        while True:
            in_use = [session.workspace for session in self._all()]
            await anyio.to_thread.run_sync(self._services.workspaces.sweep, in_use)
            await anyio.sleep(TOUCH_SECONDS)

    async def _release(self, session: Session) -> None:
        await session.close()
        self._services.workspaces.release(session.workspace)

    @classmethod
    @asynccontextmanager
    async def running(
        cls,
        settings: Settings,
        host: KernelHost,
        broker: Broker,
        credentials: Credentials,
        workspaces: Workspaces,
        *,
        keep_spare: bool,
    ) -> AsyncIterator["Registry"]:
        async with anyio.create_task_group() as tasks:
            registry = cls(Services(settings, host, broker, credentials, workspaces, tasks), keep_spare)
            tasks.start_soon(registry._sweep)
            try:
                yield registry
            finally:
                with anyio.CancelScope(shield=True):
                    async with anyio.create_task_group() as closing:
                        for session in registry._all():
                            closing.start_soon(registry._release, session)
                tasks.cancel_scope.cancel()
