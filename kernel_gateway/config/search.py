"""The `[search]` table."""

from typing import Literal

from kernel_gateway.config.section import Section


class Search(Section):
    ranking: Literal["auto", "lexical", "semantic"] = "auto"
