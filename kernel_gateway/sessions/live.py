"""A session while it is awake: its journal, its vault and its kernels. Callers take turns."""

import keyword
import os
import time
from collections import Counter
from typing import Any, get_args

import anyio

from kernel_gateway.errors import CallError, GatewayError, JournalError, SessionError
from kernel_gateway.hosts.cluster.seam import RemoteHost
from kernel_gateway.hosts.seam import Died
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import Header, Reply, Request, State
from kernel_gateway.journal.store import Folder
from kernel_gateway.journal.vaults import load_vault
from kernel_gateway.sessions import notices
from kernel_gateway.sessions.cell import Cell, Watcher
from kernel_gateway.sessions.chores import ChoreError, reason
from kernel_gateway.sessions.desk import Desk
from kernel_gateway.sessions.interpreter import Interpreter
from kernel_gateway.sessions.mailbox import Mailbox
from kernel_gateway.sessions.operators import HOME, Approver
from kernel_gateway.sessions.recorder import Recorder
from kernel_gateway.sessions.remote import RemoteFiles
from kernel_gateway.sessions.replies import Answered, mask_outputs, status_of
from kernel_gateway.sessions.services import Services
from kernel_gateway.sessions.text import excerpt
from kernel_gateway.tools.origin import Ask
from kernel_gateway.wire.cells import CellInputs
from kernel_gateway.wire.chores import Chore
from kernel_gateway.wire.launch import Language, Quota

_NOTHING_TOLD: tuple[str, State] = "", "kept"
_STATUS_SECONDS = 5
_MAX_ERROR_NAME_CHARS = 200


class Live:
    def __init__(self, services: Services, folder: Folder, header: Header) -> None:
        """Blocks while it reads the journal. The folder must have been taken. No kernel starts until one is needed."""
        self.header = header
        self.journal = journal = Journal(folder.path, limit_mb=services.settings.limits.journal_mb)
        self.running: Cell | None = None
        self.has_agent = False  # whether one has run a cell since it woke
        self._has_home = False
        self._services = services
        self._folder = folder
        self._limits = services.settings.limits
        self._interpreters: dict[Language, Interpreter] = {}
        self._is_ending = False
        try:
            self.recorder = Recorder(journal, load_vault(journal, services.settings.pii, services.credentials))
            self.mailbox = Mailbox(journal, self.recorder.vault.mask)
            self.desk = Desk(services, self.recorder, folder.packages)
            self._close_abandoned_cell()
            is_remote = isinstance(services.host, RemoteHost)
            self._remote = RemoteFiles(services, folder, journal, self.mailbox, self.desk) if is_remote else None
        except BaseException:
            journal.close()
            raise

    @property
    def cells(self) -> int:
        return self.recorder.cells

    @property
    def memory(self) -> int | None:
        """Bytes, if its kernels' wardens have said."""
        return sum(interpreter.memory or 0 for interpreter in self._interpreters.values()) or None

    async def run(self, request: Request, ask: Ask | None = None, watcher: Watcher | None = None) -> Answered:
        vault, limits = self.recorder.vault, self._limits
        variables = self._variables(request.context)
        if self.cells == self.header.inherited:
            self.mailbox.add(f"Session {self.header.handle}")
        by_person = request.author == "person"
        self.has_agent |= not by_person
        self._services.host.languages.require(request.language)
        if request.packages:
            self._folder.prepare()
            for notice in await self.desk.install(request.packages, self.cells + 1):
                self.mailbox.add(notice)
        interpreter = await self.ready(request.language)
        seconds = min(request.timeout or limits.timeout, limits.max_timeout)
        inputs = CellInputs(self.cells + 1, variables, vault.values_in(request.code), by_person=by_person)
        self._note_home()
        self.journal.begin_cell(inputs.number, request, interpreter.base)
        self.recorder.cells, started, is_cancelled = inputs.number, time.monotonic(), True
        self.running = cell = Cell(request.code, inputs, seconds, limits.max_timeout)
        patience = self._services.settings.policy.ask_seconds
        cell.ask = Approver(self._services.operators, self.header, inputs.number, patience, ask).ask
        cell.watcher, self.desk.caller = watcher, self.header.caller
        if by_person:
            self.mailbox.add_persons_cell(inputs.number)
        if watcher is not None:
            watcher.begin(cell, self.recorder)
        if (request.timeout or 0) > seconds:
            self.mailbox.add(f"The timeout was lowered to {seconds:g} s (limits.max_timeout).")
        try:
            await interpreter.run(cell)
            if isinstance(cell.outcome, Died):
                await self._recover(interpreter, cell.outcome)
            is_cancelled = False
        finally:
            reply = await self._finish(cell, interpreter, started, is_cancelled)
        return Answered(self.header.handle, inputs.number, reply)

    async def status(self) -> str:
        """Its text goes the way of all output."""
        parts, more = [], []
        for interpreter in self.interpreters_in_use():
            cell = await (await self.ready(interpreter.spec.language)).chore(Chore("status"), _STATUS_SECONDS)
            text, _ = await mask_outputs(cell.outputs, self.recorder.vault, 0)
            parts.append(text.cut(self._limits.output_chars, None).rstrip())
            more += ["The listing took too long, and was stopped."] * cell.timed_out
        parts.append(self.mailbox.peek(more))
        self.recorder.commit()
        return "\n".join(filter(None, parts))

    @property
    def needs_saving(self) -> bool:
        """On a node, a process can write files at any time."""
        return bool(self._remote) or any(interpreter.needs_saving for interpreter in self._interpreters.values())

    async def save(self) -> None:
        """Raises ChoreError or JournalError."""
        await (self._remote.save(self.cells, self._save_variables) if self._remote else self._save_variables())

    async def _save_variables(self) -> None:
        for interpreter in list(self._interpreters.values()):
            await interpreter.save()

    def interpreter(self, language: Language) -> Interpreter:
        if language not in self._interpreters:
            self._interpreters[language] = Interpreter(self._services, self._folder, self.journal, language, self.desk)
        return self._interpreters[language]

    def interpreters_in_use(self) -> list[Interpreter]:
        """Python's always, since it lists the workspace."""
        available = self._services.host.languages.available
        return [self.interpreter(it) for it in available if it == "python" or self.journal.cell_numbers(it, after=0)]

    async def ready(self, language: Language) -> Interpreter:
        """With a running kernel. If that had to be started, the mailbox says what became of the variables."""
        if not (interpreter := self.interpreter(language)).is_ready:
            if language != "python" and not self._remote and self._folder.parcel.exists():
                await self.ready("python")
            await self._start(interpreter)
        return interpreter

    async def copy_to(self, target: Folder) -> str:
        """Returns a notice, if some files could not be read."""
        python = await self.ready("python")
        try:
            await self.save()
            unread = self._remote.unread if self._remote else await python.pack(target.parcel)
        except ChoreError as error:
            raise SessionError(f"The session could not be copied, because {error}.") from None
        await self.recorder.settle()
        target.prepare()
        await self.desk.packages.copy_to(target.packages)
        with self.journal.guard("copied"), self._folder.read() as source:
            for path in self._folder.checkpoints():
                os.link(path, target.path / path.name)  # it never changes
            if self._remote:
                os.link(self._folder.parcel, target.parcel)  # it is only ever replaced
            await anyio.to_thread.run_sync(source.copy_to, target.path)
        return self.recorder.mask(notices.about_uncopied(unread)) if unread else ""

    async def reset(self) -> None:
        interpreters = [self.interpreter(language) for language in get_args(Language)]
        for interpreter in interpreters:
            interpreter.forget(self.cells)
        for interpreter in interpreters:
            await interpreter.gone()

    def kill(self, death: Died) -> None:
        """For good: no kernel is started after this."""
        self._is_ending = True
        for interpreter in self._interpreters.values():
            interpreter.kill(death)
        if self._remote:
            self._remote.porter.kill(death)

    async def end(self) -> None:
        self.kill(Died("was ended"))
        for interpreter in self._interpreters.values():
            await interpreter.gone()
        if self._remote:
            await self._remote.release()
        try:
            await self.recorder.settle()
        finally:
            await anyio.to_thread.run_sync(self.journal.close)

    async def _start(self, interpreter: Interpreter, *, is_death_told: bool = False) -> bool:
        """Returns whether there was something to tell."""
        if self._remote and not self._is_ending:
            await self._remote.bring(self.cells)
        if self._is_ending:
            raise SessionError("The session was closed before this could run.")
        if not self._services.host.proof:
            self.mailbox.add(notices.UNCONFINED)
        if (recovery := await interpreter.start(self._unpack)) is not None:
            text = notices.about_recovery(recovery, not self._remote or self._remote.has_writes_of(recovery.missing))
            if recovery.death is not None and not is_death_told:
                text = f"{notices.about_death(recovery.death, self._quota(interpreter), ' between cells')} {text}"
            self.mailbox.add(text, "lost" if recovery.cell is None else "restored")
        return recovery is not None

    async def _unpack(self, interpreter: Interpreter) -> None:
        if interpreter.spec.language != "python" or self._remote or not self._folder.parcel.exists():
            return
        try:
            if skipped := await interpreter.unpack(self._folder.parcel):
                self.mailbox.add(notices.about_uncopied(skipped))
            self._folder.parcel.unlink()
        except BaseException as error:
            interpreter.kill(Died("was stopped while it unpacked the workspace"))
            if isinstance(error, ChoreError | OSError):
                raise SessionError(f"The workspace could not be unpacked, because {reason(error)}.") from None
            raise

    async def _recover(self, interpreter: Interpreter, death: Died) -> None:
        self.mailbox.add(notices.about_death(death, self._quota(interpreter)))
        try:
            if not await self._start(interpreter, is_death_told=True):
                self.mailbox.add(notices.about_loss(interpreter.spec.language), "lost")
        except GatewayError as error:
            self.mailbox.add("No kernel was started in its place." + ("" if self._is_ending else f" {error}"), "lost")

    async def _finish(self, cell: Cell, interpreter: Interpreter, started: float, is_cancelled: bool) -> Reply:
        number, budget, mask = cell.inputs.number, self._limits.output_chars, self.recorder.vault.mask
        text, blocks = await mask_outputs(cell.outputs, self.recorder.vault, budget)
        self.running = None
        if is_cancelled:
            # Its reply is never sent, and a model that knew nothing of its tool calls might repeat them.
            calls = notices.about_calls(cell.calls.counts)
            self.mailbox.add(f"Cell {number} was cancelled; read_output has what it printed. {calls}".strip())
        about = notices.about_cell(
            cell, self._quota(interpreter), self._services.broker.view(self.header.caller).python_names
        )
        is_for_model = not (is_cancelled or cell.inputs.by_person)
        told, state = self.mailbox.take(about) if is_for_model else _NOTHING_TOLD
        if cell.inputs.by_person:
            told = self.mailbox.tell_person(about)
        reply = Reply(
            status="cancelled" if is_cancelled else status_of(cell),
            state=state,
            text=text.cut(budget, number),
            blocks=blocks,
            images=cell.outputs.gallery.images,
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
                self.mailbox.add(told, state)
            if not is_cancelled:
                raise JournalError(
                    f"Cell {number} ran ({reply.status}), but its reply is held back until it is on record. {error} "
                    f"Once there is room, use read_output(cell={number})."
                ) from None
        return reply

    def _note_home(self) -> None:
        if not self._has_home and (door := self._services.operators.door):
            self.journal.set_note(HOME, door.home)
            self._has_home = True

    def _close_abandoned_cell(self) -> None:
        for cell in list(self.journal.cells(after=self.cells - 1)):
            if cell.reply is None:
                calls = Counter(entry.tool for entry in self.journal.entries(cell.number - 1) if entry.is_call)
                notice = f"The gateway ended while cell {cell.number} ran. {notices.about_calls(calls)}".strip()
                self.journal.end_cell(cell.number, 0, Reply("cancelled", "lost", "", notices=notice), None)
                self.mailbox.add(notice)
        self.journal.commit()

    def _variables(self, context: dict[str, Any]) -> Any:
        if invalid := [name for name in context if not name.isidentifier() or keyword.iskeyword(name)]:
            raise SessionError(f"The keys of `context` become variables, and {invalid[0]!r} is not a valid name.")
        try:
            return self.recorder.vault.restore_context(context)
        except CallError as error:
            raise SessionError(f"`context` was refused: {error}.") from None

    def _quota(self, interpreter: Interpreter) -> Quota | None:
        return interpreter.spec.quota if self._services.host.proof else None
