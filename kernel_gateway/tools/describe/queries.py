"""The arguments of `search_tools` and `describe_tools`, which come from clients, cells and the command line alike."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from kernel_gateway.config.problems import explain
from kernel_gateway.errors import CallError
from kernel_gateway.wire.calls import MAX_NAME_CHARS

MAX_QUERY_CHARS = 10_000
MAX_NAMES = 1000

_MAX_ERROR_CHARS = 2000
_Name = Annotated[str, Field(max_length=MAX_NAME_CHARS)]
_Language = Literal["python", "typescript", "javascript"]
OneOrMore = BeforeValidator(lambda items: [items] if isinstance(items, str) else items)


class Arguments(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    session: str | None = None

    @classmethod
    def of(cls, tool: str, arguments: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            raise CallError(f"{tool}: {explain(error, cls)}"[:_MAX_ERROR_CHARS]) from None

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        """Drops the arguments that a client means to leave out. Some clients send null or an empty name for those."""
        return {
            name: value
            for name, value in arguments.items()
            if value is not None and not (value == "" and name in ("session", "server"))
        }


class SearchTools(Arguments):
    query: str = Field("", max_length=MAX_QUERY_CHARS)
    server: _Name | None = None
    limit: int | None = Field(None, ge=1)
    detail: Literal["names", "summary", "full"] = "summary"
    language: _Language = "python"


class DescribeTools(Arguments):
    names: Annotated[list[_Name], OneOrMore] = Field(min_length=1, max_length=MAX_NAMES)
    language: _Language = "python"
