"""A caller over HTTP: what an absent `session` means for it, its quota, and the handle in each of its replies."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import anyio
from anyio.abc import TaskGroup
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp_types import CallToolResult
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from kernel_gateway.errors import SessionError
from kernel_gateway.gateway import Gateway
from kernel_gateway.journal.session_folder import UnknownSessionError
from kernel_gateway.journal.store import StoredSession
from kernel_gateway.server.caller import Caller, Context
from kernel_gateway.server.http.metrics import Metrics
from kernel_gateway.server.http.rate_limits import CallerBudget
from kernel_gateway.server.http.session_counts import SessionCounts
from kernel_gateway.server.http.stored_bytes import StoredBytes
from kernel_gateway.server.results import add_notices, outcome_of
from kernel_gateway.sessions.live_slots import StoppingError
from kernel_gateway.sessions.notices.wording import about_session
from kernel_gateway.sessions.session import Session
from kernel_gateway.wire.cells import METADATA_KEY

ENDED = "kernel_gateway.ended"  # set in an HTTP request's scope once nothing more can be sent in answer to it
REVOKED = "kernel_gateway.revoked"  # set there if its token was revoked after it was let in

calls = logging.getLogger("kernel_gateway.calls")


class HttpCaller(Caller):
    """A `Caller` that has a quota, and whose calls are counted and logged."""

    names_every_session = True

    def __init__(
        self,
        gateway: Gateway,
        name: str,
        metrics: Metrics,
        counts: SessionCounts,
        draining: anyio.Event,
        tasks: TaskGroup,
    ) -> None:
        super().__init__(gateway, name)
        self.quota = CallerBudget(gateway.settings.http.limits_for(name))
        self.stored = StoredBytes(gateway, name, counts, tasks)
        self.defaults: dict[str, str] = {}  # a protocol session's id, and the handle of its session
        self._public_url = gateway.settings.http.public_url
        self._store = gateway.store
        self._metrics = metrics
        self._counts = counts
        self._draining = draining

    def has_default_session(self, ctx: Context) -> bool:
        return ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS

    def connection_id(self, ctx: Context) -> str | None:
        # On a stateless request, the SDK passes that header on unchecked.
        return ctx.request.headers.get(MCP_SESSION_ID_HEADER) if ctx.request and self.has_default_session(ctx) else None

    def address(self, ctx: Context) -> str | None:
        assert ctx.request is not None
        return self._public_url or str(ctx.request.base_url).removesuffix("/")

    def has_hung_up(self, ctx: Context) -> bool:
        return bool(ctx.request and ctx.request.scope.get(ENDED))

    def session(self, ctx: Context, handle: str | None, *, create: bool) -> Session:
        session = self._find_session(ctx, handle, create=create)
        self.stored.note_use(session.id)
        return session

    def _find_session(self, ctx: Context, handle: str | None, *, create: bool) -> Session:
        if ctx.request and REVOKED in ctx.request.scope:
            raise SessionError("This request's token has been revoked.")
        if handle is not None:
            return super().session(ctx, handle, create=False)
        key = self.connection_id(ctx)
        if key in self.defaults:
            with suppress(UnknownSessionError):
                return super().session(ctx, self.defaults[key], create=False)
        if not create:
            raise SessionError("Pass `session`: the handle is at the end of each reply from execute_code.")
        # A cell has been through `admit_code`, which lets one that frees room pass.
        is_for_cell = ctx.params is not None and ctx.params.get("name") == "execute_code" and ctx.method == "tools/call"
        with self._counting_session() if is_for_cell else self.adding_session():
            session = self._sessions.new(self.name, replaces_another=key in self.defaults)
        if key is not None:
            self.defaults[key] = session.handle
        return session

    async def earlier_sessions(self) -> list[StoredSession]:
        return await self._sessions.listed(self.name, in_scope=False)

    async def purge(self, ctx: Context, handle: str | None) -> str:
        lost = ""
        try:
            session = self.session(ctx, handle, create=False)
        except UnknownSessionError:
            folder, header = self._store.find(handle or "")
            if header.caller != self.name or not header.closed:
                raise
        else:
            lost, folder = await session.close(names_lost_files=True), self._store.folder(session.handle)
            self._counts.note_change(self.name, -1)
        try:
            await anyio.to_thread.run_sync(folder.purge)
        finally:
            self.stored.note_use(folder.path.name)
        return f"The session is closed, and its files, links and recorded outputs are deleted. {lost}".rstrip()

    def admit_code(self, code: str) -> None:
        self.stored.admit_code(code)

    def admit_file(self, size: int) -> None:
        self.stored.require_room(size)

    def adding_session(self) -> AbstractContextManager[None]:
        self.stored.require_room()
        return self._counting_session()

    @contextmanager
    def _counting_session(self) -> Iterator[None]:
        self._require_service()
        self.quota.admit_session(self._counts.unclosed(self.name))
        self._counts.note_change(self.name, 1)
        try:
            yield
        except BaseException:
            self._counts.note_change(self.name, -1)
            raise

    def admit_cell(self) -> None:
        self._require_service()
        self.quota.admit_cell()

    @contextmanager
    def running_cell(self) -> Iterator[None]:
        self.admit_cell()
        with self.quota.running_cell(), self._metrics.cell():
            yield

    def cell_ended(self, status: str) -> None:
        self._metrics.cell_ended(status)

    def replying(self, ctx: Context, tool: str, result: CallToolResult, seconds: float) -> None:
        meta = (result.meta or {}).get(METADATA_KEY, {})
        outcome = outcome_of(meta, is_error=result.is_error)
        self._metrics.answered(tool, outcome, seconds)
        session = None  # the log gets the name of the session's folder, since a handle is a secret
        if handle := meta.get("session"):
            self.stored.note_use(session := self._store.name_of(handle))
            advice = "" if self.has_default_session(ctx) else " (pass it as `session`)"
            add_notices(result, about_session(handle) + advice, first=True)
            if tool == "manage_session" and ctx.params and ctx.params["arguments"]["action"] == "close":
                self._counts.note_change(self.name, -1)
        if calls.isEnabledFor(logging.INFO):
            fields = {"caller": self.name, "tool": tool, "outcome": outcome, "seconds": round(seconds, 4)}
            calls.info("call", extra={"fields": fields | {"session": session, "cell": meta.get("cell")}})

    def _require_service(self) -> None:
        if self._draining.is_set():
            raise StoppingError
