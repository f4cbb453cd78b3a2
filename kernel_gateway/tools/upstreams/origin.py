"""What the upstream client needs to know of the cell that a request is made for."""

from contextlib import AbstractContextManager
from typing import Protocol

from mcp_types import (
    ElicitRequestParams,
    ElicitRequestURLParams,
    ElicitResult,
    ListRootsResult,
    ProgressNotificationParams,
)


class Origin(Protocol):
    """The cell that a request is made for. A server's questions and progress go back to it."""

    @property
    def cell(self) -> object:
        """The same object for all requests of one cell."""

    @property
    def person(self) -> str:
        """The same text for all requests whose questions are known to reach the same person."""

    @property
    def address(self) -> str | None:
        """The address at which the cell's client reaches the gateway over HTTP, if it does."""

    @property
    def wants_progress(self) -> bool: ...

    def report(self, progress: ProgressNotificationParams) -> None: ...

    def can_answer(self, question: ElicitRequestParams) -> bool: ...

    async def elicit(self, question: ElicitRequestParams) -> ElicitResult:
        """Puts a server's question to the person. Raises CallError if no answer can be had."""

    async def invite(self, link: ElicitRequestURLParams) -> ElicitResult:
        """Shows the person one of the gateway's own pages, as `elicit` does but in the gateway's name."""

    def waiting_for_person(self) -> AbstractContextManager[None]:
        """Stops the cell's clock for the block."""

    async def complete_elicitation(self, elicitation_id: str) -> None:
        """Tells the client that the person has finished at the URL that a question gave."""

    async def list_roots(self) -> ListRootsResult:
        """Asks the cell's client for its roots. Raises CallError if it does not give them."""
