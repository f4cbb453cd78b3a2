"""A server that is up: its tools, kept current for as long as its link lasts."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio
from mcp import Client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import MCPError
from mcp_types import Tool

from kernel_gateway.config.servers import Server
from kernel_gateway.errors import CallError
from kernel_gateway.tools.binding import Binding
from kernel_gateway.tools.names import Names
from kernel_gateway.tools.transports.link import Link, TransportError

logger = logging.getLogger(__name__)

_MAX_PAGES = 1000
_LIST_SECONDS = 30
_MAX_SILENCES = 4  # a restart costs a local server its state, and it may be finishing a call that was given up
_CHECK_SECONDS = 300  # a remote server can vanish, or change its tools, without a word
_PAUSE_SECONDS = 0.2
_LISTEN_SECONDS = 2
_MAX_PAUSE_SECONDS = 60


@dataclass(frozen=True)
class Connection:
    client: Client
    link: Link
    names: Names
    bindings: dict[str, Binding]


async def all_pages(fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    items, cursors = [], set()
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await fetch(cursor=cursor)
        items += getattr(page, field)
        if not (cursor := page.next_cursor) or cursor in cursors:
            return items
        cursors.add(cursor)
    raise CallError(f"its list has more than {_MAX_PAGES} pages")


class ToolList:
    def __init__(self, name: str, python_name: str, server: Server, client: Client, link: Link) -> None:
        self._name = name
        self._python_name = python_name
        self._server = server
        self._client = client
        self._link = link
        self._tools: dict[str, Tool] | None = None
        self._listening = anyio.Event()

    async def first(self) -> Connection:
        """Lists only once `listen` hears of changes, so that none falls in between."""
        with anyio.move_on_after(_LISTEN_SECONDS):
            await self._listening.wait()
        return self._bind(await self._fetch())

    async def listen(self) -> None:
        """The 2026 protocol sends changes only on request. The link hears them, in either era."""
        offered = self._client.server_capabilities.tools
        pause = 1
        while offered and offered.list_changed:
            with suppress(SubscriptionLost, MCPError, TransportError):
                try:
                    async with self._client.listen(tools_list_changed=True) as changes:
                        self._listening.set()
                        async for _ in changes:
                            pause = 1
                except ListenNotSupportedError:
                    break
            self._listening.set()
            self._link.doubt()
            await anyio.sleep(pause)
            self._link.doubt()
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)
        self._listening.set()

    async def follow(self, publish: Callable[[Connection], None], explain: Callable[[Exception], str]) -> None:
        link, is_remote = self._link, self._server.url is not None
        pause, silences = 0.0, 0
        while True:
            with anyio.move_on_after(_CHECK_SECONDS if is_remote else None):
                await link.doubted.wait()
            link.doubted, awaited = anyio.Event(), link.relisted
            try:
                with anyio.fail_after(_LIST_SECONDS):
                    tools = await self._fetch()
                silences = 0
                if tools != self._tools:
                    publish(self._bind(tools))
            except Exception as error:
                is_refusal = isinstance(error, TransportError) and error.fate == "refused"
                silences = silences + 1 if isinstance(error, TimeoutError) and not link.calls else 0
                if (is_remote and not is_refusal and not link.calls) or silences >= _MAX_SILENCES:
                    link.end(explain(error))
                elif link.reason is None:  # it may only be busy with a call, which must not be cut short
                    logger.warning("Server '%s' keeps its last tool list: %s.", self._name, explain(error))
                    if isinstance(error, TimeoutError):
                        link.doubt()
            if awaited:
                link.relisted = anyio.Event() if link.doubted.is_set() else None
                awaited.set()
            # Listing can itself raise a doubt, by failing or by making the server announce a change.
            pause = min(2 * pause or _PAUSE_SECONDS, _MAX_PAUSE_SECONDS) if link.doubted.is_set() else 0
            link.is_chatty = pause > _PAUSE_SECONDS
            await anyio.sleep(pause)

    async def _fetch(self) -> dict[str, Tool]:
        if self._client.server_capabilities.tools is None:
            return {}
        tools = await all_pages(self._client.list_tools, "tools")
        return {tool.name: tool for tool in tools if self._server.offers(tool.name)}

    def _bind(self, tools: dict[str, Tool]) -> Connection:
        self._tools = tools
        names = Names(tools)
        prefix = f"tools.{self._python_name}"
        bindings = {name: Binding(tool, f"{prefix}.{names.python[name]}") for name, tool in tools.items()}
        return Connection(self._client, self._link, names, bindings)
