"""Answers the requests that run a cell, wait for more of it or interrupt it."""

from contextlib import nullcontext, suppress
from typing import Any

import anyio
from mcp_types import CallToolRequestParams, CallToolResult, InputRequiredResult
from msgspec.structs import replace

from kernel_gateway.errors import GatewayError, UntoldLossError
from kernel_gateway.packages.errors import PackageError
from kernel_gateway.server.arguments import ReadOutput
from kernel_gateway.server.caller import Caller, Context
from kernel_gateway.server.cell_runner import CellRunner
from kernel_gateway.server.open_cell import OpenCell
from kernel_gateway.server.results import add_notices, failure, reply_with
from kernel_gateway.server.view.offer import ViewOffer
from kernel_gateway.server.waiting_request import WaitingRequest
from kernel_gateway.sessions.cell_arguments import ExecuteCode
from kernel_gateway.sessions.notices.notice import Notice, worst_state
from kernel_gateway.sessions.notices.wording import about_session
from kernel_gateway.sessions.session import Session
from kernel_gateway.sessions.submitted_cell import CellResult

_INTERRUPTED = Notice("The cell was interrupted, as you asked.", remark="The agent interrupted the cell.")
_NOT_RUN = "The cell did not run."
_STOP_SECONDS = 10

Reply = CallToolResult | InputRequiredResult


class CellReplies:
    """Makes each reply about one caller's cells: a cell's ending, its output so far, or its questions."""

    def __init__(self, caller: Caller, wait_seconds: float, view: ViewOffer) -> None:
        self.runner = CellRunner(caller)
        self._caller = caller
        self._wait_seconds = wait_seconds
        self._view = view

    def begin(self, request: WaitingRequest, params: CallToolRequestParams, arguments: ExecuteCode) -> OpenCell:
        """Submits the request's cell, or returns the one that has begun if this request repeats an earlier one."""
        if _is_repeated(params):
            return self.runner.rejoin(params.request_state, params.arguments, params.input_responses or {})
        self._caller.admit_cell()  # first, so that a refusal leaves no new session behind
        self._caller.admit_code(arguments.code)
        session = self._caller.session(request.ctx, arguments.session, create=True)
        if not self._view.is_for(request.ctx):
            return self.runner.start(session, arguments.request(), request)
        view = self._view.tools
        cell = self.runner.start(session, replace(arguments.request(), has_view=True), request)
        view.note(cell, arguments, request.ctx)
        return cell

    async def execute(
        self,
        cell: OpenCell,
        request: WaitingRequest,
        params: CallToolRequestParams,
        wait: float | None,
        *,
        as_task: bool,
    ) -> Reply | None:
        """Waits for a cell that this request sent, and stops it if the request is cancelled before it has its reply.

        With `as_task`, it returns None in place of the output so far.
        """
        try:
            reply = await self.follow(cell, request, params.arguments, self._wait_seconds if wait is None else wait)
            reply = reply if reply or as_task else await self.so_far(cell, request)
            if not isinstance(reply, CallToolResult):
                return reply
            if self._view.is_for(request.ctx):
                self._view.tools.unanswered.discard(cell)
            return self._view.labelled(reply, request.ctx)
        except anyio.get_cancelled_exc_class():
            await cell.run.cancel()
            raise

    async def poll(self, request: WaitingRequest, params: CallToolRequestParams, arguments: ReadOutput) -> Reply:
        """Answers `read_output` with `wait`."""
        if _is_repeated(params):
            cell = self.runner.rejoin(params.request_state, params.arguments, params.input_responses or {})
        else:
            session = self._caller.session(request.ctx, arguments.session, create=False)
            if (found := self._find(session, arguments.cell)) is None:
                return await self._reply(request.ctx, session, await session.cells.take_ending(arguments.cell))
            cell = found
        reply = await self.follow(cell, request, params.arguments, arguments.wait or 0)
        return reply or await self.so_far(cell, request)

    async def follow(
        self, cell: OpenCell, request: WaitingRequest, arguments: dict[str, Any] | None, seconds: float
    ) -> Reply | None:
        """Returns the cell's ending or its questions, or None if there is neither `seconds` after the request came."""
        try:
            if questions := await self.runner.wait(cell, request, request.arrived + seconds):
                self.runner.leave(cell, request)
                return self.runner.park(cell, arguments, questions)
            if cell.run.has_ended and cell.request is request and not request.is_dropped:
                return await self.ending(cell, request.ctx)
        except BaseException:
            self.runner.leave(cell, request)
            raise
        self.runner.leave(cell, request)
        return None

    async def so_far(self, cell: OpenCell, request: WaitingRequest) -> CallToolResult:
        """Returns the reply for a cell that runs on: the output that has not been sent, and how to continue."""
        caller, session = self._caller, cell.session
        number = cell.run.number if cell.run.has_ended else session.cells.number_of(cell.run)
        cell.outlast()
        if request.is_dropped or cell.request is not None:  # whoever is still listening gets the output
            return reply_with("", notices="A later request is waiting for this cell.", **_running(cell, 0))
        piece, notices, calls = await session.cells.take_so_far(cell.run)
        if cell.run.has_ended:
            return await self.ending(cell, request.ctx)
        named = "" if caller.conversation(request.ctx, session.handle) != session.handle else ", session=…"
        advice = (
            f"Do not send it again. read_output(cell={number}, wait={self._wait_seconds:g}{named}) waits for more; "
            "manage_session's interrupt stops the running cell."
        )
        handle = "" if caller.names_every_session else about_session(session.handle)
        news = [notice.text for notice in await session.cells.take_news()] if session.is_awake else []
        told = [handle, *news, f"Cell {number} {notices[0]} {advice}", *notices[1:]]
        return reply_with(
            piece.text, images=piece.images, notices="\n".join(filter(None, told)), **_running(cell, calls)
        )

    async def ending(self, cell: OpenCell, ctx: Context, *, is_whole: bool = False) -> CallToolResult:
        """Returns the reply for a cell that has ended. With `is_whole`, it has even the output that was sent before."""
        try:
            result = cell.run.outcome()
            if cell.was_left:
                with suppress(GatewayError) if is_whole else nullcontext():  # its session may have been closed since
                    rest = await cell.session.cells.take_ending(result.cell, result)
                    result = result if is_whole else rest
        except GatewayError as error:
            cell.run.is_told = True
            add_notices(reply := failure(error, cell.session.handle), _NOT_RUN * isinstance(error, PackageError))
            if isinstance(error, UntoldLossError):
                add_notices(reply, "\n".join(notice.text for notice in await cell.session.cells.take_news()))
            return reply
        reply = await self._reply(ctx, cell.session, result)
        return self._view.labelled(reply, ctx) if is_whole else reply

    async def interrupt(self, session: Session) -> str:
        """Stops the running cell, or else the first that waits for its packages or kernel. Says what it did."""
        cell = self._find(session, None)
        if not (is_running := session.interrupt(_INTERRUPTED)) and cell is None:
            await session.require_free()
            return "No cell is running."
        if cell is not None and not is_running:
            await cell.run.cancel()
        elif cell is not None and cell.run.number is not None:
            with anyio.move_on_after(_STOP_SECONDS):
                await cell.run.ended()
        text = "Interrupted the cell." if is_running else "Stopped the cell before it began."
        if queued := [each.run for each in self.runner.of(session) if each is not cell]:
            text += f" Queued cells now run: {', '.join(f'cell {session.cells.number_of(run)}' for run in queued)}."
        return text

    def _find(self, session: Session, number: int | None) -> OpenCell | None:
        cells = self.runner.of(session)
        return next((cell for cell in cells if number is None or number in (cell.run.number, cell.run.promised)), None)

    async def _reply(self, ctx: Context, session: Session, result: CellResult) -> CallToolResult:
        caller, reply = self._caller, result.reply
        news = await session.cells.take_news()
        handle = about_session(result.session) if result.is_new and not caller.names_every_session else ""
        notices = [handle, *(notice.text for notice in news), reply.notices]
        if servers := caller.instructions.having(result.servers):
            with suppress(GatewayError):  # the session has just been closed, and its reply must still go out
                conversation = caller.conversation(ctx, session.handle)
                notices.append(await caller.instructions.untold(conversation, servers, session.mask))
        return reply_with(
            reply.text,
            images=reply.images,
            notices="\n".join(filter(None, notices)),
            is_error=reply.status != "ok",
            session=result.session,
            cell=result.cell,
            status=reply.status,
            state=worst_state([reply.state, *(notice.state for notice in news)]),
            tool_calls=reply.tool_calls,
        )


def _is_repeated(params: CallToolRequestParams) -> bool:
    return params.request_state is not None or bool(params.input_responses)


def _running(cell: OpenCell, calls: int) -> dict[str, Any]:
    return {
        "session": cell.session.handle,
        "cell": cell.run.number or cell.run.promised,
        "status": "running",
        "state": "kept",
        "tool_calls": calls,
    }
