"""A session while it is awake: its journal, its vault and its kernels. Callers take turns."""

import keyword
import math
import time
from functools import partial
from typing import Any

import anyio

from kernel_gateway.errors import JournalError, SessionError
from kernel_gateway.hosts.interface import Died
from kernel_gateway.journal import terms
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import HOME, CellReply, CellRequest, SessionHeader, State
from kernel_gateway.journal.store import SessionFolder
from kernel_gateway.journal.token_numbers import CallerNumbers
from kernel_gateway.journal.vaults import load_vault
from kernel_gateway.packages.known import in_language
from kernel_gateway.sessions.cell import Cell, Watcher
from kernel_gateway.sessions.kernels.group import KernelGroup
from kernel_gateway.sessions.kernels.language import LanguageKernel
from kernel_gateway.sessions.kernels.origins import OriginSearch
from kernel_gateway.sessions.kernels.requests import KernelRequests
from kernel_gateway.sessions.notices import wording
from kernel_gateway.sessions.notices.hints import HintContext
from kernel_gateway.sessions.notices.pending import PendingNotices
from kernel_gateway.sessions.operators import Approver
from kernel_gateway.sessions.output.masked import CellResult, excerpt, mask_outputs, prepare_mask, status_of
from kernel_gateway.sessions.recorder import Recorder
from kernel_gateway.sessions.services import Services
from kernel_gateway.tools.context import Ask
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chore

_NOTHING_TOLD: tuple[str, State] = "", "kept"
_STATUS_SECONDS = 5
_MAX_ERROR_NAME_CHARS = 200


class AwakeSession:
    def __init__(self, services: Services, folder: SessionFolder, header: SessionHeader) -> None:
        """Blocks while it reads the journal. The folder must have been taken. No kernel starts until one is needed."""
        self.header = header
        self.journal = journal = Journal(folder.path, limit_mb=services.settings.limits.journal_mb)
        self.running: Cell | None = None
        self.has_agent = False  # whether one has run a cell since it woke
        self._has_noted_settings = False
        self._services = services
        self._folder = folder
        self._limits = services.settings.limits
        try:
            numbers = CallerNumbers(services.token_numbers, lambda: self.header.caller)
            self.recorder = Recorder(journal, load_vault(journal, services.settings.pii, services.credentials, numbers))
            self.notices = PendingNotices(journal, self.recorder.vault.mask)
            self.requests = KernelRequests(services, journal, self.recorder, folder.packages)
            self._close_abandoned_cell()
            self.kernels = KernelGroup(services, folder, journal, self.recorder, self.notices, self.requests)
            self._origins = OriginSearch(self.recorder.vault, self.kernels, may_hold_files=self.cells > 0)
        except BaseException:
            journal.close()
            raise

    @property
    def cells(self) -> int:
        return self.recorder.cells

    async def run(self, request: CellRequest, ask: Ask | None = None, watcher: Watcher | None = None) -> CellResult:
        limits, begin = self._limits, partial(self._begin_cell, request)
        values, variables = await anyio.to_thread.run_sync(begin) if request.context else begin()
        if self.cells == self.header.inherited:
            self.notices.introduce(self.header.handle)
        by_person = request.author == "person"
        self.has_agent |= not by_person
        self._services.host.languages.require(request.language)
        if request.packages:
            self._folder.prepare()
            for notice in await self.requests.install(in_language(request.packages, request.language), self.cells + 1):
                self.notices.add(notice)
        kernel = await self.kernels.ready(request.language)
        seconds = min(request.timeout or limits.timeout, limits.max_timeout)
        inputs = CellInputs(self.cells + 1, variables, values, by_person=by_person)
        self._note_settings()
        self.journal.begin_cell(inputs.number, request, kernel.base)
        self.recorder.cells, started, is_cancelled = inputs.number, time.monotonic(), True
        self.running = cell = Cell(request.code, inputs, seconds, limits.max_timeout)
        patience = self._services.settings.policy.ask_seconds
        cell.ask = Approver(self._services.operators, self.header, inputs.number, patience, ask).ask
        cell.watcher, self.requests.caller = watcher, self.header.caller
        if by_person:
            self.notices.add_persons_cell(inputs.number)
        if watcher is not None:
            watcher.begin(cell, self.recorder)
        if (request.timeout or 0) > seconds:
            self.notices.add(f"The timeout was lowered to {seconds:g} s (limits.max_timeout).")
        try:
            await kernel.run(cell)
            if isinstance(cell.outcome, Died):
                await self.kernels.recover(kernel, cell.outcome)
            is_cancelled = False
        finally:
            reply = await self._finish(cell, kernel, started, is_cancelled)
        return CellResult(self.header.handle, inputs.number, reply)

    async def status(self) -> str:
        """Its text goes the way of all output."""
        parts, more = [], []
        for kernel in self.kernels.in_use():
            cell = await (await self.kernels.ready(kernel.spec.language)).chore(Chore("status"), _STATUS_SECONDS)
            text, _ = await mask_outputs(cell.outputs, self.recorder.vault, 0)
            parts.append(text.cut(self._limits.output_chars, None).rstrip())
            more += ["The listing took too long, and was stopped."] * cell.timed_out
        parts.append(self.notices.peek(more))
        self.recorder.commit()
        return "\n".join(filter(None, parts))

    async def copy_to(self, target: SessionFolder) -> str:
        """Returns a notice, if some files are missing or incomplete."""
        notice = await self.kernels.pack_for(target)
        await self.recorder.settle()
        target.prepare()
        await self.requests.packages.copy_to(target.packages)
        with self.journal.guard("copied"), self._folder.read() as source:
            self.kernels.link_into(target)
            await anyio.to_thread.run_sync(source.copy_to, target.path)
        return notice and self.recorder.mask(notice)

    async def reset(self, *, has_turn: bool) -> None:
        with anyio.CancelScope(shield=True):
            try:
                await self.kernels.close_files(has_turn=has_turn)
            finally:
                self.notices.note_reset()
                await self.kernels.reset()

    async def end(self) -> None:
        await self.kernels.end()
        try:
            await self.recorder.settle()
        finally:
            await anyio.to_thread.run_sync(self.journal.close)

    async def _finish(self, cell: Cell, kernel: LanguageKernel, started: float, is_cancelled: bool) -> CellReply:
        number, budget, mask = cell.inputs.number, self._limits.output_chars, self.recorder.vault.mask
        text, blocks = await mask_outputs(cell.outputs, self.recorder.vault, budget)
        self._origins.note_code(cell.code)
        if await self._origins.learn(text, kernel):
            text, blocks = await mask_outputs(cell.outputs, self.recorder.vault, budget)
        quota, catalog = self.kernels.quota(kernel), self._services.broker.view(self.header.caller).catalog
        context = HintContext(catalog, kernel.spec.language, lambda: len(self.kernels.in_use()), quota is not None)
        shown = text.cut(budget, number)
        about = [*wording.about_cell(cell, quota, context), *self.recorder.vault.end_cell(shown)]
        if cell.outputs.images.unmasked and self._services.settings.pii.masked_kinds:
            about.append(wording.UNMASKED_IMAGE)
        if self.recorder.vault.may_be_slow:
            with anyio.CancelScope(shield=True):
                await prepare_mask(self.recorder.vault, "\n".join(about))
        self.running = None
        # A request can also be cancelled after its cell has ended, while the output is being masked.
        if is_unheard := is_cancelled or anyio.current_effective_deadline() == -math.inf:
            # Its reply is never sent, and a model that knew nothing of its tool calls might repeat them.
            calls = wording.about_calls(cell.calls.counts)
            what = "was cancelled" if is_cancelled else f"had ended ({status_of(cell)}) when it was cancelled"
            self.notices.add(f"Cell {number} {what}; read_output has what it printed. {calls}".strip())
        is_for_model = not (is_unheard or cell.inputs.by_person)
        told, state = self.notices.take(about) if is_for_model else _NOTHING_TOLD
        if cell.inputs.by_person:
            told = self.notices.tell_person(about)
        reply = CellReply(
            status="cancelled" if is_cancelled else status_of(cell),
            state=state,
            text=shown,
            blocks=blocks,
            images=cell.outputs.images.images,
            error=excerpt(cell.outputs.error.name, _MAX_ERROR_NAME_CHARS, mask) if cell.outputs.error else "",
            notices=told,
            tool_calls=cell.calls.counts.total(),
            was_stopped=cell.was_stopped,
        )
        self.journal.end_cell(number, time.monotonic() - started, reply, None if text.fits(budget) else text)
        try:
            self.recorder.commit()
        except JournalError as error:
            if is_for_model:
                self.notices.add(told, state)
            if not is_cancelled:
                raise JournalError(
                    f"Cell {number} ran ({reply.status}), but its reply is held back until it is on record. {error} "
                    f"Once there is room, use read_output(cell={number})."
                ) from None
        return reply

    def _note_settings(self) -> None:
        """For whoever wakes, exports or erases the session from another process."""
        if not self._has_noted_settings:
            terms.record(self.journal, self._services.settings)
            if endpoint := self._services.operators.endpoint:
                self.journal.set_note(HOME, endpoint.home)
            self._has_noted_settings = True

    def _close_abandoned_cell(self) -> None:
        for cell in list(self.journal.cells(after=self.cells - 1)):
            if cell.reply is None:
                notice = wording.about_abandoned(cell.number, list(self.journal.entries(cell.number - 1)))
                self.journal.end_approvals(cell.number)
                self.journal.end_cell(cell.number, 0, CellReply("cancelled", "lost", "", notices=notice), None)
                self.notices.add(notice)
        self.journal.commit()

    def _begin_cell(self, request: CellRequest) -> tuple[dict[str, str], dict[str, Any]]:
        if invalid := [name for name in request.context if not name.isidentifier() or keyword.iskeyword(name)]:
            raise SessionError(f"The keys of `context` become variables, and {invalid[0]!r} is not a valid name.")
        return self.recorder.vault.begin_cell(request.code, request.context)
