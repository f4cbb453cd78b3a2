"""The `[packages]` table."""

from kernel_gateway.config.section import Section


class Packages(Section):
    allow: tuple[str, ...] = ("*",)
