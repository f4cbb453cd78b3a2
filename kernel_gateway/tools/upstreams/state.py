"""The health of one transport, from its opening to its end, which the SDK does not report."""

from collections.abc import Callable
from typing import Literal

import anyio

from kernel_gateway.config.servers import Server

UNREADABLE = "the server's answer is not valid JSON-RPC"

Fate = Literal["unsent", "refused", "unknown"]


def label_of(server: str, caller: str | None) -> str:
    """Returns what the log calls a connection. A caller's name can come from a JWT, so it is escaped."""
    return server if caller is None else f"{server} for {ascii(caller)[1:-1]}"


class TransportError(Exception):
    """A request failed on its way to the server or back.

    `fate` is "unsent" if the server cannot have acted on the request, and "refused" if it said that it would not.
    """

    def __init__(self, reason: str, fate: Fate) -> None:
        super().__init__(reason)
        self.fate = fate


class TransportState:
    """Whether one transport has come up, whether it has ended and why, and how large an answer it takes."""

    def __init__(self, server: Server, on_end: Callable[["TransportState"], None]) -> None:
        self.max_bytes = server.max_result_mb * 2**20
        self.too_large = f"the answer is larger than {server.max_result_mb} MB, this server's max_result_mb"
        self.established = False  # the server has listed its tools
        self.reason: str | None = None  # why it ended, once it has
        self.http_status: int | None = None  # of the latest response, if that was an error
        self.has_exited = False
        self.needs_login = False
        self._ended = anyio.Event()
        self._on_end = on_end

    def establish(self) -> None:
        """Records that the server has come up."""
        self.established = True

    def note_http_error(self, status: int | None) -> None:
        """Records the error status of the latest response, or None if it was no error."""
        self.http_status = status

    def note_login_needed(self) -> None:
        """Records that the server will serve nothing until a person has signed in."""
        self.needs_login = True

    def note_exit(self, status: str) -> None:
        """Ends the transport because the server's process exited. `status` is appended to the reason."""
        self.has_exited = True
        self.end(f"its process ended{'' if self.established else ' while starting'}{status}")

    def end(self, reason: str) -> None:
        """Marks the transport as ended. Only the first reason is kept."""
        if self.reason is None:
            self.reason = reason
            self._ended.set()
            self._on_end(self)

    async def wait_until_ended(self) -> None:
        await self._ended.wait()
