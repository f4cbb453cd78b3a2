"""What the broker needs of the session that a call comes from."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Protocol

from kernel_gateway.privacy.vault import Vault
from kernel_gateway.tools.result_shapes import Shapes
from kernel_gateway.wire.launch import Language

LOCAL_CALLER = "local"


@dataclass(frozen=True)
class CallToApprove:
    """A call that waits for a person. Its arguments are the real ones."""

    tool: str
    arguments: dict[str, Any]


@dataclass
class CellCalls:
    """What one cell did with tools: how often it called each, and at most one warning about each."""

    counts: Counter[str] = field(default_factory=Counter)
    warnings: dict[str, str] = field(default_factory=dict)

    def count(self, tool: str) -> None:
        self.counts[tool] += 1

    def uncount(self, tool: str) -> None:
        """Takes back a call that turned out never to have been sent."""
        self.counts -= Counter([tool])

    def warn(self, about: str, warning: str) -> None:
        self.warnings[about] = warning


class OpenEntry(Protocol):
    """An entry in the audit log that has no outcome yet."""

    def finish(self, outcome: str, detail: str) -> None: ...


class CallContext(Protocol):
    """The cell that makes a call, and its session."""

    @property
    def caller(self) -> str: ...

    @property
    def language(self) -> Language: ...

    @property
    def vault(self) -> Vault: ...

    @property
    def shapes(self) -> Shapes: ...

    @property
    def calls(self) -> CellCalls: ...

    def begin_entry(self, tool: str, arguments: Any) -> OpenEntry:
        """Adds a masked entry to the audit log, before anything is done. Raises CallError if it cannot."""

    async def approve(self, call: CallToApprove) -> bool:
        """Asks a person to approve the call of the latest audit entry. Raises CallError if no answer can be had."""
