"""A session's cells, from when they are sent until the model knows how they ended, however many requests that takes."""

import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

import anyio
from anyio.abc import TaskGroup

from kernel_gateway.config.settings import Limits
from kernel_gateway.errors import GatewayError, JournalError, SessionError
from kernel_gateway.journal.records import CellRecord, CellRequest
from kernel_gateway.journal.session_folder import SessionFolder
from kernel_gateway.sessions.awake import AwakeSession, RunningCell, SoFar
from kernel_gateway.sessions.cell_queue import CellQueue
from kernel_gateway.sessions.notices import wording
from kernel_gateway.sessions.notices.notice import Notice
from kernel_gateway.sessions.submitted_cell import CellResult, CellWatcher, SubmittedCell
from kernel_gateway.sessions.unsent_output import Piece, has_untold
from kernel_gateway.tools.context import NO_CLIENT, CellClient

logger = logging.getLogger(__name__)

_RECORD_SECONDS = 1
_RECORDED_CHARS_PER_SECOND = 100_000  # so that masking a long output again and again takes little of a core


class SessionAccess(NamedTuple):
    """The ways into a session: as it is now, with a turn to run a cell, or only for its journal and vault."""

    awake: Callable[[], AwakeSession | None]
    turn: Callable[[], AbstractAsyncContextManager[AwakeSession]]
    opened: Callable[[], AbstractAsyncContextManager[AwakeSession]]


class SessionCells:
    """Runs one session's cells in order, and keeps what the model has not had of those that outlast their requests."""

    def __init__(self, limits: Limits, tasks: TaskGroup, folder: SessionFolder, session: SessionAccess) -> None:
        self.queue = CellQueue()
        self.outlasting: set[SubmittedCell] = set()
        self.first_notice = ""  # for the next cell's reply
        self._limits = limits
        self._tasks = tasks
        self._folder = folder
        self._session = session

    def submit(
        self,
        request: CellRequest,
        client: CellClient = NO_CLIENT,
        watcher: CellWatcher | None = None,
        on_end: Callable[[], None] | None = None,
    ) -> SubmittedCell:
        """Queues a cell. It runs in the session's own task, whether or not anyone waits for it."""
        run = SubmittedCell(request.author, partial(self._run, request, client, watcher), on_end)
        self._tasks.start_soon(run.run)
        self.queue.add(run)
        return run

    def number_of(self, run: SubmittedCell) -> int:
        """Returns the number of a cell that has not ended. One that has not begun is promised its number."""
        if run.number is None and run.promised is None:
            with nullcontext(self._awake.journal) if self._awake else self._folder.read() as journal:
                self.queue.promise(run, journal.latest()[0])
            if self._awake:
                self._awake.unrun.reserve(self.queue.last_promised)
        return run.number or run.promised or 0

    async def take_so_far(self, run: SubmittedCell) -> SoFar:
        """Returns a cell's output that the model has not had, and what the cell is doing."""
        awake = self._awake
        if awake and (cell := awake.running):
            if cell.inputs.number == run.number:
                return await awake.take_so_far(cell)
            if run.number is None:
                return SoFar(Piece(), [f"is queued behind cell {cell.inputs.number}, which {wording.doing(cell)}"])
        if run.number is not None:
            return SoFar(Piece(), ["is ending."])
        if (ahead := next(iter(self.queue), run)) is not run:
            return SoFar(Piece(), [f"is queued behind cell {self.number_of(ahead)}, which has not ended."])
        return SoFar(Piece(), ["has not begun: its packages or its session are still being loaded."])

    async def look_at(self, number: int) -> RunningCell | None:
        """Returns what a cell has shown, if it is running. It takes nothing that the model has yet to get."""
        if (awake := self._awake) and (cell := awake.running) and cell.inputs.number == number:
            return await awake.look_at(cell)
        return None

    def recorded(self, number: int) -> CellRecord | None:
        """Returns a cell's record, without waking the session."""
        with nullcontext(self._awake.journal) if self._awake else self._folder.read() as journal:
            journal.commit()  # a reply may have been held back
            return journal.cell(number)

    def entry_counts(self, number: int) -> dict[str, int]:
        """Returns how often each name is among a cell's entries in the audit log, without waking the session."""
        with nullcontext(self._awake.journal) if self._awake else self._folder.read() as journal:
            return journal.entry_counts(number)

    async def audit(self, cell: int | None, action: str, details: dict[str, Any], outcome: str) -> None:
        """Puts in the audit log what a person did about a cell. Raises GatewayError if it cannot."""
        async with self._session.opened() as awake:
            awake.audit(cell, action, details, outcome)

    def let_outlast(self, run: SubmittedCell) -> None:
        """Keeps a cell's output for later requests, and on record as it runs, in case the gateway is killed."""
        if run not in self.outlasting and not run.has_ended:
            self.outlasting.add(run)
            self._tasks.start_soon(self._record, run)
            if self._awake and run.number is not None:
                self._awake.keep_unsent(run.number)

    async def take_ending(self, cell: int | None, result: CellResult | None = None) -> CellResult:
        """Returns an ended cell's result, with only the output that the model has not had. Raises SessionError.

        By default it is the first cell whose ending the model knows nothing of, or else the last that it has not read.
        """
        self._folder.note_use()
        if cell and (run := self.queue.unrun().get(cell)):
            run.is_told = True
            raise SessionError(wording.about_unrun(cell, run.failure))
        async with self._session.opened() as awake:
            return awake.take_ending(cell, result)

    def keep_undelivered(self, run: SubmittedCell) -> None:
        """Keeps an ended cell's reply for `take_news` and `take_ending`."""
        if self._awake and run.result:
            self._awake.keep_undelivered(run.result)

    async def take_news(self) -> list[Notice]:
        """Returns what became of the cells whose replies the model never got, and counts that as told."""
        news = []
        with suppress(GatewayError):  # it has been closed, or another gateway has it
            if awake := self._awake:
                news = awake.take_news()
            elif self._has_news_on_record():
                async with self._session.opened() as awake:
                    news = awake.take_news()
        for number, run in self.queue.unrun().items():
            news += [Notice(wording.about_unrun(number, run.failure))] * (not run.is_told)
            run.is_told = True
        return news

    def record_unrun(self, awake: AwakeSession, before: int | None) -> None:
        """Puts on record the cells that were promised numbers below `before`, or any, and will never begin."""
        for number, run in self.queue.take_unrun(before).items():
            awake.unrun.record(number, wording.about_unrun(number, run.failure), is_told=run.is_told)
            run.is_told = True
        awake.unrun.reserve(self.queue.last_promised)

    async def _run(
        self, request: CellRequest, client: CellClient, watcher: CellWatcher | None, run: SubmittedCell
    ) -> CellResult:
        def begin(number: int) -> None:
            run.number = number
            if run in self.outlasting:
                awake.keep_unsent(number)

        try:
            async with self._session.turn() as awake:
                if self.first_notice:
                    awake.notices.add(Notice(self.first_notice))
                    self.first_notice = ""
                if self.queue.last_promised:
                    self.record_unrun(awake, run.promised)
                if request.author == "agent":
                    awake.require_losses_told()
                await awake.saves.before_cell(may_be_long=(request.timeout or 0) > self._limits.timeout)
                return await awake.run(request, client, watcher, begin)
        finally:
            self.queue.remove(run)

    def _has_news_on_record(self) -> bool:
        with self._folder.read() as journal:
            return has_untold(journal)

    async def _record(self, run: SubmittedCell) -> None:
        chars = 0
        try:
            while not run.has_ended:
                with anyio.move_on_after(max(_RECORD_SECONDS, chars / _RECORDED_CHARS_PER_SECOND)):
                    await run.ended()
                if (awake := self._awake) and (cell := awake.running) and cell.inputs.number == run.number:
                    with suppress(JournalError):  # the cell's own ending says so
                        chars = await awake.record_so_far(cell)
        except Exception as error:
            logger.error("Recording a running cell failed with %s", type(error).__name__)  # it could quote the output
        finally:
            self.outlasting.remove(run)

    @property
    def _awake(self) -> AwakeSession | None:
        return self._session.awake()
