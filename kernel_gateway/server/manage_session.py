"""The actions of the `manage_session` tool."""

from mcp_types import CallToolResult

from kernel_gateway.errors import SessionError
from kernel_gateway.gateway import Gateway
from kernel_gateway.server.arguments import ManageSession
from kernel_gateway.server.caller import Caller, Context
from kernel_gateway.server.cell_replies import CellReplies
from kernel_gateway.server.results import reply_with
from kernel_gateway.server.session_list import describe_sessions


async def manage_session(
    gateway: Gateway, caller: Caller, replies: CellReplies, ctx: Context, arguments: ManageSession
) -> CallToolResult:
    if (action := arguments.action) == "list":
        if not gateway.settings.sessions.listable:
            raise SessionError(
                "Listing sessions is off (sessions.listable). The user can find one with `kernel-gateway sessions`."
            )
        default = caller.existing_session(ctx, None)
        sessions = await caller.earlier_sessions()
        return reply_with(describe_sessions(sessions, default.handle if default else None, gateway.broker.redact))
    if action == "purge":
        return reply_with(await caller.purge(ctx, arguments.session))
    if action == "new":
        session = caller.new_session()
    else:
        session = caller.session(ctx, arguments.session, create=action in ("status", "reset"))
    match action:
        case "new":
            text = f"Started session {session.handle}. Pass that as `session` to use it."
        case "status":
            text = await session.status()
        case "interrupt":
            text = await replies.interrupt(session)
        case "reset":
            await session.reset()
            text = f"Reset session {session.handle}. Its variables are gone; its files and tokens are kept."
        case "fork":
            with caller.adding_session():
                handle, unread = await session.fork()
            text = f"Forked session {handle}, with a copy of the variables, files and tokens. Pass it as `session`."
            return reply_with(text, notices=unread, session=handle)
        case "close":
            lost = await session.close(names_lost_files=True)
            text = f"Closed session {session.handle} and deleted its workspace. {lost}".rstrip()
    return reply_with(text, session=session.handle)
