"""Progress notifications for one request: what the cell's servers report, and otherwise how long it has run."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Any

import anyio
from mcp.server.context import ServerRequestContext

from kernel_gateway.errors import GatewayError
from kernel_gateway.sessions.output.masked import start_of

PROGRESS_SECONDS = 2

_PAUSE_SECONDS = 0.05
_MAX_WAITING = 8
_MAX_REPORT_CHARS = 4000
_MAX_SHOWN_CHARS = 300


class Progress:
    """Keeps a client that asked for progress waiting, both behind other cells and through a silent one.

    Its numbers are the seconds gone by, since they must rise, and a cell's calls each count from nothing.
    """

    def __init__(self, ctx: ServerRequestContext[Any]) -> None:
        self.is_wanted = (ctx.meta or {}).get("progress_token") is not None
        self._ctx = ctx
        self._reports: deque[tuple[str, Callable[[str], Awaitable[str]]]] = deque(maxlen=_MAX_WAITING)
        self._reported: anyio.Event | None = None

    def report(self, text: str, mask: Callable[[str], Awaitable[str]]) -> None:
        """Queues a server's report, to be masked and sent. The oldest are dropped if they come too fast."""
        if self._reported and len(text) <= _MAX_REPORT_CHARS:
            self._reports.append((text, mask))
            self._reported.set()

    def sending(self) -> AbstractAsyncContextManager[None]:
        return self._sending() if self.is_wanted else nullcontext()

    @asynccontextmanager
    async def _sending(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._send)
            yield
            tasks.cancel_scope.cancel()

    async def _send(self) -> None:
        started, latest = anyio.current_time(), ""
        while True:
            self._reported = anyio.Event()
            if not self._reports:
                with anyio.move_on_after(PROGRESS_SECONDS):
                    await self._reported.wait()
            if is_news := bool(self._reports):
                text, mask = self._reports.popleft()
                with suppress(GatewayError):
                    latest = start_of(await mask(text), _MAX_SHOWN_CHARS)
            seconds = round(anyio.current_time() - started, 2)
            message = latest if is_news else f"Running for {seconds:.0f} s" + (f" ({latest})" if latest else "")
            await self._ctx.session.report_progress(seconds, message=message)
            await anyio.sleep(_PAUSE_SECONDS)
