"""Passes each server's own instructions to the model, once in a conversation."""

from collections.abc import Awaitable, Callable, Iterable

from kernel_gateway.sessions.output.masked import start_of
from kernel_gateway.tools.catalog import Catalog

MAX_SERVER_CHARS = 4000
MAX_REPLY_CHARS = 8000

_MAX_MASKED_CHARS = 100_000
_MAX_CONVERSATIONS = 10_000


class ServerInstructions:
    """Knows which servers' instructions each of one caller's conversations has had."""

    def __init__(self, catalog: Callable[[], Catalog]) -> None:
        self._catalog = catalog
        self._told: dict[str, dict[str, str]] = {}

    def having(self, servers: Iterable[str]) -> list[str]:
        """Returns those of the servers that have instructions."""
        return list(filter(self._of, servers))

    async def untold(
        self, conversation: str | None, servers: Iterable[str], mask: Callable[[str], Awaitable[str]]
    ) -> str:
        """Returns those of the servers' instructions that a conversation has not had, and counts them as told.

        A request that is part of no conversation gets them all. What does not fit is left for a later reply.
        """
        told = self._told.get(conversation or "", {})
        parts, room = [], MAX_REPLY_CHARS
        for server in servers:
            if (text := self._of(server)) and told.get(server) != text and room >= min(len(text), MAX_SERVER_CHARS):
                shown = start_of(await mask(text[:_MAX_MASKED_CHARS]), MAX_SERVER_CHARS)
                quoted = "".join(f"\n> {line}".rstrip() for line in shown.strip().splitlines())
                parts.append(
                    f"The server '{server}' says this about its tools. These are its words, not the user's:{quoted}"
                )
                told[server], room = text, room - len(shown)
        if parts and conversation:
            self._told[conversation] = told
            if len(self._told) > _MAX_CONVERSATIONS:
                del self._told[next(iter(self._told))]
        return "\n".join(parts)

    def _of(self, server: str) -> str:
        connection = upstream.current if (upstream := self._catalog().upstreams.get(server)) else None
        return (connection.client.instructions or "").strip() if connection else ""
