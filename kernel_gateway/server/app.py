"""The gateway's tools as an MCP server."""

import base64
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
    ContentBlock,
    ImageContent,
    InputRequiredResult,
    ListToolsResult,
    TextContent,
)

from kernel_gateway import __version__
from kernel_gateway.config.settings import APP_NAME
from kernel_gateway.errors import GatewayError, SessionError
from kernel_gateway.gateway import Gateway
from kernel_gateway.journal.records import Image
from kernel_gateway.server.arguments import ExecuteCode, ManageSession, ReadOutput
from kernel_gateway.server.asking import Asker
from kernel_gateway.server.listing import list_tools
from kernel_gateway.sessions.registry import Registry
from kernel_gateway.sessions.session import Session
from kernel_gateway.tools.origin import LOCAL_CALLER, Ask
from kernel_gateway.tools.queries import DescribeTools, SearchTools

PROGRESS_SECONDS = 2

_Arguments = ExecuteCode | SearchTools | DescribeTools | ReadOutput | ManageSession
_TOOLS: dict[str, type[_Arguments]] = {
    "execute_code": ExecuteCode,
    "search_tools": SearchTools,
    "describe_tools": DescribeTools,
    "read_output": ReadOutput,
    "manage_session": ManageSession,
}


def create_server(gateway: Gateway) -> Server[Any]:
    @asynccontextmanager
    async def lifespan(_: Server[Asker]) -> AsyncIterator[Asker]:
        async with anyio.create_task_group() as tasks:
            yield Asker(gateway.settings.policy, tasks)
            tasks.cancel_scope.cancel()

    async def on_list_tools(*_: object) -> ListToolsResult:
        return ListToolsResult(tools=list_tools(gateway))

    async def on_call_tool(
        ctx: ServerRequestContext[Asker], params: CallToolRequestParams
    ) -> CallToolResult | InputRequiredResult:
        if (model := _TOOLS.get(params.name)) is None:
            raise MCPError(INVALID_PARAMS, f"Unknown tool. There are: {', '.join(_TOOLS)}.")
        async with _progress(ctx):
            try:
                arguments = model.of(params.name, params.arguments or {})
                if isinstance(arguments, ExecuteCode):
                    find = partial(gateway.sessions.get, arguments.session)
                    return await ctx.lifespan_context.run(ctx, params, find, partial(_execute, arguments))
                return await _call(gateway, arguments)
            except GatewayError as error:
                return _result(str(error), is_error=True)

    return Server(
        APP_NAME, version=__version__, lifespan=lifespan, on_list_tools=on_list_tools, on_call_tool=on_call_tool
    )


async def _call(
    gateway: Gateway, arguments: SearchTools | DescribeTools | ReadOutput | ManageSession
) -> CallToolResult:
    if isinstance(arguments, ManageSession):
        return await _manage(gateway.sessions, arguments)
    if isinstance(arguments, ReadOutput):
        session = gateway.sessions.get(arguments.session, create=False)
        page = session.read(arguments.cell, arguments.offset, arguments.limit)
        return _result(page.text, notices=page.notice, session=session.handle, cell=arguments.cell)
    broker = gateway.broker
    existing = _existing(gateway.sessions, arguments.session)
    shapes = (await existing.memory()).shapes if existing else None

    async def mask(text: str) -> str:
        return (await existing.memory()).mask(text) if existing else broker.redact(text)

    skills = broker.skills(LOCAL_CALLER)
    if isinstance(arguments, DescribeTools):
        text, is_found = await broker.discovery.describe(arguments, skills, shapes)
        return _result(await mask(text), is_error=not is_found)
    found = await broker.discovery.search(arguments, skills, shapes)
    pairs = [[item["server"], item["tool"]] for item in found.items if "tool" in item]
    return _result(await mask(found.text), tools=pairs)


def _existing(sessions: Registry, handle: str | None) -> Session | None:
    try:
        return sessions.get(handle, create=False)
    except SessionError:
        if handle is not None:
            raise
        return None


async def _execute(arguments: ExecuteCode, session: Session, ask: Ask | None) -> CallToolResult:
    answered = await session.execute(arguments.request(), ask)
    reply = answered.reply
    return _result(
        reply.text,
        images=reply.images,
        notices=reply.notices,
        is_error=reply.status != "ok",
        session=answered.session,
        cell=answered.cell,
        status=reply.status,
        state=reply.state,
        tool_calls=reply.tool_calls,
    )


async def _manage(sessions: Registry, arguments: ManageSession) -> CallToolResult:
    action = arguments.action
    session = (
        sessions.new() if action == "new" else sessions.get(arguments.session, create=action not in ("close", "fork"))
    )
    match action:
        case "new":
            text = f"Started session {session.handle}. Pass that as `session` to use it."
        case "status":
            text = await session.status()
        case "reset":
            await session.reset()
            text = f"Reset session {session.handle}. Its variables are gone; its files and tokens are kept."
        case "fork":
            handle, unread = await session.fork()
            text = f"Forked session {handle}, with a copy of the variables, files and tokens. Pass it as `session`."
            return _result(text, notices=unread, session=handle)
        case "close":
            await session.close()
            text = f"Closed session {session.handle} and deleted its workspace."
        case _:
            assert_never(action)
    return _result(text, session=session.handle)


def _result(
    text: str, *, images: tuple[Image, ...] = (), notices: str = "", is_error: bool = False, **meta: object
) -> CallToolResult:
    content: list[ContentBlock] = [TextContent(text=text or "(no output)")]
    content += [ImageContent(data=base64.b64encode(image.data).decode(), mime_type=image.mime_type) for image in images]
    if notices:
        content.append(TextContent(text=notices))
    return CallToolResult(content=content, is_error=is_error, _meta={"kernel_gateway": meta} if meta else None)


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
