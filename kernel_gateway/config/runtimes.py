"""The `[runtimes]` table."""

from pydantic import Field

from kernel_gateway.config.section import Section
from kernel_gateway.wire.launch import Language


class Runtimes(Section):
    languages: tuple[Language, ...] = Field(default=("python", "typescript"), min_length=1)
