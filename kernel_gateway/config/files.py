"""The `[files]` table: where delivered files go, and how many a session may deliver."""

from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import Field

from kernel_gateway.config.tables import Section


class FileSettings(Section):
    """The `[files]` table. The settings about links are for the HTTP service."""

    outbox: Path | None = None
    session_mb: int = Field(strict=True, default=4096, ge=0, le=2**30)
    link_hours: float = Field(strict=True, default=24, gt=0, le=24 * 3650)
    links_open_to: Literal["caller", "anyone"] = "caller"

    @property
    def outbox_folder(self) -> Path:
        return self.outbox or platformdirs.user_downloads_path() / "Kernel Gateway"
