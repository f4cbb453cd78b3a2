"""The `[runtimes]` table."""

from kernel_gateway.config.section import Section
from kernel_gateway.wire.launch import Language


class Runtimes(Section):
    languages: tuple[Language, ...] = ("python", "typescript")
