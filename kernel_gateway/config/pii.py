"""The `[pii]` table."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import StringConstraints, field_validator, model_validator

from kernel_gateway.config.tables import Section

KINDS = (
    *("EMAIL", "PHONE", "SSN", "CREDIT_CARD", "IBAN", "IP_ADDRESS", "NAME", "ADDRESS", "DATE_OF_BIRTH", "SECRET"),
    *("PASSPORT", "NATIONAL_ID", "BANK_ACCOUNT", "CARD_CODE"),
)
KIND_PATTERN = r"[A-Z][A-Z0-9_]{0,31}"
NOT_PERSONAL = "none"

_Kind = Annotated[str, StringConstraints(pattern=f"^{KIND_PATTERN}$")]
_FieldKind = Annotated[str, StringConstraints(pattern=f"^(?:{KIND_PATTERN}|{NOT_PERSONAL})$")]


class Pii(Section):
    """The `[pii]` table: which personal values are masked, and how."""

    mode: Literal["outputs", "sealed", "off"] = "outputs"
    kinds: frozenset[str] = frozenset(KINDS)
    prose: bool = True
    pictures: Literal["auto", "show", "withhold"] = "auto"
    keep: frozenset[str] = frozenset()
    fields: dict[str, _FieldKind] = {}
    patterns: dict[_Kind, str] = {}
    reveal_to: tuple[str, ...] = ()

    @property
    def masked_kinds(self) -> frozenset[str]:
        """The kinds of value that are masked.

        `kinds` picks among the built-in ones. A kind that `fields` or `patterns` adds is always masked.
        """
        return frozenset() if self.mode == "off" else self.kinds | self.added_kinds

    @property
    def added_kinds(self) -> frozenset[str]:
        return frozenset({*self.fields.values(), *self.patterns} - {*KINDS, NOT_PERSONAL})

    def reveals_to(self, tool: str) -> bool:
        """Tells whether `server.tool` is given real values in place of tokens."""
        return self.mode != "sealed" or any(fnmatchcase(tool, glob) for glob in self.reveal_to)

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: dict[str, str]) -> dict[str, str]:
        import re2

        options = re2.Options()
        options.log_errors = False
        for kind, pattern in patterns.items():
            try:
                matches_nothing = re2.compile(pattern, options).fullmatch("")
            except re2.error as error:
                reason = error.args[0].decode(errors="replace")
                raise ValueError(f"{kind}: {reason} (the syntax is RE2's: no look-around or back-references)") from None
            if matches_nothing:
                raise ValueError(f"{kind}: the pattern matches empty text")
        return patterns

    @model_validator(mode="after")
    def _require_known_kinds(self) -> Self:
        if unknown := sorted(self.kinds - {*KINDS, *self.added_kinds}):
            raise ValueError(f"kinds has {unknown[0]!r}, which is not one of {', '.join(map(repr, KINDS))}")
        return self
