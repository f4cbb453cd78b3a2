"""How much one caller may ask of the service. Past a limit it is refused at once, and nobody else is."""

import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio
import anyio.lowlevel
from starlette.requests import Request

from kernel_gateway.config.http import CallerLimits
from kernel_gateway.server.http.refusal import HttpRefusalError, later
from kernel_gateway.server.http.session_counts import RECOUNT_SECONDS
from kernel_gateway.sessions.live_slots import OverloadError

BURST_SECONDS = 10
BYTES_PER_REQUEST = 2**14  # parsing that much takes about as long as a small request does

_BODY_SECONDS = 60
_LARGEST_BODIES_HELD = 4
_RETRY_SECONDS = 1


class Bucket:
    """A token bucket, which refills at a steady rate. It can be overdrawn, by a cost that is known only afterwards."""

    def __init__(self, per_second: float, size: float) -> None:
        self._rate = per_second
        self._size = self._level = max(1, size)
        self._time = anyio.current_time()

    def take(self) -> float:
        """Takes one token and returns zero, or returns the seconds until one can be taken."""
        self.charge(0)
        if self._level < 1:
            return (1 - self._level) / self._rate
        self._level -= 1
        return 0

    def charge(self, amount: float) -> None:
        now = anyio.current_time()
        self._level = min(self._size, self._level + (now - self._time) * self._rate) - amount
        self._time = now


class CallerBudget:
    """Holds one caller to its limits on requests, sessions and running cells."""

    def __init__(self, limits: CallerLimits) -> None:
        self.cells = self.requests = 0
        self._bytes = 0
        self._turn = anyio.Lock(fast_acquire=True)
        self._set_limits(limits)

    def reload(self, limits: CallerLimits) -> None:
        if limits != self._limits:  # or every reload would refill the buckets
            self._set_limits(limits)

    def _set_limits(self, limits: CallerLimits) -> None:
        self._limits = limits
        self._rate = Bucket(limits.requests_per_second, limits.requests_per_second * BURST_SECONDS)
        self._sessions = Bucket(limits.new_sessions_per_minute / 60, limits.new_sessions_per_minute)

    @asynccontextmanager
    async def admitted(self) -> AsyncIterator[None]:
        """Admits a request, and counts it as open for the block."""
        if self.requests >= self._limits.open_requests:
            raise later("open_requests", f"You have {self.requests} requests open (http.limits.open_requests).")
        self.requests += 1
        try:
            await self._admit_request()
            yield
        finally:
            self.requests -= 1

    @asynccontextmanager
    async def request(self, request: Request) -> AsyncIterator[bytes]:
        """Does as `admitted` does, and yields the request's whole body."""
        limits, body = self._limits, bytearray()
        async with self.admitted():
            try:
                with anyio.move_on_after(_BODY_SECONDS) as reading:
                    self._require_size(int(request.headers.get("content-length", 0)))
                    async for chunk in request.stream():
                        body += chunk
                        self._bytes += len(chunk)
                        self._rate.charge(len(chunk) / BYTES_PER_REQUEST)
                        self._require_size(len(body))
                        # A small request always passes, so that the others can be cancelled or approved.
                        if (
                            len(body) > BYTES_PER_REQUEST
                            and self._bytes > _LARGEST_BODIES_HELD * limits.request_mb * 2**20
                        ):
                            raise later(
                                "open_bytes", "Your open requests are too large together (http.limits.request_mb)."
                            )
                if reading.cancelled_caught:
                    message = f"The request's body did not arrive within {_BODY_SECONDS} s."
                    raise HttpRefusalError(408, "slow_body", message, {"Connection": "close"})
                yield bytes(body)
            finally:
                self._bytes -= len(body)

    def admit_session(self, unclosed: int) -> None:
        if unclosed >= self._limits.stored_sessions:
            raise OverloadError(
                f"You have {unclosed} sessions (http.limits.stored_sessions). Pass `session` to use one, or close one "
                "with manage_session to make room at once. Unused ones expire.",
                RECOUNT_SECONDS,
            )
        if wait := self._sessions.take():
            raise OverloadError(
                f"You have started more than {self._limits.new_sessions_per_minute} sessions a minute "
                "(http.limits.new_sessions_per_minute). Pass `session` to use one that you have.",
                math.ceil(wait),
            )

    def admit_cell(self) -> None:
        if self.cells >= self._limits.running_cells:
            raise OverloadError(
                f"Nothing was run: you have {self.cells} cells running or waiting (http.limits.running_cells).",
                _RETRY_SECONDS,
            )

    @contextmanager
    def running_cell(self) -> Iterator[None]:
        self.cells += 1
        try:
            yield
        finally:
            self.cells -= 1

    async def _admit_request(self) -> None:
        """Refuses a request that is over the caller's rate.

        Requests pass one at a time, so that a caller's share of the event loop does not grow with its connections.
        """
        async with self._turn:
            await anyio.lowlevel.checkpoint()
        if wait := self._rate.take():
            rate = f"{self._limits.requests_per_second:g} requests a second (http.limits.requests_per_second)"
            raise later("rate", f"You have sent more than {rate}.", wait)

    def _require_size(self, size: int) -> None:
        if size > self._limits.request_mb * 2**20:
            message = f"A request may take {self._limits.request_mb} MB (http.limits.request_mb). Send less at a time."
            raise HttpRefusalError(413, "size", message)
