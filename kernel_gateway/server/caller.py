"""Whom an MCP server serves. This one is the user's own client on stdio, which has no quota."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp_types import CallToolResult

from kernel_gateway.errors import SessionError
from kernel_gateway.gateway import Gateway
from kernel_gateway.journal.store import StoredSession
from kernel_gateway.server.instructions import ServerInstructions
from kernel_gateway.sessions.session import Session
from kernel_gateway.tools.caller_tools import CallerTools
from kernel_gateway.tools.context import LOCAL_CALLER

Context = ServerRequestContext[Any]


class Caller:
    """The caller of an MCP server: its tools, its sessions, and any limits on them."""

    names_every_session = False  # whether `replying` adds the session's handle to each reply

    def __init__(self, gateway: Gateway, name: str = LOCAL_CALLER) -> None:
        self.name = name
        self.instructions = ServerInstructions(lambda: self.view.catalog)
        self._broker = gateway.broker
        self._sessions = gateway.sessions

    @property
    def view(self) -> CallerTools:
        """Its tools under the present policy. Do not keep them, since a reload replaces them."""
        return self._broker.view(self.name)

    def has_default_session(self, ctx: Context) -> bool:
        return True

    def session(self, ctx: Context, handle: str | None, *, create: bool) -> Session:
        return self._sessions.get(handle, create=create, caller=self.name)

    def existing_session(self, ctx: Context, handle: str | None) -> Session | None:
        """Returns the session with that handle, or else the default one if it has been started."""
        try:
            return self.session(ctx, handle, create=False)
        except SessionError:
            if handle is not None:
                raise
            return None

    def connection_id(self, ctx: Context) -> str | None:
        """Returns what all requests with the same default session have in common, or None if this one has none."""
        return "stdio"

    def address(self, ctx: Context) -> str | None:
        """Returns the address at which the client reaches the HTTP service, with no path, or None on stdio."""
        return None

    def has_hung_up(self, ctx: Context) -> bool:
        """Tells whether the client has stopped listening for a request's answer without cancelling it."""
        return False

    def conversation(self, ctx: Context, handle: str | None) -> str | None:
        """Returns a name for the conversation that a request about this session is part of, if that can be told."""
        default = self.existing_session(ctx, None)
        return self.connection_id(ctx) if handle in (None, default and default.handle) else handle

    async def earlier_sessions(self) -> list[StoredSession]:
        """Returns the sessions that the model may list. A client has many projects, and sees only this one's."""
        return await self._sessions.listed(self.name, in_scope=True)

    def new_session(self, *, replaces_another: bool = False) -> Session:
        with self.adding_session():
            return self._sessions.new(self.name, replaces_another=replaces_another)

    def adding_session(self) -> AbstractContextManager[None]:
        """Counts the session that the block starts. Raises OverloadError if the caller may not start one now."""
        return nullcontext()

    def admit_cell(self) -> None:
        """Raises OverloadError if the caller may not run a cell now. It reserves nothing."""

    def admit_code(self, code: str) -> None:
        """Raises NoRoomError if the caller has stored too much to run this code."""

    def admit_file(self, size: int) -> None:
        """Raises NoRoomError if the caller has no room for a file of that size."""

    async def purge(self, ctx: Context, handle: str | None) -> str:
        """Closes a session if it is open, and deletes all of it but its code and audit log. Says what it did."""
        raise SessionError("purge is for the callers of a shared service. close ends a session and deletes its files.")

    def running_cell(self) -> AbstractContextManager[None]:
        return nullcontext()

    def cell_ended(self, status: str) -> None:
        """Sees how each cell ends, whether or not a request is waiting for it."""

    def replying(self, ctx: Context, tool: str, result: CallToolResult, seconds: float) -> None:
        """Sees each result before it is sent, and may add to it."""
