"""A live session's kernels, one for each language. What becomes of their variables goes into the mailbox."""

import os
from contextlib import suppress
from typing import get_args

import anyio

from kernel_gateway.errors import GatewayError, SessionError
from kernel_gateway.hosts.interface import Died, RemoteHost
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.store import SessionFolder
from kernel_gateway.sessions.kernels.chores import ChoreError, reason
from kernel_gateway.sessions.kernels.language import LanguageKernel
from kernel_gateway.sessions.kernels.requests import KernelRequests
from kernel_gateway.sessions.kernels.saves import Saves
from kernel_gateway.sessions.notices import wording
from kernel_gateway.sessions.notices.pending import PendingNotices
from kernel_gateway.sessions.recorder import Recorder
from kernel_gateway.sessions.services import Services
from kernel_gateway.sessions.workspace.remote import RemoteWorkspace
from kernel_gateway.wire.launch import Language, Quota


class KernelGroup:
    def __init__(
        self,
        services: Services,
        folder: SessionFolder,
        journal: Journal,
        recorder: Recorder,
        notices: PendingNotices,
        requests: KernelRequests,
    ) -> None:
        self._services = services
        self._folder = folder
        self._journal = journal
        self._recorder = recorder
        self._notices = notices
        self._requests = requests
        self._kernels: dict[Language, LanguageKernel] = {}
        self._is_ending = False
        is_remote = isinstance(services.host, RemoteHost)
        self._remote = RemoteWorkspace(services, folder, journal, notices, requests) if is_remote else None
        self.saves = Saves(self._kernels.values(), self._remote, recorder, notices)

    @property
    def memory(self) -> int | None:
        """Bytes, if its kernels' wardens have said."""
        return sum(kernel.memory or 0 for kernel in self._kernels.values()) or None

    def kernel(self, language: Language) -> LanguageKernel:
        if language not in self._kernels:
            self._kernels[language] = LanguageKernel(
                self._services, self._folder, self._journal, language, self._requests
            )
        return self._kernels[language]

    def in_use(self) -> list[LanguageKernel]:
        """Python's always, since it lists the workspace."""
        available = self._services.host.languages.available
        return [self.kernel(it) for it in available if it == "python" or self._journal.cell_numbers(it, after=0)]

    async def ready(self, language: Language) -> LanguageKernel:
        """With a running kernel. If that had to be started, the mailbox says what became of the variables."""
        await (kernel := self.kernel(language)).wait_if_ending()
        if not kernel.is_ready:
            if language != "python" and not self._remote and self._folder.archive.exists():
                await self.ready("python")
            await self._start(kernel)
        return kernel

    async def pack_for(self, target: SessionFolder) -> str:
        """Saves the variables, and packs the workspace. Returns a notice, if some files are missing or incomplete."""
        python = await self.ready("python")
        try:
            unfinished = [path for each in list(self._kernels.values()) for path in await each.flush_files()]
            await self.saves.everything()
            unread = self._remote.unread if self._remote else await python.pack(target.archive)
        except ChoreError as error:
            raise SessionError(f"The session could not be copied, because {error}.") from None
        return wording.about_copied_files(unread, unfinished)

    def link_into(self, target: SessionFolder) -> None:
        for name in (name for language in get_args(Language) for name in self._journal.checkpoint(language).files):
            with suppress(FileNotFoundError):  # the copy then says what it lacks, as this session would
                os.link(self._folder.path / name, target.path / name)  # it never changes
        if self._remote:
            os.link(self._folder.archive, target.archive)  # it is only ever replaced

    async def close_files(self, *, has_turn: bool = True) -> None:
        """Stops what the kernels are running and has them close their files. `reset`, `kill` or `end` must follow.

        Without the session's turn, files on a node stay there until the next save.
        """
        has_written = False

        async def close(kernel: LanguageKernel) -> None:
            nonlocal has_written
            has_written = await kernel.close_files() or has_written

        async with anyio.create_task_group() as tasks:
            for kernel in self._kernels.values():
                tasks.start_soon(close, kernel)
        if self._remote and has_written and has_turn:
            with self.saves.reporting_failure():
                await self._remote.save(self._recorder.cells)

    async def reset(self) -> None:
        kernels = [self.kernel(language) for language in get_args(Language)]
        for kernel in kernels:
            kernel.forget(self._recorder.cells)
        for kernel in kernels:
            await kernel.gone()

    def kill(self, death: Died) -> None:
        """For good: no kernel is started after this."""
        self._is_ending = True
        for kernel in self._kernels.values():
            kernel.kill(death)
        if self._remote:
            self._remote.transfer.kill(death)

    async def end(self) -> None:
        self.kill(Died("was ended"))
        for kernel in self._kernels.values():
            await kernel.gone()
        if self._remote:
            await self._remote.release()

    async def recover(self, kernel: LanguageKernel, death: Died) -> None:
        self._notices.add(wording.about_death(death, self.quota(kernel)))
        try:
            if not await self._start(kernel, is_death_told=True):
                self._notices.add(wording.about_loss(kernel.spec.language), "lost")
        except GatewayError as error:
            self._notices.add("No kernel was started in its place." + ("" if self._is_ending else f" {error}"), "lost")

    def quota(self, kernel: LanguageKernel) -> Quota | None:
        return kernel.spec.quota if self._services.host.proof else None

    async def _start(self, kernel: LanguageKernel, *, is_death_told: bool = False) -> bool:
        """Returns whether there was something to tell."""
        if self._remote and not self._is_ending:
            await self._remote.bring(self._recorder.cells)
        if self._is_ending:
            raise SessionError("The session was closed before this could run.")
        if not self._services.host.proof:
            self._notices.add(wording.UNCONFINED)
        if (recovery := await kernel.start(self._unpack)) is not None:
            text = wording.about_recovery(recovery, not self._remote or self._remote.has_writes_of(recovery.missing))
            if recovery.death is not None and not is_death_told:
                text = f"{wording.about_death(recovery.death, self.quota(kernel), ' between cells')} {text}"
            self._notices.add(text, "lost" if recovery.loaded.cell is None else "restored")
        return recovery is not None

    async def _unpack(self, kernel: LanguageKernel) -> None:
        if kernel.spec.language != "python" or self._remote or not self._folder.archive.exists():
            return
        try:
            if skipped := await kernel.unpack(self._folder.archive):
                self._notices.add(wording.about_uncopied(skipped))
            self._folder.archive.unlink()
        except BaseException as error:
            kernel.kill(Died("was stopped while it unpacked the workspace"))
            if isinstance(error, ChoreError | OSError):
                raise SessionError(f"The workspace could not be unpacked, because {reason(error)}.") from None
            raise
