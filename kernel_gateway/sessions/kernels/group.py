"""An awake session's kernels, one for each language. What becomes of their variables is told in notices."""

import os
from contextlib import suppress
from functools import partial
from typing import get_args

import anyio
from msgspec.structs import replace

from kernel_gateway.errors import GatewayError, SessionError
from kernel_gateway.hosts.interface import Died, KernelHost
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.sessions.kernels.chores import ChoreError
from kernel_gateway.sessions.kernels.language import LanguageKernel
from kernel_gateway.sessions.kernels.requests import KernelRequestHandler
from kernel_gateway.sessions.kernels.saves import Saves
from kernel_gateway.sessions.notices import wording
from kernel_gateway.sessions.notices.notice import fact
from kernel_gateway.sessions.recorder import Recorder
from kernel_gateway.sessions.workspace.interface import Workspace, WorkspaceOwner
from kernel_gateway.wire.launch import Language, Quota


class KernelGroup:
    """Starts a session's kernels as they are needed, in its workspace, and ends them."""

    def __init__(
        self,
        host: KernelHost,
        owner: WorkspaceOwner,
        workspace: Workspace,
        recorder: Recorder,
        requests: KernelRequestHandler,
    ) -> None:
        self._host = host
        self._owner = owner
        self._journal = owner.journal
        self._notices = owner.notices
        self._workspace = workspace
        self._recorder = recorder
        self._requests = requests
        self._kernels: dict[Language, LanguageKernel] = {}
        self._is_ending = False
        self.saves = Saves(self._kernels.values(), workspace, recorder, owner.notices)

    @property
    def memory(self) -> int | None:
        """The bytes that the kernels use, if their wardens have said."""
        return sum(kernel.memory or 0 for kernel in self._kernels.values()) or None

    @property
    def quota(self) -> Quota | None:
        """Each kernel's limits, or None if kernels are not confined."""
        return self._owner.spec.quota if self._host.is_confined else None

    @property
    def are_ready(self) -> bool:
        """Whether each kernel that is in use is running."""
        return all(kernel.is_ready for kernel in self.in_use())

    def kernel(self, language: Language) -> LanguageKernel:
        """Returns a language's kernel, which may not be running."""
        if language not in self._kernels:
            owner, is_confined = self._owner, self._host.is_confined
            spec = replace(owner.spec, language=language)
            self._kernels[language] = LanguageKernel(
                spec, owner.starter, owner.folder, owner.journal, self._requests, is_confined=is_confined
            )
        return self._kernels[language]

    def in_use(self) -> list[LanguageKernel]:
        """Returns the kernels of the languages that have run a cell, and always Python's, which lists the workspace."""
        available = self._host.languages.available
        return [self.kernel(it) for it in available if it == "python" or self._journal.cell_numbers(it, after=0)]

    async def ready(self, language: Language) -> LanguageKernel:
        """Returns a language's kernel, running. If it had to be started, a notice says what became of the variables."""
        await (kernel := self.kernel(language)).wait_if_ending()
        if not kernel.is_ready:
            if language != "python" and self._workspace.needs_python_first:
                await self.ready("python")
            await self._start(kernel)
        return kernel

    async def pack_for(self, target: SessionFolder) -> str:
        """Saves the variables, and gives a fork the files. Returns a notice, if some are missing or incomplete."""
        python = await self.ready("python")
        try:
            unfinished = [path for each in list(self._kernels.values()) for path in await each.flush_files()]
            await self.saves.everything()
            with self._journal.guard("copied"):
                unread = await self._workspace.copy_to(target, python)
        except ChoreError as error:
            raise SessionError(f"The session could not be copied, because {error}.") from None
        return wording.about_copied_files(unread, unfinished)

    def link_checkpoints_into(self, target: SessionFolder) -> None:
        """Shares the checkpoints' files with a fork. They never change."""
        for name in (name for language in get_args(Language) for name in self._journal.checkpoint(language).files):
            with suppress(FileNotFoundError):  # the copy then says what it lacks, as this session would
                os.link(self._owner.folder.path / name, target.path / name)

    async def close_files(self, *, has_turn: bool = True) -> None:
        """Stops what the kernels are running and has them close their files. `reset`, `kill` or `end` must follow.

        Without the session's turn, the workspace is not saved afterwards.
        """
        has_written = False

        async def close(kernel: LanguageKernel) -> None:
            nonlocal has_written
            has_written = await kernel.close_files() or has_written

        async with anyio.create_task_group() as tasks:
            for kernel in self._kernels.values():
                tasks.start_soon(close, kernel)
        if has_written and has_turn:
            with self.saves.reporting_failure():
                await self._workspace.save(self._recorder.cells)

    async def reset(self) -> None:
        """Ends the kernels, and erases their checkpoints."""
        kernels = [self.kernel(language) for language in get_args(Language)]
        for kernel in kernels:
            kernel.forget(self._recorder.cells)
        for kernel in kernels:
            await kernel.gone()

    def kill(self, death: Died) -> None:
        """Kills the kernels for good: none is started after this."""
        self._is_ending = True
        for kernel in self._kernels.values():
            kernel.kill(death)
        self._workspace.kill(death)

    async def end(self) -> None:
        """Kills the kernels, waits until they are gone, and closes the workspace."""
        self.kill(Died("was ended"))
        for kernel in self._kernels.values():
            await kernel.gone()
        await self._workspace.close()

    async def recover(self, kernel: LanguageKernel, death: Died) -> None:
        """Replaces a kernel that died during a cell, and adds notices of what was lost."""
        self._notices.add(wording.about_death(death, self.quota))
        try:
            if not await self._start(kernel, is_death_told=True):
                self._notices.add(fact(wording.about_loss(kernel.spec.language), state="lost"))
        except GatewayError as error:
            why = "" if self._is_ending else f" {error}"
            self._notices.add(fact(f"No kernel was started in its place.{why}", state="lost"))

    async def _start(self, kernel: LanguageKernel, *, is_death_told: bool = False) -> bool:
        """Starts a kernel from its checkpoint. Returns whether there was something to tell of its variables."""
        if not self._is_ending:
            for text in await self._requests.refit_packages():
                self._notices.add(fact(text))
            await self._workspace.before_kernel_start(self._recorder.cells)
        if self._is_ending:
            raise SessionError("The session was closed before this could run.")
        if not self._host.is_confined:
            self._notices.add(wording.UNCONFINED)
        place_files = partial(self._workspace.after_python_start, kernel) if kernel.spec.language == "python" else None
        if (recovery := await kernel.start(place_files)) is not None:
            text = wording.about_recovery(recovery, self._workspace.has_writes_of(recovery.missing))
            if recovery.death is not None and not is_death_told:
                self._notices.add(wording.about_death(recovery.death, self.quota, " between cells"))
            notice = fact(text, state="lost" if recovery.loaded.cell is None else "restored")
            self._notices.add_restore(notice, recovery.language, is_whole=recovery.is_whole)
        return recovery is not None
