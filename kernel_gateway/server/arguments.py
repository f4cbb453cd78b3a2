"""The arguments of the gateway's tools. The SDK's low-level server validates nothing itself."""

from typing import Literal

from pydantic import Field

from kernel_gateway.tools.describe.queries import Arguments


class ReadOutput(Arguments):
    cell: int | None = Field(None, ge=1, lt=2**63)
    wait: float | None = Field(None, ge=0, allow_inf_nan=False)
    offset: int = Field(0, ge=0)
    limit: int | None = Field(None, ge=1)


class ManageSession(Arguments):
    action: Literal["new", "status", "interrupt", "reset", "fork", "close", "purge", "list"]
