"""The arguments of a cell, checked in the same way whether a client, an operator or a command sends it."""

from typing import Annotated, Any, Literal

import msgspec
from pydantic import Field, field_validator

from kernel_gateway.journal.records import CellRequest
from kernel_gateway.tools.describe.queries import Arguments, OneOrMore
from kernel_gateway.wire.launch import Language

MAX_CODE_CHARS = 1_000_000
MAX_CONTEXT_BYTES = 32 * 2**20


class ExecuteCode(Arguments):
    code: str = Field(max_length=MAX_CODE_CHARS)
    timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    context: dict[str, Any] = {}
    language: Literal["python", "typescript", "javascript"] = "python"
    packages: Annotated[tuple[str, ...], OneOrMore] = ()

    @field_validator("context")
    @classmethod
    def _check_size(cls, context: dict[str, Any]) -> dict[str, Any]:
        if len(msgspec.json.encode(context)) > MAX_CONTEXT_BYTES:
            raise ValueError(f"it takes more than {MAX_CONTEXT_BYTES // 2**20} MB as JSON")
        return context

    def request(self) -> CellRequest:
        language: Language = "python" if self.language == "python" else "typescript"
        return CellRequest(self.code, self.timeout, self.context, language, self.packages)
