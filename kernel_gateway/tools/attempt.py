"""One request of a cell on its way to a server: the budget, the approval and the audit entries."""

from collections import Counter
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

import anyio
import msgspec

from kernel_gateway.errors import CallError
from kernel_gateway.tools.origin import Approval, Origin
from kernel_gateway.tools.upstreams.upstream import UnknownOutcomeError, UnsentError

_T = TypeVar("_T")
_OBJECTS = msgspec.json.Decoder(dict[str, Any])
_REPR_STARTS = ("{'", "[{'", "['", "[(")


class RefusalError(CallError):
    """Nothing was done. `outcome` is the audit log's word for why."""

    def __init__(self, outcome: str, reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome


def denied() -> RefusalError:
    return RefusalError("denied", "it is denied by the gateway's policy. Only the user can change that.")


def decode(arguments: msgspec.Raw) -> dict[str, Any]:
    try:
        return _OBJECTS.decode(arguments)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise RefusalError("invalid", "its arguments are not a JSON object") from None


class Attempt:
    """`label` and `arguments` are as the kernel gave them until their real forms are known."""

    def __init__(self, origin: Origin, label: str, arguments: Any = None) -> None:
        self._origin = origin
        self.label = label
        self.arguments = arguments
        self.outcome = "ok"

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Puts the attempt on record only if it gets no further."""
        try:
            yield
        except CallError as error:
            self._refuse(_outcome(error, "invalid"), str(error))

    async def connected(self, connecting: Awaitable[_T]) -> _T:
        try:
            return await connecting
        except CallError as error:  # it can quote the server
            self._refuse("unavailable", self._origin.vault.admit_text(str(error)))
        except anyio.get_cancelled_exc_class():
            self._origin.record.warnings["connecting"] = (
                "A call was not made, because its server was still starting. search_tools gives each one's status."
            )
            raise

    async def approve(self, budget: int) -> None:
        self._require_room(budget)  # so that nobody is asked in vain
        finish = self._origin.audit(self.label, self.arguments)
        outcome, reason = "unanswered", "it was cancelled while it waited for approval."
        try:
            if await self._origin.ask(Approval(self.label, self.arguments)):
                outcome, reason = "approved", ""
                return
            outcome, reason = "declined", "the user declined it. Do not try it again unless they ask you to."
        except CallError as error:
            reason = str(error)
        finally:
            finish(outcome, reason)
        raise CallError(f"{self.label} was not called: {reason}")

    @contextmanager
    def calling(self, budget: int) -> Iterator[None]:
        """Nothing is awaited between the check and the count, so concurrent calls cannot overspend."""
        self._require_room(budget)
        try:
            with self.recorded():
                self._origin.record.counts[self.label] += 1
                yield
        except CallError as error:
            if isinstance(error, UnsentError):
                self._origin.record.counts -= Counter([self.label])
            raise CallError(f"{self.label}: {self._origin.vault.admit_text(str(error))}") from None

    @contextmanager
    def recorded(self) -> Iterator[None]:
        finish = self._origin.audit(self.label, self.arguments)
        try:
            yield
        except CallError as error:
            finish(_outcome(error, "error"), str(error))
            raise
        except BaseException as error:
            finish("unknown", "cancelled" if isinstance(error, anyio.get_cancelled_exc_class()) else "gateway fault")
            raise
        finish(self.outcome, "")

    def returned(self, value: Any) -> None:
        """Some servers send `str(rows)`, which prints just as the rows would. A session is told of that once."""
        origin = self._origin
        is_repr = isinstance(value, str) and value.startswith(_REPR_STARTS) and value.endswith(("]", "}"))
        if is_repr and origin.language == "python" and origin.shapes.seen(self.label) is None:
            origin.record.warnings[f"text from {self.label}"] = (
                f"Hint: {self.label} returns a string in Python's notation; ast.literal_eval makes data of it."
            )
        origin.shapes.note(self.label, value)

    def _require_room(self, budget: int) -> None:
        if self._origin.record.counts.total() >= budget:
            self._refuse(
                "over_budget", f"this cell has used up its budget of {budget} tool calls (policy.max_calls_per_cell)."
            )

    def _refuse(self, outcome: str, reason: str) -> NoReturn:
        self._origin.audit(self.label, self.arguments)(outcome, reason)
        raise CallError(f"{self.label} was not called: {reason}") from None


def _outcome(error: CallError, otherwise: str) -> str:
    if isinstance(error, RefusalError):
        return error.outcome
    if isinstance(error, UnsentError):
        return "unavailable"
    return "unknown" if isinstance(error, UnknownOutcomeError) else otherwise
