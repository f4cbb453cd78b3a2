"""The state of one transport, from its opening to its end, which the SDK does not report."""

from collections.abc import Callable
from typing import Literal

import anyio
from mcp_types import RequestId

from kernel_gateway.config.servers import Server
from kernel_gateway.tools.transports.shortcut import Shortcut

UNREADABLE = "the server's answer is not valid JSON-RPC"


Fate = Literal["unsent", "refused", "unknown"]


class TransportError(Exception):
    """`fate` is "unsent" if the server cannot have acted on the request, and "refused" if it said that it would not."""

    def __init__(self, reason: str, fate: Fate) -> None:
        super().__init__(reason)
        self.fate = fate


class Link:
    def __init__(self, server: Server, on_end: Callable[["Link"], None]) -> None:
        self.max_bytes = server.max_result_mb * 2**20
        self.too_large = f"the answer is larger than {server.max_result_mb} MB, this server's max_result_mb"
        self.established = False
        self.reason: str | None = None
        self.ended = anyio.Event()
        self.calls: set[RequestId] = set()  # those not yet answered
        self.suspects: set[RequestId] = set()  # those of them that an answer with a wrong id may have been for
        self.last_id = 0  # the SDK numbers its requests from 1
        self.shortcut: Shortcut | None = None
        self.http_status: int | None = None
        self.has_exited = False
        self.has_cancelled = False
        self.doubted = anyio.Event()
        self.relisted: anyio.Event | None = None  # while an announced change has yet to be fetched
        self.is_chatty = False  # announces changes without pause, so no call waits for the next list
        self._on_end = on_end

    def has_sent(self, id_: RequestId) -> bool:
        return (isinstance(id_, int) and 0 < id_ <= self.last_id) or bool(self.shortcut and self.shortcut.has_sent(id_))

    def end(self, reason: str) -> None:
        if self.reason is None:
            self.reason = reason
            self.ended.set()
            if self.relisted:
                self.relisted.set()
            self._on_end(self)

    def doubt(self) -> None:
        """Have the tools listed again, which shows whether the server is still there."""
        self.doubted.set()

    def tools_changed(self) -> None:
        self.relisted = self.relisted or anyio.Event()
        self.doubt()
