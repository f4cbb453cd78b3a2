"""The gateway's tools as an MCP server."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types import (
    INVALID_PARAMS,
    CallToolRequestParams,
    CallToolResult,
    GetPromptRequestParams,
    GetPromptResult,
    ListPromptsResult,
    ListToolsResult,
)

from kernel_gateway import __version__
from kernel_gateway.config.settings import APP_NAME
from kernel_gateway.errors import GatewayError
from kernel_gateway.gateway import Gateway
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.server.arguments import ManageSession, ReadOutput
from kernel_gateway.server.caller import Caller, Context
from kernel_gateway.server.cell_replies import CellReplies
from kernel_gateway.server.cell_tasks import CellTasks, declares_extension, declares_older_tasks
from kernel_gateway.server.descriptions import instructions, list_tools
from kernel_gateway.server.local_connection import LocalConnection
from kernel_gateway.server.manage_session import manage_session
from kernel_gateway.server.progress import Progress
from kernel_gateway.server.prompts import Prompts, WithVault
from kernel_gateway.server.request_spans import RequestSpans
from kernel_gateway.server.results import add_notices, failure, reply_with
from kernel_gateway.server.view.offer import ViewOffer
from kernel_gateway.server.waiting_request import WaitingRequest
from kernel_gateway.sessions.cell_arguments import ExecuteCode
from kernel_gateway.sessions.session import Session
from kernel_gateway.tools.describe.discovery import servers_in
from kernel_gateway.tools.describe.queries import DescribeTools, SearchTools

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
    local = None if remote else LocalConnection(gateway.broker.local_client)

    view = ViewOffer(gateway, caller)
    replies = CellReplies(caller, gateway.settings.limits.wait_seconds, view)
    cell_tasks = CellTasks(caller, replies)

    @asynccontextmanager
    async def lifespan(_: Server[None]) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            if local:
                tasks.start_soon(local.announce_prompts)
            yield
            tasks.cancel_scope.cancel()

    async def on_list_tools(ctx: Context, _: object) -> ListToolsResult:
        has_default, with_tasks, with_view = (
            caller.has_default_session(ctx),
            declares_older_tasks(ctx),
            view.is_for(ctx),
        )
        tools = list_tools(
            gateway, caller.view, has_default, is_local=remote is None, with_tasks=with_tasks, with_view=with_view
        )
        return ListToolsResult(tools=view.tools.added_to(tools) if with_view else tools)

    async def execute(request: WaitingRequest, params: CallToolRequestParams, arguments: ExecuteCode) -> Any:
        cell = replies.begin(request, params, arguments)
        if params.task is not None and not request.is_modern:
            return cell_tasks.start(cell, request)
        as_task = arguments.wait is None and declares_extension(request.ctx)
        reply = await replies.execute(cell, request, params, arguments.wait, as_task=as_task)
        return reply or cell_tasks.start(cell, request)

    async def on_call_tool(ctx: Context, params: CallToolRequestParams) -> Any:
        if (model := _TOOLS.get(params.name)) is None:
            if view.is_for(ctx) and view.tools.has(params.name):
                return await view.tools.call(ctx, params.name, params.arguments or {})
            raise MCPError(INVALID_PARAMS, f"Unknown tool. There are: {', '.join(_TOOLS)}.")
        request = WaitingRequest(caller, ctx, Progress(ctx), anyio.current_time())
        async with request.progress.sending():
            try:
                match arguments := model.of(params.name, params.arguments or {}):
                    case ExecuteCode():
                        result = await execute(request, params, arguments)
                    case ReadOutput() if arguments.wait is not None:
                        result = await replies.poll(request, params, arguments)
                    case ManageSession():
                        result = await manage_session(gateway, caller, replies, ctx, arguments)
                        await _add_news(result, caller, ctx, arguments.session)
                    case _:
                        result = await _call(gateway, caller, ctx, arguments)
                        await _add_news(result, caller, ctx, arguments.session)
            except GatewayError as error:
                result = failure(error)
            finally:
                request.end()
        if isinstance(result, CallToolResult):
            caller.replying(ctx, params.name, result, anyio.current_time() - request.arrived)
        return result

    def prompts() -> Prompts:
        return Prompts(caller.view.catalog, gateway.settings.pii)

    async def on_list_prompts(ctx: Context, _: object) -> ListPromptsResult:
        return ListPromptsResult(prompts=await prompts().all(_vault_of(gateway, None)))

    async def on_get_prompt(ctx: Context, params: GetPromptRequestParams) -> GetPromptResult:
        try:
            with_vault = _vault_of(gateway, _default_session(caller, ctx))
            return await prompts().get(params.name, params.arguments or {}, with_vault)
        except GatewayError as error:
            raise MCPError(INVALID_PARAMS, str(error)) from None

    server = Server(
        APP_NAME,
        version=__version__,
        instructions=instructions(caller.view, gateway.settings.sessions.listable),
        lifespan=lifespan,
        on_list_tools=on_list_tools,
        on_call_tool=on_call_tool,
        on_list_prompts=on_list_prompts,
        on_get_prompt=on_get_prompt,
        get_tool_input_schema=lambda _: None,  # no argument is mirrored in a header, so there is no need to list them
    )
    # The SDK's own would make a client's trace the current one, for every task that its request happens to start.
    server.middleware[:] = [RequestSpans(gateway.tracing, caller.name, _TOOLS)] if gateway.tracing else []
    cell_tasks.add_to(server)
    view.add_to(server)
    if local:
        server.middleware.append(local)
    return server


async def _call(
    gateway: Gateway, caller: Caller, ctx: Context, arguments: SearchTools | DescribeTools | ReadOutput
) -> CallToolResult:
    if isinstance(arguments, ReadOutput):
        session = caller.session(ctx, arguments.session, create=False)
        page = session.read(arguments.cell, arguments.offset, arguments.limit)
        return reply_with(page.text, notices=page.notice, session=session.handle, cell=page.cell)
    broker, discovery = gateway.broker, caller.view.discovery
    existing = caller.existing_session(ctx, arguments.session)
    shapes = existing.shapes() if existing else None

    async def mask(text: str) -> str:
        return await existing.mask(text) if existing else broker.redact(text)

    skills, conversation = broker.skills(caller.name), caller.conversation(ctx, arguments.session)
    if isinstance(arguments, DescribeTools):
        text, is_found, servers = await discovery.describe(arguments, skills, shapes)
        notices = await caller.instructions.untold(conversation, servers, mask)
        return reply_with(await mask(text), notices=notices, is_error=not is_found)
    found = await discovery.search(arguments, skills, shapes)
    notices = await caller.instructions.untold(conversation, servers_in(found), mask)
    pairs = [[item["server"], item["tool"]] for item in found.items if "tool" in item]
    return reply_with(await mask(found.text), notices=notices, tools=pairs)


async def _add_news(result: CallToolResult, caller: Caller, ctx: Context, handle: str | None) -> None:
    """Adds to a reply how the session's cells have ended, if the model does not know."""
    with suppress(GatewayError):  # the request may have closed it
        if session := caller.existing_session(ctx, handle):
            add_notices(result, "\n".join(notice.text for notice in await session.cells.take_news()))


def _default_session(caller: Caller, ctx: Context) -> Session | None:
    return caller.session(ctx, None, create=True) if caller.has_default_session(ctx) else None


def _vault_of(gateway: Gateway, session: Session | None) -> WithVault:
    """Returns the way to mask text outside a cell: with the session's tokens if there is one."""

    async def sessionless(work: Callable[[Vault], Any]) -> Any:
        return await anyio.to_thread.run_sync(work, gateway.broker.sessionless_vault())

    return session.with_vault if session else sessionless
