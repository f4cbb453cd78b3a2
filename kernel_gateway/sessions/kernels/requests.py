"""Answers what a session's kernels ask of the gateway, and puts each request on record."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import msgspec
from mcp_types import ElicitRequest, ElicitResult

from kernel_gateway.errors import CallError, JournalError
from kernel_gateway.journal.journal import Journal
from kernel_gateway.packages.errors import PackageError
from kernel_gateway.packages.installer import SessionPackages
from kernel_gateway.packages.report import Report
from kernel_gateway.privacy.vault import TOKEN
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.sessions.notices.notice import Notice, fact
from kernel_gateway.sessions.output.picture_filter import PictureFilter
from kernel_gateway.sessions.recorder import RecordedEntry, Recorder
from kernel_gateway.sessions.workspace.interface import Workspace
from kernel_gateway.tools.context import LOCAL_CALLER, CallContext, CallToApprove, CellClient, Decision
from kernel_gateway.tools.extra_content import ExtraContent
from kernel_gateway.wire.calls import GatewayReply, KernelRequest, LineRequest, Unsent
from kernel_gateway.wire.launch import Language
from kernel_gateway.wire.network import NetworkEvent

# `Broker.answer`, or in a replay, the record.
AnswerCall = Callable[[KernelRequest, CallContext], Awaitable[GatewayReply]]
# `AwakeFiles.answer`. A replay has none, and asks the record.
AnswerFile = Callable[[KernelRequest, Cell, CallContext], Awaitable[GatewayReply]]

_SPARE_ENTRIES = 1000


class KernelRequestHandler:
    """Installs the packages that kernels ask for, and passes on their other requests."""

    def __init__(
        self,
        caller: Callable[[], str],
        answer_call: AnswerCall,
        answer_file: AnswerFile | None,
        packages: SessionPackages,
        workspace: Workspace,
        journal: Journal,
        recorder: Recorder,
        pictures: PictureFilter,
        trace_figure: Callable[[KernelRequest, Cell], Awaitable[GatewayReply]],
        max_calls_per_cell: Callable[[], int],
    ) -> None:
        """Takes the parts of an awake session that answer and record requests.

        `caller` is a function, because a spare session is given to its caller after it has woken.
        """
        self._caller = caller
        self._answer_call = answer_call
        self._answer_file = answer_file
        self._packages = packages
        self._workspace = workspace
        self._journal = journal
        self._recorder = recorder
        self._pictures = pictures
        self._trace_figure = trace_figure
        self._extra_content = ExtraContent()
        self._max_calls_per_cell = max_calls_per_cell

    async def answer(self, call: KernelRequest, cell: Cell, language: Language) -> GatewayReply:
        if call.op == "install":
            return await self._install_for(call, cell)
        if call.op == "trace":
            return await self._trace_figure(call, cell)
        if call.op == "picture":
            return self._pictures.answer(call)
        if call.op == "input" and cell.read_line is not None:
            return await self._read_line(call, cell.inputs.number, cell.read_line)
        recorder, reply = self._recorder, None
        await recorder.vault.prepare(call.arguments)  # for the audit entry
        # A call may have an approval before it. Refusals spend no budget, so they need a bound of their own.
        max_entries = 2 * self._max_calls_per_cell() + _SPARE_ENTRIES
        context = _CellCallContext(
            self._caller(), language, cell, self._journal, recorder, self._extra_content, max_entries
        )
        if call.op == "unsent":  # not an exchange: a replay needs no answer to it
            with suppress(CallError, ValueError, msgspec.DecodeError, RecursionError):
                reason = msgspec.json.decode(call.arguments, type=Unsent).reason
                context.begin_entry(f"{call.server}.{call.tool}", None).finish("invalid", reason)
            return GatewayReply(call.id)
        try:
            if call.op in ("deliver", "request_file") and self._answer_file is not None:
                reply = await self._answer_file(call, cell, context)
            else:
                reply = await self._answer_call(call, context)
        finally:
            if not cell.is_chore:
                is_unchecked = self._pictures.note_call(call, reply)
                await recorder.exchange(cell.inputs.number, call, reply)
        if not cell.is_chore and is_unchecked:
            await self._pictures.check_server(call, reply)
        return reply

    async def install(self, requirements: Sequence[str], cell: int) -> list[str]:
        """Installs packages before that cell runs, and returns notices. Raises PackageError."""
        try:
            try:
                report = await self._packages.install(requirements)
            finally:
                await self._workspace.packages_changed()
        except PackageError as error:
            self._note_installed(cell, error.report or Report())
            raise PackageError(self._recorder.vault.mask(str(error))) from None
        self._note_installed(cell, report)
        return report.notices

    async def refit_packages(self) -> list[str]:
        """Makes the packages suit the system that a kernel is about to start on, and returns notices."""
        return (await self._packages.refit()).notices

    def note_connection(self, connection: NetworkEvent, cell: Cell | None) -> None:
        """Puts a network connection on record, and tells the cell if it failed."""
        where = {"host": connection.host, "port": connection.port}
        self._note(self._recorder.cells, "sandbox.network", where, connection.outcome, connection.detail)
        if cell is not None and connection.outcome != "connected":
            cell.tell(fact(connection.detail))

    async def _read_line(
        self, call: KernelRequest, cell: int, ask: Callable[[str, bool], Awaitable[str | None]]
    ) -> GatewayReply:
        """Answers `input` with a person's line, whose tokens become their values as in their code."""
        try:
            wanted = msgspec.json.decode(call.arguments, type=LineRequest)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return GatewayReply(call.id, error="This is not a valid `input` request.")
        if (line := await ask(wanted.prompt, wanted.is_password)) is None:
            reply = GatewayReply(call.id, error="No input was given, or this front end cannot ask for any.")
        else:
            values = self._recorder.vault.values_in(line)
            typed = TOKEN.sub(lambda token: values.get(token[0], token[0]), line)
            reply = GatewayReply(call.id, msgspec.Raw(msgspec.json.encode(typed)))
            if wanted.is_password:
                self._recorder.vault.hide_password(typed)
        unkept = GatewayReply(call.id, error="A password is not kept on record.")
        await self._recorder.exchange(cell, call, unkept if wanted.is_password else reply)
        return reply

    async def _install_for(self, call: KernelRequest, cell: Cell) -> GatewayReply:
        with cell.paused():
            reply, report = await self._packages.answer(call, by_person=cell.inputs.notebook is not None)
            try:
                await self._workspace.packages_changed()
            except PackageError as error:
                reply = GatewayReply(call.id, error=str(error))
        self._note_installed(cell.inputs.number, report)
        cell.tell(*map(Notice, report.notices))
        return reply

    def _note_installed(self, cell: int, report: Report) -> None:
        if report.installed:
            self._note(cell, "packages", report.installed, "installed", "")

    def _note(self, cell: int, what: str, arguments: Any, outcome: str, detail: str) -> None:
        """Adds an audit entry if it can. The thing has happened already, so there is nothing left to refuse."""
        with suppress(CallError, JournalError):
            self._recorder.begin_entry(cell, what, arguments).finish(outcome, detail)
            self._recorder.commit()


class _CellCallContext:
    """The `CallContext` of one request from a running cell."""

    def __init__(
        self,
        caller: str,
        language: Language,
        cell: Cell,
        journal: Journal,
        recorder: Recorder,
        extra_content: ExtraContent,
        max_entries: int,
    ) -> None:
        self.caller = caller
        self.by_person = cell.inputs.by_person
        self.code = cell.code
        self.language = language
        self.vault = recorder.vault
        self.shapes = recorder.shapes
        self.extra_content = extra_content
        self.calls = cell.calls
        self._cell = cell
        self._journal = journal
        self._recorder = recorder
        self._max_entries = max_entries

    @property
    def person(self) -> str:
        return LOCAL_CALLER if self.caller == LOCAL_CALLER else self._cell.questions.session.handle

    @property
    def client(self) -> CellClient:
        return self._cell.questions.client

    def begin_entry(self, tool: str, arguments: Any, approval: int | None = None) -> RecordedEntry:
        self._cell.count_audit_entry(self._max_entries)
        return self._recorder.begin_entry(self._cell.inputs.number, tool, arguments, approval)

    def is_approved(self, tool: str) -> bool:
        return tool in self._cell.questions.remembered

    async def approve(self, call: CallToApprove) -> Decision:
        self._note_question()
        return await self._cell.approve(call)

    async def elicit(self, request: ElicitRequest) -> ElicitResult:
        self._note_question()
        return await self._cell.elicit(request)

    def waiting_for_person(self) -> AbstractContextManager[None]:
        return self._cell.paused()

    def _note_question(self) -> None:
        self._journal.mark_as_approval()
        with suppress(JournalError):
            self._journal.commit()
