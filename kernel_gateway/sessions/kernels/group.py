"""A live session's kernels, one for each language. What becomes of their variables goes into the mailbox."""

import os
from contextlib import suppress
from typing import get_args

import anyio

from kernel_gateway.errors import GatewayError, SessionError
from kernel_gateway.hosts.interface import Died, RemoteHost
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.store import Folder
from kernel_gateway.sessions.kernels.chores import ChoreError, reason
from kernel_gateway.sessions.kernels.language import Interpreter
from kernel_gateway.sessions.kernels.requests import Desk
from kernel_gateway.sessions.kernels.saves import Saves
from kernel_gateway.sessions.notices import wording
from kernel_gateway.sessions.notices.pending import Mailbox
from kernel_gateway.sessions.recorder import Recorder
from kernel_gateway.sessions.services import Services
from kernel_gateway.sessions.workspace.remote import RemoteFiles
from kernel_gateway.wire.launch import Language, Quota


class Kernels:
    def __init__(
        self, services: Services, folder: Folder, journal: Journal, recorder: Recorder, mailbox: Mailbox, desk: Desk
    ) -> None:
        self._services = services
        self._folder = folder
        self._journal = journal
        self._recorder = recorder
        self._mailbox = mailbox
        self._desk = desk
        self._interpreters: dict[Language, Interpreter] = {}
        self._is_ending = False
        is_remote = isinstance(services.host, RemoteHost)
        self._remote = RemoteFiles(services, folder, journal, mailbox, desk) if is_remote else None
        self.saves = Saves(self._interpreters.values(), self._remote, recorder, mailbox)

    @property
    def memory(self) -> int | None:
        """Bytes, if its kernels' wardens have said."""
        return sum(interpreter.memory or 0 for interpreter in self._interpreters.values()) or None

    def interpreter(self, language: Language) -> Interpreter:
        if language not in self._interpreters:
            self._interpreters[language] = Interpreter(
                self._services, self._folder, self._journal, language, self._desk
            )
        return self._interpreters[language]

    def in_use(self) -> list[Interpreter]:
        """Python's always, since it lists the workspace."""
        available = self._services.host.languages.available
        return [self.interpreter(it) for it in available if it == "python" or self._journal.cell_numbers(it, after=0)]

    async def ready(self, language: Language) -> Interpreter:
        """With a running kernel. If that had to be started, the mailbox says what became of the variables."""
        await (interpreter := self.interpreter(language)).wait_if_ending()
        if not interpreter.is_ready:
            if language != "python" and not self._remote and self._folder.parcel.exists():
                await self.ready("python")
            await self._start(interpreter)
        return interpreter

    async def pack_for(self, target: Folder) -> str:
        """Saves the variables, and packs the workspace. Returns a notice, if some files are missing or incomplete."""
        python = await self.ready("python")
        try:
            unfinished = [path for each in list(self._interpreters.values()) for path in await each.flush_files()]
            await self.saves.everything()
            unread = self._remote.unread if self._remote else await python.pack(target.parcel)
        except ChoreError as error:
            raise SessionError(f"The session could not be copied, because {error}.") from None
        return wording.about_copied_files(unread, unfinished)

    def link_into(self, target: Folder) -> None:
        for name in (name for language in get_args(Language) for name in self._journal.checkpoint(language).files):
            with suppress(FileNotFoundError):  # the copy then says what it lacks, as this session would
                os.link(self._folder.path / name, target.path / name)  # it never changes
        if self._remote:
            os.link(self._folder.parcel, target.parcel)  # it is only ever replaced

    async def close_files(self, *, has_turn: bool = True) -> None:
        """Stops what the kernels are running and has them close their files. `reset`, `kill` or `end` must follow.

        Without the session's turn, files on a node stay there until the next save.
        """
        has_written = False

        async def close(interpreter: Interpreter) -> None:
            nonlocal has_written
            has_written = await interpreter.close_files() or has_written

        async with anyio.create_task_group() as tasks:
            for interpreter in self._interpreters.values():
                tasks.start_soon(close, interpreter)
        if self._remote and has_written and has_turn:
            with self.saves.reporting_failure():
                await self._remote.save(self._recorder.cells)

    async def reset(self) -> None:
        interpreters = [self.interpreter(language) for language in get_args(Language)]
        for interpreter in interpreters:
            interpreter.forget(self._recorder.cells)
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

    async def recover(self, interpreter: Interpreter, death: Died) -> None:
        self._mailbox.add(wording.about_death(death, self.quota(interpreter)))
        try:
            if not await self._start(interpreter, is_death_told=True):
                self._mailbox.add(wording.about_loss(interpreter.spec.language), "lost")
        except GatewayError as error:
            self._mailbox.add("No kernel was started in its place." + ("" if self._is_ending else f" {error}"), "lost")

    def quota(self, interpreter: Interpreter) -> Quota | None:
        return interpreter.spec.quota if self._services.host.proof else None

    async def _start(self, interpreter: Interpreter, *, is_death_told: bool = False) -> bool:
        """Returns whether there was something to tell."""
        if self._remote and not self._is_ending:
            await self._remote.bring(self._recorder.cells)
        if self._is_ending:
            raise SessionError("The session was closed before this could run.")
        if not self._services.host.proof:
            self._mailbox.add(wording.UNCONFINED)
        if (recovery := await interpreter.start(self._unpack)) is not None:
            text = wording.about_recovery(recovery, not self._remote or self._remote.has_writes_of(recovery.missing))
            if recovery.death is not None and not is_death_told:
                text = f"{wording.about_death(recovery.death, self.quota(interpreter), ' between cells')} {text}"
            self._mailbox.add(text, "lost" if recovery.loaded.cell is None else "restored")
        return recovery is not None

    async def _unpack(self, interpreter: Interpreter) -> None:
        if interpreter.spec.language != "python" or self._remote or not self._folder.parcel.exists():
            return
        try:
            if skipped := await interpreter.unpack(self._folder.parcel):
                self._mailbox.add(wording.about_uncopied(skipped))
            self._folder.parcel.unlink()
        except BaseException as error:
            interpreter.kill(Died("was stopped while it unpacked the workspace"))
            if isinstance(error, ChoreError | OSError):
                raise SessionError(f"The workspace could not be unpacked, because {reason(error)}.") from None
            raise
