"""A session while it is awake: its open journal, its vault, its workspace and its kernels."""

import hashlib
import keyword
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import anyio

from kernel_gateway.errors import GatewayError, JournalError, SessionError, UntoldLossError
from kernel_gateway.hosts.interface import Died, Done
from kernel_gateway.journal import recorded_settings, title
from kernel_gateway.journal.files import arrivals
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import HOME, CellReply, CellRequest, Image, SessionHeader, ShownFile, Status
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.journal.stored_vault import load_vault
from kernel_gateway.journal.token_numbers import CallerNumbers
from kernel_gateway.packages.auto_install import in_language
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.sessions.cell_questions import CellQuestions
from kernel_gateway.sessions.kernels.driver import KernelStarter
from kernel_gateway.sessions.kernels.group import KernelGroup
from kernel_gateway.sessions.kernels.inspection import Inspector
from kernel_gateway.sessions.kernels.language import LanguageKernel
from kernel_gateway.sessions.kernels.record_search import RecordSearch
from kernel_gateway.sessions.kernels.requests import AnswerCall, KernelRequestHandler
from kernel_gateway.sessions.notices import about_files, wording
from kernel_gateway.sessions.notices.hints import HintContext
from kernel_gateway.sessions.notices.notice import Notice, fact
from kernel_gateway.sessions.notices.pending import PendingNotices, Told
from kernel_gateway.sessions.output.masked import MaskedText, excerpt
from kernel_gateway.sessions.output.picture_filter import PictureFilter
from kernel_gateway.sessions.recorder import Recorder
from kernel_gateway.sessions.remembered_tools import RememberedTools
from kernel_gateway.sessions.services import Services
from kernel_gateway.sessions.submitted_cell import CellResult, CellWatcher
from kernel_gateway.sessions.unrun_cells import UnrunCells
from kernel_gateway.sessions.unsent_output import Piece, UnsentOutput
from kernel_gateway.sessions.workspace.interface import WorkspaceOwner
from kernel_gateway.tools.context import LOCAL_CALLER, NO_CLIENT, CellClient
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chore
from kernel_gateway.wire.launch import KernelSpec, Language, Quota

if TYPE_CHECKING:
    from kernel_gateway.sessions.files.awake_files import AwakeFiles

_STATUS_SECONDS = 5
_MAX_ERROR_NAME_CHARS = 200
_TYPESCRIPT_KEYWORDS = re.compile(
    "await|break|case|catch|class|const|continue|debugger|default|delete|do|else|enum|export|extends|false|finally|for"
    "|function|if|import|in|instanceof|new|null|return|super|switch|this|throw|true|try|typeof|var|void|while|with"
)


class SoFar(NamedTuple):
    """A cell that has not ended. The first of `notices` says what it is doing, and goes on from "Cell N"."""

    piece: Piece
    notices: list[str]
    tool_calls: int = 0


class RunningCell(NamedTuple):
    """A running cell for a person who watches it, masked as for the model. `is_asking` says that it waits for them."""

    text: str
    images: tuple[Image, ...]
    seconds: float
    percent: float | None
    tool_calls: int
    is_asking: bool


class AwakeSession:
    """Runs a session's cells, from their requests to their recorded replies. Its `Session` gives out the turns."""

    def __init__(
        self,
        services: Services,
        starter: KernelStarter,
        folder: SessionFolder,
        header: Callable[[], SessionHeader],
        answer_call: AnswerCall | None = None,
    ) -> None:
        """Blocks while it reads the journal. The folder must have been taken. No kernel starts until one is needed."""
        settings, limits = services.settings, services.settings.limits
        self.journal = journal = Journal(folder.path, limit_mb=limits.journal_mb)
        self.running: Cell | None = None
        self.has_agent = False  # whether an agent has run a cell since the session woke
        self._files: AwakeFiles | None = None
        self._has_noted_settings = False
        self._title_is_of: object = (0, 0), 0  # what had been learned, and the cells in which none was found
        self._titling = anyio.Lock(fast_acquire=True)
        self._language: Language = "python"  # of the latest cell
        self._services = services
        self._folder = folder
        self._header = header
        self._limits = limits
        try:
            numbers = CallerNumbers(services.token_numbers, self._caller)
            credentials = Credentials(services.credentials, self._caller)
            self.vault = vault = load_vault(journal, settings.pii, credentials, numbers)
            self._recorder = recorder = Recorder(journal, vault)
            self.display, self.shapes = recorder.display, recorder.shapes
            self.notices = PendingNotices(journal, vault.mask)
            self._unsent = UnsentOutput(journal, self.display, limits.output_chars, self._learned)
            self.title = title.of(journal)
            self._remembered = RememberedTools(journal, lambda: folder.path.name + services.store.approval_round())
            self._close_abandoned_cell()
            self.unrun = UnrunCells(journal, recorder, self.notices)
            self.unrun.record_abandoned()
            quota = Quota(limits.memory_mb, limits.processes, limits.disk_mb)
            spec = KernelSpec(str(folder.workspace), quota, str(folder.packages), "python")
            workspace = services.make_workspace(owner := WorkspaceOwner(folder, journal, self.notices, starter, spec))
            self._packages = services.installer.session(folder.packages)
            answer = answer_call or services.broker.answer
            answer_file = None if answer_call else lambda *asked: self.files.answer(*asked)
            self._pictures = PictureFilter(journal, vault, settings.pii, services.store.private_figures)
            self._requests = KernelRequestHandler(
                self._caller,
                answer,
                answer_file,
                self._packages,
                workspace,
                journal,
                recorder,
                self._pictures,
                lambda *asked: self._record_search.trace_figure(*asked),
                lambda: services.broker.policy.max_calls_per_cell,
            )
            self.kernels = KernelGroup(services.host, owner, workspace, recorder, self._requests)
            self.saves = self.kernels.saves
            self.inspector = Inspector(self.kernels, self.display)
            self._record_search = RecordSearch(vault, self.kernels, earlier_code=self._code if self.cells else None)
            for arrival in arrivals(journal):
                self._record_search.note_file(arrival.name)
            self._owner, self._workspace = owner, workspace
        except BaseException:
            journal.close()
            raise

    @property
    def cells(self) -> int:
        return self._recorder.cells

    @property
    def files(self) -> "AwakeFiles":
        if self._files is None:
            from kernel_gateway.sessions.files.awake_files import AwakeFiles  # most sessions move no file

            self._note_settings()
            self._files = AwakeFiles(
                self._services,
                self._owner,
                self._workspace,
                self._recorder,
                lambda: self.running,
                self._record_search.note_file,
            )
        return self._files

    async def run(
        self,
        request: CellRequest,
        client: CellClient = NO_CLIENT,
        watcher: CellWatcher | None = None,
        on_begin: Callable[[int], None] | None = None,
    ) -> CellResult:
        """Runs a cell, and puts it and its reply on record."""
        begin = partial(self._read_tokens, request)
        values, variables = await anyio.to_thread.run_sync(begin) if request.context else begin()
        kernel = await self._prepare_for(request)
        inputs = CellInputs(
            self.cells + 1,
            variables,
            values,
            by_person=request.author == "person",
            has_view=request.has_view,
            notebook=request.notebook,
            caller=_digest_of(self._caller()),
        )
        self._note_settings()
        self._recorder.begin_cell(request, kernel.base)
        self._language = request.language
        self.running = cell = self._new_cell(request, inputs, client, watcher)
        if on_begin is not None:
            on_begin(inputs.number)
        started, is_cancelled = time.monotonic(), True
        try:
            await kernel.run(cell)
            if watcher is not None:
                watcher.end_output()
            if isinstance(cell.outcome, Died):
                await self.kernels.recover(kernel, cell.outcome)
            is_cancelled = False
        finally:
            result = await self._finish(cell, kernel, watcher, started, is_cancelled)
        return result

    def keep_unsent(self, number: int) -> None:
        """Keeps a running cell's output for `take_so_far` and `take_ending`."""
        self._unsent.keep(number)

    def keep_undelivered(self, result: CellResult) -> None:
        """Keeps an ended cell's reply for `take_news` and `take_ending`."""
        if result.is_new:
            self.notices.name_session()
        self._unsent.keep(result.cell)
        with suppress(JournalError):  # the write stays pending
            self.journal.commit()

    def take_news(self) -> list[Notice]:
        """Returns how the cells ended whose replies the model never got, and counts that as told."""
        news = []
        for number in self._unsent.untold:
            with suppress(JournalError):
                if (record := self.journal.cell(number)) and (reply := record.reply):
                    state = "kept" if reply.status == "cancelled" else reply.state  # the next reply has its own
                    news.append(Notice(wording.about_ending(number, reply), state))
                    self._unsent.note_told(number)
                    self.journal.commit()
        return news

    def require_losses_told(self) -> None:
        """Raises UntoldLossError if the model does not know that a cell called tools and then lost its variables.

        Code that goes on from those variables, as by skipping the rows in a list of finished ones, would repeat calls.
        """
        for number in self._unsent.untold:
            reply = record.reply if (record := self.journal.cell(number)) else None
            if reply is None or reply.status in ("ok", "error") or reply.state == "kept":
                continue
            if any(entry.cell == number and entry.is_call for entry in list(self.journal.entries(number - 1))):
                raise UntoldLossError(wording.about_untold_loss(number))

    async def record_so_far(self, cell: Cell) -> int:
        """Puts the running cell's output on record. Returns its length."""
        await self.update_title()
        return await self._unsent.record(cell, self._record_search.hider(cell.code, self._language))

    async def take_so_far(self, cell: Cell) -> SoFar:
        """Returns the running cell's output that the model has not had, and notices about it."""
        piece = await self._unsent.take_so_far(cell, self._record_search.hider(cell.code, self._language))
        notices = [*wording.about_running(cell, piece), *self._record_search.about_hidden(piece.text)]
        if piece.images and cell.outputs.images.unmasked and self.vault.is_on:
            notices.append(wording.UNMASKED_IMAGE)
        return SoFar(piece, notices, cell.calls.counts.total())

    async def look_at(self, cell: Cell) -> RunningCell:
        """Returns all that the running cell has shown. It takes nothing that the model has yet to get."""
        text = await self._unsent.peek(cell, self._record_search.hider(cell.code, self._language))
        seconds, is_asking = anyio.current_time() - cell.started, bool(cell.waits_for or cell.has_open_question)
        calls = cell.calls.counts.total()
        return RunningCell(text, cell.outputs.images.kept, seconds, wording.percent_of(cell), calls, is_asking)

    def audit(self, cell: int | None, action: str, details: dict[str, Any], outcome: str) -> None:
        """Puts in the audit log what a person did about a cell, by default the last. Raises GatewayError."""
        own = self._header().own_cell(min(cell or self.cells, self.cells))
        self._recorder.begin_entry(own, action, details).finish(outcome, "")
        self._recorder.commit()

    def take_ending(self, number: int | None, result: CellResult | None) -> CellResult:
        """Returns an ended cell's result, without the output that the model has had. Raises SessionError."""
        if result is None:
            number = number or self._unsent.next_to_read or self.cells
            record = self.journal.cell(number)
            if record is None:
                raise SessionError(f"There is no cell {number}: this session has run {self.cells}.")
            if record.reply is None:
                raise SessionError(f"Cell {number} is a person's, and is still running.")
            result = CellResult(self._header().handle, number, record.reply)
        if result.cell not in self._unsent:
            return replace(result, reply=wording.already_sent(result.cell, result.reply))
        reply = self._unsent.take_ending(result.cell, result.reply)
        self.journal.commit()
        return replace(result, reply=reply)

    async def status(self) -> str:
        """Lists the variables, files and pending notices, masked and cut like a cell's output."""
        parts, more = [], list[Notice]()
        for kernel in self.kernels.in_use():
            cell = await (await self.kernels.ready(kernel.spec.language)).chore(Chore("status"), _STATUS_SECONDS)
            text, _, notices, _ = await self._record_search.mask(cell.outputs, kernel, self._limits.output_chars, "")
            more += map(Notice, notices)
            parts.append(text.cut(self._limits.output_chars, None).rstrip())
            more += [Notice("The listing took too long, and was stopped.")] * cell.timed_out
        put = self.notices.put_files
        parts.append(self.notices.peek(more).text)
        parts.append(about_files.about_put(put, await self._masker([each.name for each in put], "python")))
        self._recorder.commit()
        return "\n".join(filter(None, parts))

    async def update_title(self, given: str | None = None) -> str:
        """Returns the title, masked with all that has been learned. A `given` one replaces it."""
        async with self._titling:
            learned, cells = self._learned(), self.cells
            if given is not None or self._title_is_of != (learned, 0 if self.title else cells):
                text = title.unmasked(self.journal, given)
                masked = await self.display.render(lambda _: self.vault.mask_as_kinds(text))
                self.title = title.store(self.journal, masked)
                self._title_is_of = learned, 0 if self.title else cells
        return self.title

    async def store_learned(self) -> None:
        await self._recorder.store_learned()
        await self.update_title()

    async def copy_to(self, target: SessionFolder) -> str:
        """Fills a fork's folder. Returns a notice, if some files are missing or incomplete."""
        notice = await self.kernels.pack_for(target)
        await self.store_learned()
        target.prepare()
        await self._packages.copy_to(target.packages)
        with self.journal.guard("copied"), self._folder.read() as source:
            self.kernels.link_checkpoints_into(target)
            self._folder.received.share_with(target.received)
            await anyio.to_thread.run_sync(source.copy_to, target.path)
        with target.read() as fork:
            title.name_fork(self.journal, fork)
        return notice and await self.display.text(notice)

    async def about_undelivered(self) -> str:
        """Names the files that closing the session would lose, for the model. It needs the session's turn."""
        if self._workspace.is_known_empty:
            return ""
        try:
            if (lost := await self.files.never_copied()).items and self.vault.is_on:
                with suppress(GatewayError):  # the words of the names then stay hidden
                    await self.kernels.ready("python")
            return about_files.about_lost(lost, await self._masker(list(lost.items), "python"))
        except GatewayError as error:
            return self.vault.mask(f"Its files could not be checked for any that were never delivered: {error}")

    async def reset(self, *, has_turn: bool) -> None:
        """Closes the kernels' files, and forgets all variables."""
        with anyio.CancelScope(shield=True):
            try:
                await self.kernels.close_files(has_turn=has_turn)
            finally:
                self.notices.note_reset()
                await self.kernels.reset()

    async def end(self) -> None:
        """Ends the kernels, and closes the journal."""
        if self._files is not None:
            await self._files.close()
        await self.kernels.end()
        try:
            await self.display.wait_until_unused()
            await self.store_learned()
        finally:
            await anyio.to_thread.run_sync(self.journal.close)

    async def _masker(self, texts: list[str], language: Language) -> Callable[[str], str]:
        """Returns what masks these names and arguments, which may have come from a file that a cell read."""
        if not texts:
            return self.vault.mask
        return await self._record_search.masker(texts, self.kernels.kernel(language), self._limits.output_chars)

    def _learned(self) -> tuple[int, int]:
        """Returns what changes whenever masking may have more to hide. The vault reads a result only when it must."""
        return self.vault.version, self.journal.last_id("exchanges")

    def _code(self) -> Iterator[str]:
        return (cell.request.code for cell in self.journal.cells())

    def _caller(self) -> str:
        return self._header().caller

    def _read_tokens(self, request: CellRequest) -> tuple[dict[str, str], dict[str, Any]]:
        """Returns the values of the tokens in a cell's code, and its context as the kernel gets it."""
        if invalid := [name for name in request.context if not _is_variable_name(name, request.language)]:
            raise SessionError(f"The keys of `context` become variables, and {invalid[0]!r} is not a valid name.")
        return self.vault.begin_cell(request.code, request.context)

    async def _prepare_for(self, request: CellRequest) -> LanguageKernel:
        """Installs a cell's packages, and returns its kernel, running."""
        if self.cells == self._header().inherited:
            self.notices.name_session()
        self.has_agent |= request.author == "agent"
        self._services.host.languages.require(request.language)
        if request.packages:
            self._folder.prepare()
            for text in await self._requests.install(in_language(request.packages, request.language), self.cells + 1):
                self.notices.add(Notice(text))
        return await self.kernels.ready(request.language)

    def _new_cell(
        self, request: CellRequest, inputs: CellInputs, client: CellClient, watcher: CellWatcher | None
    ) -> Cell:
        services, limits = self._services, self._limits
        seconds = min(request.timeout or limits.timeout, limits.max_timeout)
        if (request.timeout or 0) > seconds:
            self.notices.add(fact(f"The timeout was lowered to {seconds:g} s (limits.max_timeout)."))
        if inputs.by_person:
            self.notices.note_persons_cell(inputs.number)
        if watcher is not None:
            watcher.begin(self.display, self._record_search.hider(request.code, request.language))
        questions = CellQuestions(
            services.approvals,
            services.operators,
            client,
            self._remembered,
            session=self._header(),
            cell=inputs.number,
            seconds=services.broker.policy.ask_seconds,
        )
        on_output = watcher.add if watcher else None
        return Cell(
            request.code,
            inputs,
            seconds,
            max_pause=limits.max_timeout,
            questions=questions,
            on_output=on_output,
            read_line=watcher.read_line if watcher else None,
            pictures=self._pictures,
        )

    async def _finish(
        self, cell: Cell, kernel: LanguageKernel, watcher: CellWatcher | None, started: float, is_cancelled: bool
    ) -> CellResult:
        """Masks the output of a cell that has stopped, and records its reply. It cannot be cancelled."""
        number, budget, error = cell.inputs.number, self._limits.output_chars, cell.outputs.error
        text, blocks, notices, hide = await self._record_search.mask(cell.outputs, kernel, budget, cell.code)
        if watcher is not None:
            watcher.end_search(hide)
        shown = text.cut(budget, number)
        told, files = await self._tell(cell, kernel.spec.language, shown, notices, is_cancelled)
        self.running = None
        reply = CellReply(
            status="cancelled" if is_cancelled else _status_of(cell),
            state=told.state,
            text=shown,
            blocks=blocks,
            images=cell.outputs.images.kept,
            image_lines=cell.outputs.images.lines,
            error=excerpt(error.name, _MAX_ERROR_NAME_CHARS, self.vault.mask) if error else "",
            notices=told.text,
            remarks=told.remarks,
            tool_calls=cell.calls.counts.total(),
            was_stopped=cell.was_stopped,
            is_cut=not text.fits(budget),
            files=files,
        )
        result = CellResult(self._header().handle, number, reply, told.names_session, tuple(cell.calls.servers))
        if is_cancelled and not cell.inputs.by_person:
            self._unsent.keep(number)
        self._unsent.note_end(cell)
        self.journal.end_cell(number, time.monotonic() - started, reply, text if reply.is_cut else None)
        try:
            self._recorder.commit()
        except JournalError as failure:
            if not is_cancelled:
                if not cell.inputs.by_person:
                    self.keep_undelivered(result)
                way = f"%output {number}" if cell.inputs.notebook else f"read_output(cell={number})"
                raise JournalError(
                    f"Cell {number} ran ({reply.status}), but its reply is held back until it is on record. {failure} "
                    f"Once there is room, use {way}."
                ) from None
        return result

    async def _tell(
        self, cell: Cell, language: Language, shown: str, notices: tuple[str, ...], is_cancelled: bool
    ) -> tuple[Told, tuple[ShownFile, ...]]:
        """Returns the notices for a cell's reply, and the delivered files that its view lists."""
        quota, catalog = self.kernels.quota, self._services.broker.view(self._caller()).catalog
        context = HintContext(
            catalog,
            language,
            lambda: len(self.kernels.in_use()),
            quota is not None,
            self._services.settings.sessions.listable,
        )
        about = [
            *wording.about_cell(cell, quota, context),
            *map(Notice, (*notices, *self.vault.end_cell(shown, by_person=cell.inputs.by_person))),
        ]
        is_cut_short = cell.timed_out or cell.was_stopped or is_cancelled or isinstance(cell.outcome, Died)
        entries = list(self.journal.entries(cell.inputs.number - 1)) if is_cut_short else []
        delivered, names = self._files.end_cell() if self._files else ([], [])
        put = [] if cell.inputs.by_person or is_cancelled else self.notices.take_put_files()
        mask = await self._masker([*wording.quoted_arguments(entries), *names, *(it.name for it in put)], language)
        if effects := wording.about_effects(entries, mask):
            about.append(Notice(effects, is_routine=True))
        if cell.outputs.images.unmasked and self.vault.is_on:
            about.append(fact(wording.UNMASKED_IMAGE)._replace(is_routine=cell.inputs.notebook is not None))
        if self.vault.may_be_slow:
            with anyio.CancelScope(shield=True):
                await self.vault.prepare("\n".join(notice.text for notice in about))
        if is_cancelled and cell.inputs.by_person:
            calls = wording.about_calls(cell.calls.counts)
            self.notices.add(Notice(f"Cell {cell.inputs.number} was cancelled. {calls} {effects}".strip()))
        if cell.inputs.by_person:
            told = self.notices.tell_person(about)
        else:
            told = self.notices.worded(about) if is_cancelled else self.notices.take(about)
        if not (put or delivered):
            return told, ()
        told = told.followed_by(about_files.about_put(put, mask))
        where = about_files.about_delivered(delivered, self._services.settings.files, mask)
        told = told.followed_by(where, where if cell.inputs.by_person else about_files.for_watcher(delivered, mask))
        return told, about_files.for_view(delivered, mask) if cell.inputs.has_view else ()

    def _note_settings(self) -> None:
        """Records the settings and the gateway, for whoever wakes, exports or erases the session from elsewhere."""
        if not self._has_noted_settings:
            recorded_settings.record(
                self.journal, self._services.settings, has_config_file=self._services.config_file is not None
            )
            if endpoint := self._services.operators.endpoint:
                self.journal.set_note(HOME, endpoint.home)
            self._has_noted_settings = True

    def _close_abandoned_cell(self) -> None:
        """Ends the record of a cell that was running when its gateway was killed."""
        for cell in list(self.journal.cells(after=self.cells - 1)):
            if cell.reply is None:
                number, budget = cell.number, self._limits.output_chars
                notice = wording.about_abandoned(number, list(self.journal.entries(number - 1)))
                text = MaskedText(self.journal.so_far(number))
                told = "\n".join([self.vault.mask(notice.text), *RecordSearch.about_hidden(text.head)])
                is_cut = not text.fits(budget)
                reply = CellReply(
                    "cancelled", "lost", text.cut(budget, number), notices=told, remarks=notice.remark, is_cut=is_cut
                )
                self.journal.end_approvals(number)
                self.journal.end_cell(number, 0, reply, text if is_cut else None)
                if cell.request.author == "agent":
                    self._unsent.keep(number)
                else:
                    self.notices.add(Notice(told))
        self.journal.commit()


def _digest_of(caller: str) -> str:
    """Returns what stands for a remote caller on a host. Its name could be personal, and a kernel sees this."""
    return "" if caller == LOCAL_CALLER else hashlib.blake2b(caller.encode(), digest_size=8).hexdigest()


def _is_variable_name(name: str, language: Language) -> bool:
    if language == "python":
        return name.isidentifier() and not keyword.iskeyword(name)
    return name.replace("$", "_").isidentifier() and not _TYPESCRIPT_KEYWORDS.fullmatch(name)


def _status_of(cell: Cell) -> Status:
    if cell.timed_out:
        return "timeout"
    if isinstance(cell.outcome, Done):
        return "ok" if cell.outcome.ok else "error"
    return "died"
