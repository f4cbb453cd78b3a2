"""Every setting, with its default."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, model_validator

APP_NAME = "kernel-gateway"
MAX_OUTPUT_CHARS = 1_000_000

PiiKind = Literal["EMAIL", "PHONE", "SSN", "CREDIT_CARD", "IP_ADDRESS"]
Seconds = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class Server(Section):
    command: str = Field(min_length=1)
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    type: Literal["stdio"] = "stdio"
    timeout: Seconds | None = None
    disabled: bool = False


class Limits(Section):
    timeout: Seconds = 30
    max_timeout: Seconds = 3600
    output_chars: int = Field(strict=True, default=20_000, ge=200, le=MAX_OUTPUT_CHARS)
    memory_mb: int = Field(strict=True, default=2048, ge=64, le=2**30)
    processes: int = Field(strict=True, default=256, ge=1)
    disk_mb: int = Field(strict=True, default=2048, ge=1, le=2**30)
    live_sessions: int = Field(strict=True, default=200, ge=1)
    retention_days: Seconds = 7

    @model_validator(mode="after")
    def _check_timeouts(self) -> Self:
        if "timeout" in self.model_fields_set and self.timeout > self.max_timeout:
            raise ValueError("timeout is greater than max_timeout")
        return self


class Sandbox(Section):
    preload: tuple[str, ...] = ()
    tier: Literal["auto", "namespaces", "landlock"] = "auto"
    max_landlock_abi: int | None = Field(strict=True, default=None, ge=1)


class Pii(Section):
    mode: Literal["outputs", "off"] = "outputs"
    kinds: frozenset[PiiKind] = frozenset(get_args(PiiKind))
    keep: frozenset[str] = frozenset()

    @property
    def masked_kinds(self) -> frozenset[PiiKind]:
        return frozenset() if self.mode == "off" else self.kinds


def _default_state_dir() -> Path:
    return Path(os.path.expanduser(os.environ.get("KERNEL_GATEWAY_STATE_DIR") or platformdirs.user_state_dir(APP_NAME)))


class Settings(Section):
    state_dir: Path = Field(default_factory=_default_state_dir)
    servers: dict[str, Server] = {}
    limits: Limits = Field(default_factory=Limits)
    sandbox: Sandbox = Field(default_factory=Sandbox)
    pii: Pii = Field(default_factory=Pii)
