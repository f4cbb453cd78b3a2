"""Carries a server's questions and progress from one request back to the cell that made it, and so to its client."""

from contextlib import AbstractContextManager
from urllib.parse import urlsplit

from mcp_types import (
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitRequestParams,
    ElicitRequestURLParams,
    ElicitResult,
    ListRootsRequest,
    ListRootsResult,
    ProgressNotificationParams,
)

from kernel_gateway.errors import CallError
from kernel_gateway.tools.context import MAX_SHOWN_CHARS, CallContext

_OUTCOMES = {"accept": "approved", "decline": "declined", "cancel": "unanswered"}


class CellOrigin:
    """The `Origin` of one request that a cell makes of a server. `label` names the request, as SERVER.TOOL."""

    def __init__(self, context: CallContext, server: str, label: str) -> None:
        self._context = context
        self._server = server
        self._label = label

    @property
    def cell(self) -> object:
        return self._context.calls

    @property
    def person(self) -> str:
        return self._context.person

    @property
    def address(self) -> str | None:
        return self._context.client.address

    @property
    def wants_progress(self) -> bool:
        return self._context.client.wants_progress

    def report(self, progress: ProgressNotificationParams) -> None:
        amount = f"{progress.progress:.10g}" + (f" of {progress.total:.10g}" if progress.total else "")
        self._context.client.report(f"{self._label}: {amount}" + (f", {progress.message}" if progress.message else ""))

    def can_answer(self, question: ElicitRequestParams) -> bool:
        return self._context.client.can_elicit(question.mode)

    async def elicit(self, question: ElicitRequestParams) -> ElicitResult:
        return await self._ask(question, f'The server "{self._server}"')

    async def invite(self, link: ElicitRequestURLParams) -> ElicitResult:
        return await self._ask(link, "The gateway")

    async def _ask(self, question: ElicitRequestParams, asker: str) -> ElicitResult:
        context = self._context
        entry = context.begin_entry(f"{self._server}.elicitation/create", {"message": question.message})
        outcome, reason = "unanswered", "its call ended first."
        try:
            if not self.can_answer(question):
                raise CallError(f"this client cannot show a {'link' if question.mode == 'url' else 'form'}.")
            answer = await context.elicit(ElicitRequest(params=self._shown(question, asker)))
            outcome, reason = _OUTCOMES[answer.action], ""
            return ElicitResult(action=answer.action, content=answer.content)
        except CallError as error:
            reason = str(error)
            warning = f"Server '{self._server}' had a question for the user, which got no answer: {reason}"
            context.calls.warn(f"question from {self._server}", warning)
            raise CallError(f"The user could not be asked: {reason}") from None
        finally:
            entry.finish(outcome, reason)

    def waiting_for_person(self) -> AbstractContextManager[None]:
        return self._context.waiting_for_person()

    async def complete_elicitation(self, elicitation_id: str) -> None:
        await self._context.client.complete_elicitation(self._own_id(elicitation_id))

    async def list_roots(self) -> ListRootsResult:
        return await self._context.client.ask(ListRootsRequest(), ListRootsResult)

    def _shown(self, question: ElicitRequestParams, asker: str) -> ElicitRequestParams:
        """Returns the question under its asker's name, and without any `_meta` that a client might act on."""
        if len(question.model_dump_json()) > MAX_SHOWN_CHARS:
            raise CallError(f"it is longer than {MAX_SHOWN_CHARS:,} characters.")
        message = f"{asker} asks:\n\n{question.message}"
        if isinstance(question, ElicitRequestFormParams):
            return ElicitRequestFormParams(message=message, requested_schema=question.requested_schema)
        if urlsplit(question.url.partition("//")[0]).scheme not in ("http", "https"):
            raise CallError("its link is not to a web page.")
        own_id = question.elicitation_id and self._own_id(question.elicitation_id)
        return ElicitRequestURLParams(message=message, url=question.url, elicitation_id=own_id)

    def _own_id(self, elicitation_id: str) -> str:
        return f"{self._server}:{elicitation_id}"
