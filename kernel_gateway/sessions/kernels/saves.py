"""Saves a live session's variables in two stages: the small ones soon after each cell, and all as time allows."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import anyio

from kernel_gateway.errors import GatewayError
from kernel_gateway.sessions.kernels.chores import ChoreError
from kernel_gateway.sessions.kernels.language import LanguageKernel
from kernel_gateway.sessions.kernels.pacing import Pacing
from kernel_gateway.sessions.notices import wording
from kernel_gateway.sessions.notices.notice import fact
from kernel_gateway.sessions.notices.pending import PendingNotices
from kernel_gateway.sessions.recorder import Recorder
from kernel_gateway.sessions.workspace.interface import Workspace

logger = logging.getLogger(__name__)

_MUCH_BYTES = 2**25


class Saves:
    """Saves the variables of a session's kernels. Call its methods only while the session's turn is held."""

    def __init__(
        self, kernels: Collection[LanguageKernel], workspace: Workspace, recorder: Recorder, notices: PendingNotices
    ) -> None:
        """Starts with nothing to save. `kernels` is a view that shows those added later."""
        self._kernels = kernels
        self._workspace = workspace
        self._recorder = recorder
        self._notices = notices
        self._pacing = Pacing()

    @property
    def is_needed(self) -> bool:
        """Whether anything may be unsaved. Files always may, since a process can write them at any time."""
        return self._workspace.is_saved_with_variables or any(kernel.needs_saving for kernel in self._kernels)

    @property
    def is_outdated(self) -> bool:
        """Whether `everything` has work to do. Threads can change variables that have been saved."""
        return self.is_needed or any(kernel.has_threads for kernel in self._kernels)

    @property
    def may_be_prompt(self) -> bool:
        """Whether to call `promptly` after a cell, since that is likely to save all there is in a moment."""
        if self._workspace.is_saved_with_variables or not self._pacing.allows_prompt:
            return False
        unsaved = [kernel for kernel in self._kernels if kernel.needs_saving]
        return bool(unsaved) and all(kernel.saves_quickly for kernel in unsaved)

    @property
    def has_slow_work(self) -> bool:
        """Whether variables or tool results are still to be stored, which a run of cells should not meet."""
        return self.is_outdated or self._recorder.has_unlearned

    def due(self, last_used: float) -> float:
        """Returns when to call `when_quiet` again, if the session stays quiet."""
        return self._pacing.whole_due(last_used)

    async def everything(self) -> None:
        """Saves all variables. Raises ChoreError or JournalError."""
        await self._small()
        await self._whole(again=True)

    async def promptly(self) -> None:
        """Saves the small variables, and leaves any others to `everything`. Raises ChoreError or JournalError."""
        self._pacing.note_prompt(anyio.current_time())
        await self._small()
        if not self.is_needed:
            self._pacing.note_whole(now := anyio.current_time(), now, is_saved=True)

    async def when_quiet(self) -> None:
        """Saves the small variables, and all if that is due. Raises ChoreError or JournalError."""
        self._pacing.note_quiet()
        await self._small()
        if self._pacing.is_rested(anyio.current_time()):
            await self._whole()

    async def before_cell(self, *, may_be_long: bool) -> None:
        """Makes the cell wait for a save that cells have put off for too long, and warns if that is not enough.

        Nothing is saved while a cell runs, so one that may be long waits for the small variables in any case.
        """
        pacing, has_failed = self._pacing, False
        with self.reporting_failure():
            if may_be_long or pacing.is_small_overdue(anyio.current_time()):
                await self._small()
            if seconds := pacing.hold_seconds(started := anyio.current_time()):
                with anyio.move_on_after(seconds) as hold:
                    await self.everything()
                if has_failed := hold.cancelled_caught:
                    pacing.note_whole(started, anyio.current_time(), is_saved=False)
        if self.is_needed and pacing.take_warning(anyio.current_time(), has_failed=has_failed):
            for kernel in self._kernels:
                if kernel.needs_saving:
                    self._notices.add(fact(wording.about_lag(kernel.checkpoint, kernel.spec.language)))
        pacing.note_cell(anyio.current_time())

    @contextmanager
    def reporting_failure(self) -> Iterator[None]:
        """Turns any failure of a save into a warning, since it must not cost a cell, a session or the gateway."""
        try:
            yield
            return
        except ChoreError as error:
            why = f"because {error}."
        except GatewayError as error:
            why = f"for this reason: {error}"
        except Exception as error:
            logger.error("A save failed with %s", type(error).__name__)  # its message could quote data
            why = "because of a fault in the gateway."
        self._notices.add(fact(f"Warning: the variables could not be saved against a crash, {why}"))

    async def _small(self) -> None:
        started, is_saved = anyio.current_time(), False
        try:
            for kernel in list(self._kernels):
                await kernel.save_small(is_final=not self._workspace.is_saved_with_variables)
            is_saved = True
        finally:
            self._pacing.note_small(started, anyio.current_time(), is_saved=is_saved)

    async def _whole(self, *, again: bool = False) -> None:
        started, written = anyio.current_time(), self._bytes_written()
        try:
            await self._workspace.save(self._recorder.cells, lambda: self._variables(again=again))
        except Exception:
            self._pacing.note_whole(started, anyio.current_time(), is_saved=False)
            raise
        wrote_much = self._bytes_written() - written > _MUCH_BYTES
        self._pacing.note_whole(started, anyio.current_time(), is_saved=True, wrote_much=wrote_much)

    async def _variables(self, *, again: bool) -> bool:
        """Saves all variables, and returns whether any needed that."""
        before = [(kernel, kernel.checkpoint) for kernel in self._kernels]
        for kernel, _ in before:
            await kernel.save_all(again=again)
        return any(kernel.checkpoint is not checkpoint for kernel, checkpoint in before)

    def _bytes_written(self) -> int:
        return sum(kernel.bytes_written for kernel in self._kernels)
