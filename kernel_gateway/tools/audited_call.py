"""One request of a cell on its way to a server: the budget, the approval and the audit entries."""

import time
from collections.abc import Awaitable, Callable, Container, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, Literal, NoReturn, TypeVar

import anyio
import msgspec

from kernel_gateway.errors import CallError
from kernel_gateway.tools.cell_origin import CellOrigin
from kernel_gateway.tools.context import CallContext, CallToApprove, Decision, OpenEntry
from kernel_gateway.tools.policy import Verdict
from kernel_gateway.tools.spans import Span, passing_on
from kernel_gateway.tools.upstreams.upstream import UnknownOutcomeError, UnsentError

Observe = Callable[[str, float], None]  # is given an outcome, and the seconds that it took
Denies = Callable[[str, str, str], bool]  # whether the present policy denies a caller a server's tool

_Step = Literal["call", "approval", "refusal", "action"]
_T = TypeVar("_T")
_OBJECTS = msgspec.json.Decoder(dict[str, Any])
_RULES: dict[Verdict, str] = {
    "ask if possible": "policy.destructive",
    "ask": "policy.ask or policy.destructive",
    "always ask": "the tool requires it",
}


class CallObservers:
    """The observers of calls and approvals.

    Each is told the server (empty if there is none such), the outcome and the seconds taken.
    """

    def __init__(self, servers: Container[str]) -> None:
        self._servers = servers
        self._observers: list[Callable[[str, str, float], None]] = []

    def add(self, observer: Callable[[str, str, float], None]) -> None:
        self._observers.append(observer)

    def of(self, server: str) -> Observe | None:
        """Returns a function that tells the observers of one server's outcomes, or None if there are no observers."""
        return partial(self._tell, server if server in self._servers else "") if self._observers else None

    def _tell(self, server: str, outcome: str, seconds: float) -> None:
        for observer in self._observers:
            observer(server, outcome, seconds)


class CallRefusedError(CallError):
    """A request was refused, and nothing was done. `outcome` is the audit log's word for why."""

    def __init__(self, outcome: str, reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome


def denied() -> CallRefusedError:
    return CallRefusedError(
        "denied",
        "it is denied by the gateway's policy, or by a client's rule that the gateway keeps. Only the person who "
        "runs the gateway can change that.",
    )


def decode(arguments: msgspec.Raw) -> dict[str, Any]:
    try:
        return _OBJECTS.decode(arguments)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise CallRefusedError("invalid", "its arguments are not a JSON object") from None


class AuditedCall:
    """Takes one request through its checks, its approval and its call, and puts each outcome in the audit log.

    `label` and `arguments` are as the kernel gave them until `resolve` has their real forms.
    """

    def __init__(self, context: CallContext, label: str, arguments: Any = None, observe: Observe | None = None) -> None:
        self._context = context
        self._observe = observe
        self.label = label
        self.arguments = arguments
        self._ending = "ok", ""
        self._last_entry: int | None = None
        self._approval: int | None = None  # the number of its entry, until another has followed that
        self._is_denied: Callable[[], bool] | None = None
        self._span: Span | None = None  # of the latest entry

    def follow_policy(self, is_denied: Callable[[], bool]) -> None:
        """Has the request refused if a reload denies it while it waits for a person or for its server."""
        self._is_denied = is_denied

    def resolve(self, *, label: str | None = None, arguments: Any = None) -> None:
        """Replaces the label or the arguments with a form that is nearer to what the server will get."""
        self.label = label or self.label
        self.arguments = self.arguments if arguments is None else arguments

    def note_error_result(self, reason: str) -> None:
        """Records the call as failed, although its result is passed on."""
        self._ending = "error", reason

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Wraps checks on the request. A CallError in the block is recorded and refuses it; passing records nothing."""
        try:
            yield
        except CallError as error:
            self._refuse(_outcome(error, "invalid"), str(error))

    async def connected(self, connecting: Awaitable[_T]) -> _T:
        """Awaits a connection to the server, and refuses the request if the server is unavailable."""
        try:
            return await connecting
        except CallError as error:  # it can quote the server
            self._refuse("unavailable", self._context.vault.admit_text(str(error)))
        except anyio.get_cancelled_exc_class():
            self._context.calls.warn(
                "connecting",
                "A call was not made, because its server was still starting.",
                advice="search_tools gives each one's status.",
            )
            raise

    async def approve(self, verdict: Verdict, budget: int) -> bool:
        """Asks a person to approve the call if the verdict calls for that, and returns whether it asked.

        The answer is recorded. Raises CallError unless it is an approval.
        """
        context = self._context
        if verdict == "allow" or (verdict == "ask if possible" and not context.client.can_elicit("form")):
            return False
        call = CallToApprove(
            self.label,
            self.arguments,
            _RULES[verdict],
            can_be_remembered=verdict != "always ask",
            is_denied=self._is_denied,
        )
        if call.can_be_remembered and context.is_approved(call.tool):
            return False
        self._require_leave(budget)  # so that nobody is asked in vain
        await self._ask(call, may_be_unattended=verdict == "ask if possible")
        return True

    async def approve_once(self, question: str, rule: str) -> None:
        """Puts a question to a person, whose answer covers only this request. Raises CallError unless they approve."""
        await self._ask(CallToApprove(self.label, self.arguments, rule, can_be_remembered=False, question=question))

    async def _ask(self, call: CallToApprove, *, may_be_unattended: bool = False) -> None:
        finish = self._begin_entry("approval")
        outcome, reason, advice = "unanswered", "it was cancelled while it waited for approval.", ""
        try:
            if (decision := await self._context.approve(call)) is not Decision.DECLINED:
                outcome, reason = "approved", "for the rest of the session" if decision is Decision.FOR_SESSION else ""
                self._approval = self._last_entry
                return
            outcome, reason = "declined", "it was declined."
            if not self._context.by_person:
                reason, advice = "the user declined it.", " Do not try it again unless they ask you to."
                if may_be_unattended:
                    advice += " (A client that runs without a person declines too, unless policy.allow names the tool.)"
        except CallError as error:
            outcome, reason = _outcome(error, outcome), str(error)
        finally:
            finish(outcome, reason)
        raise CallError(f"{self.label} was not called: {reason}{advice}")

    @contextmanager
    def calling(self, budget: int) -> Iterator[None]:
        """Counts and records the call in the block. It checks the budget and counts in one step."""
        self._require_leave(budget)
        try:
            with self.recorded("call"), passing_on(self._span) if self._span else nullcontext():
                self._context.calls.count(self.label)
                yield
        except CallError as error:
            if isinstance(error, UnsentError):
                self._context.calls.uncount(self.label)
            raise CallError(f"{self.label}: {self._context.vault.admit_text(str(error))}") from None

    @contextmanager
    def recorded(self, step: _Step = "action") -> Iterator[None]:
        """Adds an audit entry before the block, and gives it the block's outcome afterwards."""
        finish = self._begin_entry(step)
        try:
            yield
        except CallError as error:
            finish(_outcome(error, "error"), str(error))
            raise
        except BaseException as error:
            finish("unknown", "cancelled" if isinstance(error, anyio.get_cancelled_exc_class()) else "gateway fault")
            raise
        finish(*self._ending)

    def origin(self, server: str) -> CellOrigin:
        """Returns the way back to the cell, for the server that is about to get the request."""
        self._context.calls.note_servers(server)
        return CellOrigin(self._context, server, self.label)

    def open_entry(self) -> OpenEntry:
        """Adds an entry to the audit log, which names its approval's if there was one."""
        entry = self._context.begin_entry(self.label, self.arguments, self._approval)
        self._approval, self._last_entry = None, entry.number
        return entry

    def _begin_entry(self, step: _Step) -> Callable[[str, str], None]:
        """Adds an entry to the audit log. Returns a function that takes its outcome, and what to say of that."""
        entry, started = self.open_entry(), time.monotonic()
        self._span = span = (parent := self._context.client.span) and self._begin_span(parent, step)

        def finish(outcome: str, detail: str) -> None:
            if span is not None:
                span.end(outcome)
            if self._observe is not None:
                self._observe(outcome, time.monotonic() - started)
            entry.finish(outcome, detail)

        return finish

    def _begin_span(self, cell: Span, step: _Step) -> Span:
        """Begins a step's span. A refusal's does not have the label, which can be any text that the cell gave."""
        if step == "refusal":
            return cell.child(step, {})
        return cell.child(f"{step} {self.label}", {"gen_ai.tool.name": self.label}, is_outgoing=step == "call")

    def _require_leave(self, budget: int) -> None:
        if self._is_denied is not None and self._is_denied():
            self._refuse("denied", str(denied()))
        if self._context.calls.counts.total() >= budget:
            self._refuse(
                "over_budget", f"this cell has used up its budget of {budget} tool calls (policy.max_calls_per_cell)."
            )

    def _refuse(self, outcome: str, reason: str) -> NoReturn:
        self._begin_entry("refusal")(outcome, reason)
        raise CallError(f"{self.label} was not called: {reason}") from None


def _outcome(error: CallError, otherwise: str) -> str:
    if isinstance(error, CallRefusedError):
        return error.outcome
    if isinstance(error, UnsentError):
        return "unavailable"
    return "unknown" if isinstance(error, UnknownOutcomeError) else otherwise
