"""Where a session's kernels bring their requests. Each is answered, and put on record."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from kernel_gateway.errors import CallError, JournalError
from kernel_gateway.journal.journal import Journal
from kernel_gateway.packages.errors import PackageError
from kernel_gateway.packages.report import Report
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.sessions.output.masked import prepare_mask
from kernel_gateway.sessions.recorder import Recorder
from kernel_gateway.sessions.services import Services
from kernel_gateway.tools.context import CallToApprove, Finish, Origin
from kernel_gateway.wire.calls import GatewayReply, KernelRequest
from kernel_gateway.wire.launch import Language
from kernel_gateway.wire.network import Connection

_SPARE_ENTRIES = 1000
_MAX_NOTICES = 10


class KernelRequests:
    def __init__(self, services: Services, journal: Journal, recorder: Recorder, packages: Path) -> None:
        self.caller = ""
        self.broker: Callable[[KernelRequest, Origin], Awaitable[GatewayReply]] = services.broker.answer
        self.packages = services.installer.session(packages)
        self._journal = journal
        self._recorder = recorder
        # A call may have an approval before it. Refusals spend no budget, so they need a bound of their own.
        self._max_entries = 2 * services.settings.policy.max_calls_per_cell + _SPARE_ENTRIES

    async def answer(self, call: KernelRequest, cell: Cell, language: Language) -> GatewayReply:
        if call.op == "install":
            with cell.paused():
                answer, report = await self.packages.answer(call)
            self._note_installed(cell.inputs.number, report)
            _tell(cell, *report.notices)
            return answer
        recorder, reply = self._recorder, None
        if recorder.vault.may_be_slow:
            await prepare_mask(recorder.vault, str(call.arguments, errors="replace"))  # for the audit entry
        ask = partial(self._ask, cell)
        audit = partial(self._audit, cell)
        origin = Origin(self.caller, recorder.vault, recorder.shapes, cell.calls, audit, ask, language)
        try:
            reply = await self.broker(call, origin)
        finally:
            if cell.inputs.chore is None:
                await recorder.exchange(cell.inputs.number, call, reply)
        return reply

    async def install(self, requirements: Sequence[str], cell: int) -> list[str]:
        """Before that cell runs. Returns notices."""
        try:
            report = await self.packages.install(requirements)
        except PackageError as error:
            self._note_installed(cell, error.report or Report())
            raise PackageError(self._recorder.vault.mask(str(error))) from None
        self._note_installed(cell, report)
        return report.notices

    def note_connection(self, connection: Connection, cell: Cell | None) -> None:
        where = {"host": connection.host, "port": connection.port}
        self._note(self._recorder.cells, "sandbox.network", where, connection.outcome, connection.detail)
        if cell is not None and connection.outcome != "connected":
            _tell(cell, connection.detail)

    def _note_installed(self, cell: int, report: Report) -> None:
        if report.installed:
            self._note(cell, "packages", report.installed, "installed", "")

    def _note(self, cell: int, what: str, arguments: Any, outcome: str, detail: str) -> None:
        """Of something that has happened already, so there is nothing left to refuse."""
        with suppress(CallError, JournalError):
            self._recorder.audit(cell, what, arguments)(outcome, detail)
            self._recorder.commit()

    async def _ask(self, cell: Cell, approval: CallToApprove) -> bool:
        """Comes straight after the audit entry of the question."""
        assert cell.ask is not None  # only a chore has none, and it can make no call
        self._journal.mark_as_approval()
        with suppress(JournalError):
            self._journal.commit()
        with cell.paused():
            return await cell.ask(approval)

    def _audit(self, cell: Cell, tool: str, arguments: Any) -> Finish:
        cell.entries += 1
        if cell.entries > self._max_entries:
            raise CallError(f"This cell has made or been refused {self._max_entries} calls, and can make no more.")
        return self._recorder.audit(cell.inputs.number, tool, arguments)


def _tell(cell: Cell, *notices: str) -> None:
    cell.notices = list(dict.fromkeys([*cell.notices, *notices]))[:_MAX_NOTICES]
