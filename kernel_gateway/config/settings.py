"""Every setting, with its default."""

import os
from pathlib import Path
from typing import Self

import platformdirs
from pydantic import Field, model_validator

from kernel_gateway.config.files import FileSettings
from kernel_gateway.config.http import Http
from kernel_gateway.config.pii import Pii
from kernel_gateway.config.policy import Policy
from kernel_gateway.config.servers import Server
from kernel_gateway.config.tables import (
    ClusterSettings,
    PackageSettings,
    RuntimeSettings,
    SandboxSettings,
    SearchSettings,
    Seconds,
    Section,
    SessionSettings,
)
from kernel_gateway.config.tracing import TracingSettings
from kernel_gateway.config.view import ViewSettings

APP_NAME = "kernel-gateway"
MAX_OUTPUT_CHARS = 1_000_000


class Limits(Section):
    """The `[limits]` table: the time, output, memory and storage that cells and sessions may use."""

    timeout: Seconds = 30
    max_timeout: Seconds = 3600
    wait_seconds: Seconds = 50  # most clients give up on a request after 60
    output_chars: int = Field(strict=True, default=20_000, ge=200, le=MAX_OUTPUT_CHARS)
    memory_mb: int = Field(strict=True, default=2048, ge=64, le=2**30)
    processes: int = Field(strict=True, default=256, ge=1)
    disk_mb: int = Field(strict=True, default=2048, ge=1, le=2**30)
    live_sessions: int = Field(strict=True, default=200, ge=1)
    idle_seconds: Seconds = 900
    journal_mb: int = Field(strict=True, default=2048, ge=1, le=2**23)
    retention_days: Seconds = 7
    account_connections: int = Field(strict=True, default=100, ge=1)
    account_idle_seconds: Seconds = 600

    @property
    def given_retention_days(self) -> float | None:
        """`retention_days`, if it was set and is not only the default."""
        return self.retention_days if "retention_days" in self.model_fields_set else None

    @model_validator(mode="after")
    def _check_timeouts(self) -> Self:
        if "timeout" in self.model_fields_set and self.timeout > self.max_timeout:
            raise ValueError("timeout is greater than max_timeout")
        return self


def _default_state_dir() -> Path:
    return Path(os.path.expanduser(os.environ.get("KERNEL_GATEWAY_STATE_DIR") or platformdirs.user_state_dir(APP_NAME)))


class Settings(Section):
    """The whole configuration, with a field for each table."""

    state_dir: Path = Field(default_factory=_default_state_dir)
    imports: tuple[Path, ...] = Field(default=(), validation_alias="import")
    servers: dict[str, Server] = {}
    policy: Policy = Field(default_factory=Policy)
    limits: Limits = Field(default_factory=Limits)
    sessions: SessionSettings = Field(default_factory=SessionSettings)
    files: FileSettings = Field(default_factory=FileSettings)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)
    pii: Pii = Field(default_factory=Pii)
    search: SearchSettings = Field(default_factory=SearchSettings)
    runtimes: RuntimeSettings = Field(default_factory=RuntimeSettings)
    packages: PackageSettings = Field(default_factory=PackageSettings)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    http: Http = Field(default_factory=Http)
    tracing: TracingSettings = Field(default_factory=TracingSettings)
    view: ViewSettings = Field(default_factory=ViewSettings)
