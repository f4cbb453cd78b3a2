"""The gateway's tools as an MCP server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, assert_never

import anyio
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types import (
    INVALID_PARAMS,
    CallToolRequestParams,
    CallToolResult,
    InputRequiredResult,
    ListToolsResult,
)

from kernel_gateway import __version__
from kernel_gateway.config.settings import APP_NAME
from kernel_gateway.errors import GatewayError, SessionError
from kernel_gateway.gateway import Gateway
from kernel_gateway.server.arguments import ManageSession, ReadOutput
from kernel_gateway.server.caller import Caller, Context
from kernel_gateway.server.descriptions import list_tools
from kernel_gateway.server.elicitation import Elicitation
from kernel_gateway.server.parked_cell import CellFailure, CellOutcome
from kernel_gateway.server.results import failure, reply_with
from kernel_gateway.sessions.approvals import ClientPrompt
from kernel_gateway.sessions.cell_arguments import ExecuteCode
from kernel_gateway.sessions.session import Session
from kernel_gateway.tools.describe.queries import DescribeTools, SearchTools

PROGRESS_SECONDS = 2

_Arguments = ExecuteCode | SearchTools | DescribeTools | ReadOutput | ManageSession
_TOOLS: dict[str, type[_Arguments]] = {
    "execute_code": ExecuteCode,
    "search_tools": SearchTools,
    "describe_tools": DescribeTools,
    "read_output": ReadOutput,
    "manage_session": ManageSession,
}


def create_server(gateway: Gateway, remote: Caller | None = None) -> Server[Any]:
    """Returns an MCP server for one caller, by default the local one."""
    caller = remote or Caller(gateway)

    @asynccontextmanager
    async def lifespan(_: Server[Elicitation]) -> AsyncIterator[Elicitation]:
        async with anyio.create_task_group() as tasks:
            yield Elicitation(caller.view.policy, tasks)
            tasks.cancel_scope.cancel()

    async def on_list_tools(ctx: Context, _: object) -> ListToolsResult:
        return ListToolsResult(tools=list_tools(gateway, caller.view, caller.has_default_session(ctx)))

    async def on_call_tool(
        ctx: ServerRequestContext[Elicitation], params: CallToolRequestParams
    ) -> CallToolResult | InputRequiredResult:
        if (model := _TOOLS.get(params.name)) is None:
            raise MCPError(INVALID_PARAMS, f"Unknown tool. There are: {', '.join(_TOOLS)}.")
        started = anyio.current_time()
        async with _progress(ctx):
            try:
                arguments = model.of(params.name, params.arguments or {})
                if isinstance(arguments, ExecuteCode):
                    find = partial(_session_for_cell, caller, ctx, arguments.session)
                    outcome = await ctx.lifespan_context.run(ctx, params, find, partial(_execute, caller, arguments))
                    result = outcome if isinstance(outcome, InputRequiredResult) else _cell_reply(caller, outcome)
                else:
                    result = await _call(gateway, caller, ctx, arguments)
            except GatewayError as error:
                result = failure(error)
        if isinstance(result, CallToolResult):
            caller.replying(ctx, params.name, result, anyio.current_time() - started)
        return result

    return Server(
        APP_NAME,
        version=__version__,
        lifespan=lifespan,
        on_list_tools=on_list_tools,
        on_call_tool=on_call_tool,
        get_tool_input_schema=lambda _: None,  # no argument is mirrored in a header, so there is no need to list them
    )


async def _call(
    gateway: Gateway, caller: Caller, ctx: Context, arguments: SearchTools | DescribeTools | ReadOutput | ManageSession
) -> CallToolResult:
    if isinstance(arguments, ManageSession):
        return await _manage(caller, ctx, arguments)
    if isinstance(arguments, ReadOutput):
        session = caller.session(ctx, arguments.session, create=False)
        page = session.read(arguments.cell, arguments.offset, arguments.limit)
        return reply_with(page.text, notices=page.notice, session=session.handle, cell=arguments.cell)
    broker, discovery = gateway.broker, caller.view.discovery
    existing = _existing(caller, ctx, arguments.session)
    shapes = existing.shapes() if existing else None

    async def mask(text: str) -> str:
        return await existing.mask(text) if existing else broker.redact(text)

    skills = broker.skills(caller.name)
    if isinstance(arguments, DescribeTools):
        text, is_found = await discovery.describe(arguments, skills, shapes)
        return reply_with(await mask(text), is_error=not is_found)
    found = await discovery.search(arguments, skills, shapes)
    pairs = [[item["server"], item["tool"]] for item in found.items if "tool" in item]
    return reply_with(await mask(found.text), tools=pairs)


def _existing(caller: Caller, ctx: Context, handle: str | None) -> Session | None:
    try:
        return caller.session(ctx, handle, create=False)
    except SessionError:
        if handle is not None:
            raise
        return None


def _session_for_cell(caller: Caller, ctx: Context, handle: str | None) -> Session:
    caller.admit_cell()  # first, so that a refusal leaves no new session behind
    return caller.session(ctx, handle, create=True)


async def _execute(
    caller: Caller, arguments: ExecuteCode, session: Session, prompt: ClientPrompt | None
) -> CellOutcome:
    try:
        with caller.running_cell():
            return await session.execute(arguments.request(), prompt)
    except GatewayError as error:
        return CellFailure(error, session.handle)


def _cell_reply(caller: Caller, outcome: CellOutcome) -> CallToolResult:
    if isinstance(outcome, CellFailure):
        return failure(outcome.error, session=outcome.session)
    reply = outcome.reply
    return reply_with(
        reply.text,
        images=reply.images,
        notices=reply.notices if caller.names_every_session else outcome.notices,
        is_error=reply.status != "ok",
        session=outcome.session,
        cell=outcome.cell,
        status=reply.status,
        state=reply.state,
        tool_calls=reply.tool_calls,
    )


async def _manage(caller: Caller, ctx: Context, arguments: ManageSession) -> CallToolResult:
    if (action := arguments.action) == "new":
        session = caller.new_session()
    else:
        session = caller.session(ctx, arguments.session, create=action not in ("close", "fork"))
    match action:
        case "new":
            text = f"Started session {session.handle}. Pass that as `session` to use it."
        case "status":
            text = await session.status()
        case "reset":
            await session.reset()
            text = f"Reset session {session.handle}. Its variables are gone; its files and tokens are kept."
        case "fork":
            with caller.adding_session():
                handle, unread = await session.fork()
            text = f"Forked session {handle}, with a copy of the variables, files and tokens. Pass it as `session`."
            return reply_with(text, notices=unread, session=handle)
        case "close":
            await session.close()
            text = f"Closed session {session.handle} and deleted its workspace."
        case _:
            assert_never(action)
    return reply_with(text, session=session.handle)


@asynccontextmanager
async def _progress(ctx: ServerRequestContext[Any]) -> AsyncIterator[None]:
    """Keeps a client that asked for progress waiting, both behind other cells and through a silent one."""

    async def report() -> None:
        started = anyio.current_time()
        while True:
            await anyio.sleep(PROGRESS_SECONDS)
            seconds = round(anyio.current_time() - started)
            await ctx.session.report_progress(seconds, message=f"Running for {seconds} s")

    if (ctx.meta or {}).get("progress_token") is None:
        yield
        return
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(report)
        yield
        tasks.cancel_scope.cancel()
