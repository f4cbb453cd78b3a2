"""The requests that one server is working on, and which of them each of its questions belongs to."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import anyio

from kernel_gateway.errors import CallError
from kernel_gateway.tools.upstreams.origin import Origin

_NARROWING_SECONDS = 3
_POLL_SECONDS = 0.02
_ABANDONED_SECONDS = 300  # a server may go on with a request that was given up
_NOBODY = ""


class OpenRequest:
    """One request to a server. `clock` ends it at the server's `timeout`, which a question pauses."""

    def __init__(self, token: int, origin: Origin | None, timeout: float | None) -> None:
        self.token = token
        self.origin = origin
        self.is_answered = False
        self.has_asked = False
        self.clock = anyio.CancelScope(deadline=anyio.current_time() + timeout if timeout else math.inf)
        self._pauses = 0
        self._seconds_left = math.inf

    @property
    def person(self) -> str:
        return self.origin.person if self.origin else _NOBODY

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.has_asked = True
        if not self._pauses:
            self._seconds_left, self.clock.deadline = self.clock.deadline - anyio.current_time(), math.inf
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self.clock.deadline = anyio.current_time() + self._seconds_left


_CURRENT = ContextVar[OpenRequest | None]("open request", default=None)


class OpenRequests:
    """The open requests on one connection, by their progress tokens."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._tokens = itertools.count(1)
        self._open: dict[object, OpenRequest] = {}
        self._abandoned: dict[str, float] = {}  # until when each person's requests may still be running

    @property
    def count(self) -> int:
        return len(self._open)

    @contextmanager
    def opening(self, origin: Origin | None) -> Iterator[OpenRequest]:
        """Lists a request for the block. Raises TimeoutError at the server's `timeout`."""
        request = OpenRequest(next(self._tokens), origin, self._timeout)
        self._open[request.token] = request
        outer = _CURRENT.set(request)
        try:
            with request.clock:
                try:
                    yield request
                except anyio.get_cancelled_exc_class():
                    self._abandon(request)
                    raise
                except Exception:
                    request.is_answered = True
                    raise
            if request.clock.cancelled_caught:
                raise TimeoutError
            request.is_answered = True
        finally:
            _CURRENT.reset(outer)
            del self._open[request.token]

    def with_token(self, token: object) -> OpenRequest | None:
        return self._open.get(token)

    def current(self) -> OpenRequest | None:
        """Returns the request whose own answer holds the question that this task is handling, if there is one."""
        request = _CURRENT.get()
        return request if request and self._open.get(request.token) is request else None

    async def asking(self) -> list[OpenRequest]:
        """Returns the requests that a question may be part of, which are all one person's. Raises CallError if not.

        Before 2026-07-28 a question does not name its request. But that request waits, while the others get answered.
        """
        if request := self.current():
            return [request]
        candidates, now = list(self._open.values()), anyio.current_time()
        people = {person for person, until in self._abandoned.items() if until > now}
        with anyio.move_on_after(_NARROWING_SECONDS):
            while len({each.origin and each.origin.cell for each in candidates}) > 1:
                await anyio.sleep(_POLL_SECONDS)
                candidates = [each for each in candidates if not each.is_answered]
        if not candidates:
            raise CallError("A person can be asked only during a tool call.")
        if len(people | {each.person for each in candidates}) > 1:
            raise CallError("Several sessions are using this server, so the gateway cannot tell whom to ask.")
        return candidates

    def _abandon(self, request: OpenRequest) -> None:
        now = anyio.current_time()
        self._abandoned = {person: until for person, until in self._abandoned.items() if until > now}
        self._abandoned[request.person] = now + _ABANDONED_SECONDS
