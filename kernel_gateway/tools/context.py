"""All that the broker knows of the cell that a call comes from."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from kernel_gateway.privacy.vault import Vault
from kernel_gateway.tools.shapes import Shapes
from kernel_gateway.wire.launch import Language

LOCAL_CALLER = "local"


@dataclass(frozen=True)
class CallToApprove:
    """A call that waits for a person. Its arguments are the real ones."""

    tool: str
    arguments: dict[str, Any]


# Raises CallError if there is nobody to ask.
Ask = Callable[[CallToApprove], Awaitable[bool]]
# Takes the outcome, and what there is to say of it.
Finish = Callable[[str, str], None]
# Puts a tool's name and its arguments on record, masked, before anything is done. Raises CallError if it cannot.
Audit = Callable[[str, Any], Finish]


@dataclass
class CellCalls:
    """What one cell did with tools. There is at most one warning a tool."""

    counts: Counter[str] = field(default_factory=Counter)
    warnings: dict[str, str] = field(default_factory=dict)


class Origin(Struct, frozen=True):
    caller: str
    vault: Vault
    shapes: Shapes
    record: CellCalls
    audit: Audit
    ask: Ask  # the cell's timeout does not run while this waits
    language: Language = "python"
