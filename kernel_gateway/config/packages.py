"""The `[packages]` table."""

import os
from pathlib import Path

from pydantic import Field

from kernel_gateway.config.section import Seconds, Section


class Packages(Section):
    allow: tuple[str, ...] = ("*",)
    index_url: str | None = Field(default=None, repr=False)
    npm_registry: str | None = Field(default=None, repr=False)
    cache_dir: Path = Path("package-cache")
    max_mb: int = Field(strict=True, default=8192, ge=1, le=2**30)
    timeout: Seconds = 600

    def cache(self, state_dir: Path) -> Path:
        """By default beside the sessions, because hard links cannot leave a file system."""
        return (state_dir / os.path.expanduser(self.cache_dir)).absolute()
