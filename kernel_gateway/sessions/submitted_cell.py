"""A cell from the time that it is sent until it has a result. It belongs to its session, not to a request."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

import anyio

from kernel_gateway.errors import SessionError
from kernel_gateway.hosts.interface import Output
from kernel_gateway.journal.records import Author, CellReply
from kernel_gateway.sessions.notices.wording import about_session
from kernel_gateway.sessions.output.display import DisplayMask


@dataclass(frozen=True)
class CellResult:
    """A cell's reply, with its session's handle and its number. `is_new` says that the handle is yet to be told.

    `servers` are those whose tools the cell found or used.
    """

    session: str
    cell: int
    reply: CellReply
    is_new: bool = False
    servers: tuple[str, ...] = ()

    @property
    def notices(self) -> str:
        """The reply's notices, after the session's handle if that is new."""
        return "\n".join(filter(None, [about_session(self.session) if self.is_new else "", self.reply.notices]))


class CellWatcher(Protocol):
    """Follows a cell as it runs."""

    def begin(self, display: DisplayMask, hide: Callable[[str], str]) -> None:
        """Notes that the cell's turn has come, and takes the mask for showing its output.

        Until the cell ends, `hide` finishes the masking: it hides the words that could be a file's personal values.
        """

    def add(self, output: Output) -> None:
        """Takes output as the kernel sent it, not masked."""

    async def read_line(self, prompt: str, is_password: bool) -> str | None:
        """Asks the person for the line that `input` returns. Returns None if they can give none."""

    def end_output(self) -> None:
        """Notes that the kernel has stopped. The values in its output are now looked for, before the cell ends."""

    def end_search(self, hide: Callable[[str], str]) -> None:
        """Takes what finishes the masking from now on. It hides the words that the search could not check, if any."""


class SubmittedCell:
    """The session's task for one cell. Whoever sent the cell waits for it, and can cancel it."""

    def __init__(
        self,
        author: Author,
        work: Callable[["SubmittedCell"], Awaitable[CellResult]],
        on_end: Callable[[], None] | None = None,
    ) -> None:
        self.author = author
        self.result: CellResult | None = None
        self.failure: Exception | None = None
        self.number: int | None = None  # once it has begun
        self.promised: int | None = None  # the number that it is to get, if the model was told one before that
        self.is_told = False  # whether the model knows that it will never begin
        self._work = work
        self._on_end = on_end
        self._scope = anyio.CancelScope()
        self._ended = asyncio.Event()
        self._submitted = anyio.current_time()

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    @property
    def seconds(self) -> float:
        """How long ago it was sent."""
        return anyio.current_time() - self._submitted

    async def run(self) -> None:
        """Does the work. A failure is kept for `outcome`, since it must not end the gateway."""
        try:
            with self._scope:
                self.result = await self._work(self)
        except Exception as error:
            self.failure = error
        finally:
            self._ended.set()
            on_end = self._on_end
            del self._work, self._on_end  # they lead back here, so the cell's data would wait for the collector
            if on_end is not None:
                on_end()

    async def ended(self) -> None:
        await self._ended.wait()

    def outcome(self) -> CellResult:
        """Returns the result of a cell that has ended, or raises why there is none."""
        if self.result is None:
            raise self.failure or SessionError(f"The cell was cancelled{'' if self.number else ' before it began'}.")
        return self.result

    async def wait(self) -> CellResult:
        """Returns its `outcome` once it has ended. Cancelling the wait does not cancel the cell."""
        await self._ended.wait()
        return self.outcome()

    async def cancel(self) -> None:
        """Stops the cell, or takes it out of the queue, and waits for that. It may have its `result` all the same."""
        self._scope.cancel()
        with anyio.CancelScope(shield=True):
            await self._ended.wait()
