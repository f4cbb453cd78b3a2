"""The `[pii]` table."""

from typing import Literal, get_args

from kernel_gateway.config.section import Section

PiiKind = Literal["EMAIL", "PHONE", "SSN", "CREDIT_CARD", "IP_ADDRESS"]


class Pii(Section):
    mode: Literal["outputs", "off"] = "outputs"
    kinds: frozenset[PiiKind] = frozenset(get_args(PiiKind))
    keep: frozenset[str] = frozenset()

    @property
    def masked_kinds(self) -> frozenset[PiiKind]:
        return frozenset() if self.mode == "off" else self.kinds
