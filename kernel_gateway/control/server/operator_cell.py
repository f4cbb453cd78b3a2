"""A person's cell: it runs in the session's queue, and its output goes to their connection and nowhere else."""

import secrets
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio
import msgspec
from msgspec.structs import replace

from kernel_gateway.control.connection import LOST, ControlConnection
from kernel_gateway.control.requests import Answer, Execute, Typed
from kernel_gateway.control.server.shown_output import MAX_HELD_CHARS, Echo, ShownOutput, size_of
from kernel_gateway.control.views import ApprovalView, Asked, Finished, Prompted, Queued, Withdrawn
from kernel_gateway.errors import CallError, ForeignTokenError, SessionError
from kernel_gateway.gateway import Gateway
from kernel_gateway.hosts.interface import Output
from kernel_gateway.journal.records import CellRequest
from kernel_gateway.sessions.approval_form import visible_json
from kernel_gateway.sessions.approvals import PendingApproval
from kernel_gateway.sessions.cell_arguments import ExecuteCode
from kernel_gateway.sessions.output.display import DisplayMask
from kernel_gateway.sessions.output.stream import Redactor
from kernel_gateway.sessions.session import Session
from kernel_gateway.sessions.submitted_cell import CellResult

_PAUSE_SECONDS = 0.03
_FIRST_PAUSE_SECONDS = 0.25  # most cells end sooner, and their output is then masked with all that they taught
_PAUSE_PER_WORK = 3
_MAX_TYPED_BYTES = 2**22


def approval_view(approval: PendingApproval) -> ApprovalView:
    session = approval.session
    return ApprovalView(
        approval.id,
        session.handle,
        session.caller,
        approval.cell,
        approval.tool,
        approval.arguments,
        approval.asked,
        approval.expires,
        approval.call.can_be_remembered,
    )


class OperatorCell:
    """Runs an operator's cell as a `CellWatcher`, and streams its output and questions to their connection."""

    def __init__(self, gateway: Gateway, session: Session, request: Execute, connection: ControlConnection) -> None:
        self._gateway = gateway
        self._session = session
        self._request = request
        self._connection = connection
        self._begun, self._ended = anyio.Event(), anyio.Event()
        self._has_all_output = False
        self._shown = ShownOutput(request.cell.code)
        self._waiting: deque[Output | Prompted] = deque()
        self._waiting_chars = 0
        self._is_overrun = False
        self._asked: dict[str, PendingApproval] = {}  # the approvals that the connection takes to be waiting
        self._prompts: dict[str, Callable[[str | None], None]] = {}

    async def run(self) -> None:
        given = self._request.cell
        seconds = given.timeout or self._gateway.settings.limits.max_timeout  # the person can interrupt it
        arguments = {"code": given.code, "timeout": seconds, "language": given.language, "packages": given.packages}
        notebook = given.notebook and replace(given.notebook, reveals=self._request.reveal)
        request = replace(ExecuteCode.of("The cell", arguments).request(), author="person", notebook=notebook)
        if self._session.is_running:
            await self._connection.answer(Queued())
        async with anyio.create_task_group() as listening:
            listening.start_soon(self._listen, listening.cancel_scope)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._pump)
                result = await self._execute(request)
                self._ended.set()
            await self._connection.answer(Finished.of(result.cell, result.reply, result.notices))
            listening.cancel_scope.cancel()

    def begin(self, display: DisplayMask, hide: Callable[[str], str]) -> None:
        self._display, self._hide = display, hide
        self._begun.set()

    def add(self, output: Output) -> None:
        self._waiting_chars += size_of(output)
        self._is_overrun |= self._waiting_chars > MAX_HELD_CHARS
        if not self._is_overrun:  # for good: text on either side of a gap could hold half a value
            self._waiting.append(output)

    async def read_line(self, prompt: str, is_password: bool) -> str | None:
        if self._request.cell.notebook is None or self._is_overrun:
            return None
        await anyio.sleep(_PAUSE_SECONDS)  # for what was printed before it, which comes by another socket
        asked = Prompted(secrets.token_hex(4), prompt, is_password)
        sender, lines = anyio.create_memory_object_stream[str | None](1)
        with sender, lines:
            self._prompts[asked.id] = sender.send_nowait
            self._waiting.append(asked)
            try:
                if (line := await lines.receive()) is not None:
                    self.add(Echo("stdout", f"{prompt}{'········' if is_password else line}\n"))
                return line
            finally:
                self._prompts.pop(asked.id, None)

    def end_output(self) -> None:
        self._has_all_output = True

    def end_search(self, hide: Callable[[str], str]) -> None:
        self._hide = hide

    async def _execute(self, request: CellRequest) -> CellResult:
        try:
            return await self._session.execute(request, watcher=self)
        except ForeignTokenError as error:
            way = "%attach that session" if request.notebook else "Run the code in that session"
            raise SessionError(f"{error.fact} {way}, or write the value itself.") from None

    async def _listen(self, everything: anyio.CancelScope) -> None:
        """Takes the operator's lines and interrupts. A cell that is interrupted before its turn is given up."""
        with suppress(*LOST, msgspec.DecodeError):
            while True:
                frame = msgspec.json.decode(await self._connection.receive(_MAX_TYPED_BYTES), type=Answer)
                if typed := msgspec.json.decode(frame.value, type=Typed | None):
                    if deliver := self._prompts.pop(typed.id, None):
                        deliver(typed.line)
                elif not self._begun.is_set():
                    break
                elif not self._ended.is_set():
                    self._session.interrupt()
        everything.cancel()

    async def _pump(self) -> None:
        await self._begun.wait()
        is_last, pause = False, _FIRST_PAUSE_SECONDS
        while not is_last:
            with anyio.move_on_after(pause):
                await self._ended.wait()
            is_last, started = self._ended.is_set(), anyio.current_time()
            batch: deque[Output | Prompted] = deque()
            if is_last or not self._has_all_output:
                batch, self._waiting, self._waiting_chars = self._waiting, batch, 0
            await self._withdraw_answered()  # first, since the batch may have output that followed an answer
            if is_last or batch:
                render = (
                    partial(self._shown.last, batch, self._hide, self._is_overrun)
                    if is_last
                    else partial(self._shown.more, batch, self._hide)
                )
                for piece in await self._display.render(render, reveals=self._request.reveal):
                    await self._connection.answer(piece)
            pause = max(_PAUSE_SECONDS, _PAUSE_PER_WORK * (anyio.current_time() - started))
            await self._pass_on_approvals()

    def _pending(self) -> dict[str, PendingApproval]:
        own = (each for each in self._gateway.approvals.pending() if each.session.handle == self._session.handle)
        return {} if self._ended.is_set() else {approval.id: approval for approval in own}

    async def _withdraw_answered(self) -> None:
        pending = self._pending()
        for approval in [each for each in self._asked.values() if each.id not in pending]:
            del self._asked[approval.id]
            await self._connection.answer(Withdrawn(approval.id, approval.is_approved))

    async def _pass_on_approvals(self) -> None:
        for approval in [each for each in self._pending().values() if each.id not in self._asked]:
            self._asked[approval.id] = approval
            shown = (
                approval.arguments if self._request.reveal else await self._display.render(partial(_masked, approval))
            )
            await self._connection.answer(Asked(approval_view(approval), shown))


def _masked(approval: PendingApproval, redactor: Redactor) -> str:
    """Returns a call's arguments, masked as the audit log has them and then laid out to be read."""
    masked = redactor.mask(msgspec.json.encode(approval.call.arguments).decode())
    with suppress(msgspec.DecodeError, CallError):  # a token has taken the place of a number
        return visible_json(msgspec.json.decode(masked))
    return redactor.mask(approval.arguments)
