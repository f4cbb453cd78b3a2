"""The arguments of a cell, checked in the same way whether a client, an operator or a command sends it."""

import re
from typing import Annotated, Any

import msgspec
from pydantic import Field, field_validator

from kernel_gateway.journal.records import CellRequest
from kernel_gateway.tools.describe.queries import Arguments, LanguageName, MaybeAsJson, OneOrMore, language_named
from kernel_gateway.wire.launch import Language

MAX_CODE_CHARS = 1_000_000
MAX_CONTEXT_BYTES = 32 * 2**20

_FENCED = re.compile(r"\s*(?P<fence>`{3,}|~{3,}) *(?P<language>\w*)[ \t]*\r?\n")


class ExecuteCode(Arguments):
    code: str = Field(max_length=MAX_CODE_CHARS)
    timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    wait: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    context: Annotated[dict[str, Any], MaybeAsJson] = Field(default_factory=dict)
    language: LanguageName = "python"
    packages: Annotated[tuple[str, ...], OneOrMore] = ()

    @field_validator("context")
    @classmethod
    def _check_size(cls, context: dict[str, Any]) -> dict[str, Any]:
        if len(msgspec.json.encode(context)) > MAX_CONTEXT_BYTES:
            raise ValueError(f"it takes more than {MAX_CONTEXT_BYTES // 2**20} MB as JSON")
        return context

    def request(self) -> CellRequest:
        code, fenced_as = _unfenced(self.code)
        name = self.language if "language" in self.model_fields_set else language_named(fenced_as)
        language: Language = "typescript" if name in ("typescript", "javascript") else "python"
        return CellRequest(code, self.timeout, self.context, language, self.packages)


def _unfenced(code: str) -> tuple[str, str]:
    """Returns code without the Markdown fence that is round all of it, if any, and the language that it names."""
    if (start := _FENCED.match(code)) and (body := code[start.end() :].rstrip()).endswith(start["fence"]):
        return body.removesuffix(start["fence"]), start["language"]
    return code, ""
