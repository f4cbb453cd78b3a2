"""What the broker needs of the session that a call comes from."""

import enum
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from mcp_types import ElicitRequest, ElicitResult, ListRootsRequest, Result

from kernel_gateway.errors import CallError
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.tools.extra_content import ExtraContent
from kernel_gateway.tools.result_shapes import Shapes
from kernel_gateway.tools.spans import Span
from kernel_gateway.wire.launch import Language

LOCAL_CALLER = "local"
MAX_SHOWN_CHARS = 200_000  # of one question to a person

Question = ElicitRequest | ListRootsRequest

_Answer = TypeVar("_Answer", bound=Result)


@dataclass(frozen=True)
class CallToApprove:
    """A call that waits for a person. Its arguments are the real ones, and `rule` says why it waits."""

    tool: str
    arguments: dict[str, Any]
    rule: str = "policy.ask"
    can_be_remembered: bool = True
    question: str = "The agent's code is waiting to make this tool call. Allow it?"
    is_denied: Callable[[], bool] | None = None  # by the policy as it is when this is called


class Decision(enum.Enum):
    """A person's answer about a call."""

    DECLINED = enum.auto()
    ONCE = enum.auto()
    FOR_SESSION = enum.auto()

    @classmethod
    def of(cls, *, approve: bool, remember: bool = False) -> "Decision":
        return cls.DECLINED if not approve else cls.FOR_SESSION if remember else cls.ONCE


class CellClient:
    """The agent's client, as one cell reaches it. This base class is for a cell that has none."""

    span: Span | None = None  # the cell's, in the client's trace

    @property
    def wants_progress(self) -> bool:
        return False

    @property
    def address(self) -> str | None:
        """The address at which it reaches the gateway over HTTP, with no path. None if it is on this machine."""
        return None

    def report(self, text: str) -> None:
        """Passes on a server's progress, which is not yet masked."""

    def can_elicit(self, mode: str) -> bool:
        """Tells whether it can show a person a question of this mode, which is "form" or "url"."""
        return False

    async def ask(self, question: Question, answer: type[_Answer]) -> _Answer:
        """Returns the client's answer. Raises CallError if it gives none."""
        raise CallError("there is no client to ask.")

    async def complete_elicitation(self, elicitation_id: str) -> None:
        """Says that the person has finished at the URL that a question gave."""


NO_CLIENT = CellClient()


class CallWarning(NamedTuple):
    """Something that happened in a call, and advice for the author of its code. Either may be empty."""

    fact: str
    advice: str


@dataclass(eq=False)
class CellCalls:
    """What one cell did with tools: how often it called each, and at most one warning about each.

    `servers` are those whose tools it found or used, in order. `image_from` is a tool that has sent its first image.
    """

    counts: Counter[str] = field(default_factory=Counter)
    warnings: dict[str, CallWarning] = field(default_factory=dict)
    servers: dict[str, None] = field(default_factory=dict)
    image_from: str | None = None

    def count(self, tool: str) -> None:
        self.counts[tool] += 1

    def uncount(self, tool: str) -> None:
        """Takes back a call that turned out never to have been sent."""
        self.counts -= Counter([tool])

    def note_servers(self, *servers: str) -> None:
        self.servers.update(dict.fromkeys(servers))

    def warn(self, about: str, fact: str = "", *, advice: str = "") -> None:
        self.warnings[about] = CallWarning(fact, advice)


class OpenEntry(Protocol):
    """An entry in the audit log that has no outcome yet."""

    @property
    def number(self) -> int: ...

    def finish(self, outcome: str, detail: str) -> None: ...


class CallContext(Protocol):
    """The cell that makes a call, and its session."""

    @property
    def caller(self) -> str: ...

    @property
    def by_person(self) -> bool:
        """Whether a person wrote the cell, and not a model."""

    @property
    def person(self) -> str:
        """The same text for all cells whose questions are known to reach the same person."""

    @property
    def client(self) -> CellClient: ...

    @property
    def code(self) -> str: ...

    @property
    def language(self) -> Language: ...

    @property
    def vault(self) -> Vault: ...

    @property
    def shapes(self) -> Shapes: ...

    @property
    def extra_content(self) -> ExtraContent: ...

    @property
    def calls(self) -> CellCalls: ...

    def begin_entry(self, tool: str, arguments: Any, approval: int | None = None) -> OpenEntry:
        """Adds a masked entry to the audit log, before anything is done. Raises CallError if it cannot.

        `approval` is the number of the entry that allowed it.
        """

    def is_approved(self, tool: str) -> bool:
        """Tells whether a person has approved the tool for the rest of the session."""

    async def approve(self, call: CallToApprove) -> Decision:
        """Asks a person to approve the call of the latest audit entry. Raises CallError if no answer can be had."""

    async def elicit(self, request: ElicitRequest) -> ElicitResult:
        """Asks a person the question of the latest audit entry. Raises CallError if no answer can be had."""

    def waiting_for_person(self) -> AbstractContextManager[None]:
        """Stops the cell's clock for the block."""
